{{- $simClaim := .Values.simClaim }}
{{- range $name := include "drover.services" . | fromJsonArray }}
{{- $service := dict "root" $ "name" $name }}
{{- $settings := include "drover.settings" $service | fromJson }}
{{- $scheme := and (eq $name "api") (hasKey $.Values.config.api "tls") | ternary "HTTPS" "HTTP" }}
{{- $usesAccount := include "drover.rules" $service | fromJsonArray | empty | not }}
{{- range $.Values.config.api.oidc }}
  {{- if and (eq $name "api") (hasKey . "kubernetes") (not (.kubernetes).kubeconfig) }}{{ $usesAccount = true }}{{ end }}
{{- end }}
{{- $keepsArchive := and (eq $name "status-aggregator") $.Values.archiveClaim }}
{{- $keepsMachines := and (eq $name "provisioner") $simClaim }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "drover.metadata" $service | nindent 2 }}
  {{- with $settings.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "drover.metadata" $service | nindent 2 }}
spec:
  replicas: {{ $settings.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "drover.selector" $service | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "drover.selector" $service | fromYaml) $settings.labels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "drover.config" $ | sha256sum)) $settings.annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $.Release.Name }}-{{ $name }}
      automountServiceAccountToken: {{ $usesAccount }}
      {{- include "drover.podSpec" $service | nindent 6 }}
      containers:
        - {{- include "drover.container" $service | nindent 10 }}
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          args: [serve, {{ $name }}, --config=/etc/drover/drover.yaml, "--listen=:7420", --log-format=json, --log-level={{ $settings.logLevel }}]
          env: {{ toJson $settings.env }}
          resources: {{ toJson $settings.resources }}
          ports: [{name: http, containerPort: 7420}]
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- if eq $name "api" }}
          # Calls keep coming until every node has heard that the pod is going.
          lifecycle:
            preStop: {sleep: {seconds: 3}}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/drover, readOnly: true}
            {{- if $keepsMachines }}
            - {name: machines, mountPath: /var/lib/drover}
            {{- end }}
            {{- if $keepsArchive }}
            - {name: archive, mountPath: /var/lib/drover/archive}
            {{- end }}
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: {{ $.Release.Name }}-config}
              {{- range include "drover.files" $service | fromJsonArray }}
              - {{ include "drover.source" . }}
              {{- end }}
        {{- if $keepsMachines }}
        - {name: machines, persistentVolumeClaim: {claimName: {{ quote $simClaim }}}}
        {{- end }}
        {{- if $keepsArchive }}
        - {name: archive, persistentVolumeClaim: {claimName: {{ quote $.Values.archiveClaim }}}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "drover.metadata" $service | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "drover.selector" $service | nindent 6 }}
{{- end }}
{{- $api := dict "root" . "name" "api" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "drover.metadata" $api | nindent 2 }}
  annotations: {{ toJson .Values.apiService.annotations }}
spec:
  type: {{ .Values.apiService.type }}
  selector:
    {{- include "drover.selector" $api | nindent 4 }}
  ports: [{name: api, port: 7420, targetPort: http}]
