{{- $metrics := dict "root" . "name" "metrics" }}
{{- $metadata := include "drover.metadata" $metrics | fromYaml }}
{{- $_ := merge $metadata.labels .Values.metrics.labels }}

{{- if .Values.metrics.podMonitor }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.metricsFrom) }}
  {{- fail "the network policies would keep Prometheus out; name it in networkPolicy.metricsFrom" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    {{- include "drover.selectorOfAny" (dict "root" . "names" (include "drover.services" . | fromJsonArray)) | nindent 4 }}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {action: drop, sourceLabels: [__meta_kubernetes_pod_container_name], regex: api}
    - port: http
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_container_name], regex: api}
      {{- if .Values.config.api.tls }}
      scheme: https
      {{- end }}
      {{- with .Values.metrics.apiEndpoint }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}

{{- with .Values.metrics.rules }}
{{- $rules := fromYaml . }}
{{- if not $rules.groups }}
  {{- fail "metrics.rules is not the text of a rules file; use --set-file metrics.rules=deploy/alerts.yaml" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
