apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drover.metadata" (dict "root" . "name" "config") | nindent 2 }}
data:
  drover.yaml: |
    {{- include "drover.config" . | fromJson | toYaml | nindent 4 }}
