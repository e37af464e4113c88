{{- define "drover.natsFiles" -}}
start.sh: |
  {{- .Files.Get "files/start-nats.sh" | trim | nindent 2 }}
nats.conf: |
  server_name: $SERVER_NAME
  port: 4222
  http_port: 8222
  authorization { user: {{ (include "drover.config" . | fromJson).nats.user | quote }}, password: $PASSWORD }
  jetstream { store_dir: "/data", sync_interval: always }
  {{- if ne (include "drover.natsServers" .) "1" }}
  cluster {
    name: drover
    port: 6222
    no_advertise: true
    authorization { user: route, password: $ROUTE_PASSWORD }
    routes: $ROUTES
  }
  {{- end }}
{{- end }}

{{- if not .Values.config.nats.url }}
{{- $nats := dict "root" . "name" "nats" }}
{{- $servers := include "drover.natsServers" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drover.metadata" $nats | nindent 2 }}
data:
  {{- include "drover.natsFiles" . | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "drover.metadata" $nats | nindent 2 }}
spec:
  clusterIP: None
  # No server is ready before it has found the others.
  publishNotReadyAddresses: true
  selector:
    {{- include "drover.selector" $nats | nindent 4 }}
  ports: [{name: client, port: 4222}, {name: routes, port: 6222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "drover.metadata" $nats | nindent 2 }}
spec:
  replicas: {{ $servers }}
  serviceName: {{ .Release.Name }}-nats
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "drover.selector" $nats | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "drover.selector" $nats | nindent 8 }}
      annotations:
        checksum/config: {{ include "drover.natsFiles" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "drover.podSpec" $nats | nindent 6 }}
      containers:
        - {{- include "drover.container" $nats | nindent 10 }}
          image: {{ quote .Values.nats.image }}
          command: [sh, /etc/store/start.sh]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PEERS, value: {{ include "drover.natsHosts" . | fromJsonArray | join " " | quote }}}
          resources: {{ toJson .Values.nats.resources }}
          ports: [{name: client, containerPort: 4222}, {name: routes, containerPort: 6222}, {name: monitor, containerPort: 8222}]
          # Not /healthz, which fails for as long as a large log is being read.
          livenessProbe:
            httpGet: {path: /, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          # An upgrade or a drain takes the next server only when this one has caught up.
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 3
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/store, readOnly: true}
            - {name: log-of-{{ $servers }}, mountPath: /data}
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: {{ .Release.Name }}-nats}
              - {{ include "drover.passwordSource" $nats }}
  volumeClaimTemplates:
    # A server that joins a cluster may drop the streams that it had alone. With the count in the name, none gets such a volume.
    - metadata: {name: log-of-{{ $servers }}}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.nats.storage }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "drover.metadata" $nats | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "drover.selector" $nats | nindent 6 }}
{{- end }}
