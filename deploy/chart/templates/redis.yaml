{{- if not .Values.config.redis.url }}
{{- $redis := dict "root" . "name" "redis" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drover.metadata" $redis | nindent 2 }}
data:
  start.sh: |
    {{- .Files.Get "files/start-redis.sh" | trim | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "drover.metadata" $redis | nindent 2 }}
spec:
  selector:
    {{- include "drover.selector" $redis | nindent 4 }}
  ports: [{name: redis, port: 6379}]
---
# One pod, with no volume and no budget: the api works without it, and the status-aggregator fills an empty one.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "drover.metadata" $redis | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "drover.selector" $redis | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "drover.selector" $redis | nindent 8 }}
      annotations:
        checksum/config: {{ .Files.Get "files/start-redis.sh" | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "drover.podSpec" $redis | nindent 6 }}
      containers:
        - {{- include "drover.container" $redis | nindent 10 }}
          image: {{ quote .Values.redis.image }}
          command: [sh, /etc/store/start.sh]
          workingDir: /
          resources: {{ toJson .Values.redis.resources }}
          ports: [{name: redis, containerPort: 6379}]
          livenessProbe:
            tcpSocket: {port: redis}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 3
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/store, readOnly: true}
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: {{ .Release.Name }}-redis}
              - {{ include "drover.passwordSource" $redis }}
{{- end }}
