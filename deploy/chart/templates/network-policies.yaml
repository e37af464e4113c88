{{- /* One policy. It takes root, name, ingress and egress. */}}
{{- define "drover.networkPolicy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "drover.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "drover.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with .ingress }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- /* A rule for the release's own pods. It takes root, direction, names and port. */}}
{{- define "drover.networkRule" -}}
{{ quote .direction }}:
  - podSelector:
      {{- include "drover.selectorOfAny" . | nindent 6 }}
ports: [{port: {{ .port }}}]
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $services := include "drover.services" . | fromJsonArray }}
{{- $redisUsers := include "drover.servicesThatNeed" (dict "root" . "need" "redis") | fromJsonArray }}
{{- /* To any address, since a node's own DNS cache is no pod. */}}
{{- $dns := dict "ports" (list (dict "port" 53 "protocol" "UDP") (dict "port" 53 "protocol" "TCP")) }}

{{- range $name := $services }}
  {{- $peers := $.Values.networkPolicy.metricsFrom }}
  {{- if eq $name "api" }}{{ $peers = concat $peers $.Values.networkPolicy.apiFrom }}{{ end }}
  {{- /* A rule without peers would let everybody in. */}}
  {{- $ingress := list }}
  {{- if $peers }}{{ $ingress = list (dict "from" $peers "ports" (list (dict "port" 7420))) }}{{ end }}

  {{- $egress := prepend (include "drover.settings" (dict "root" $ "name" $name) | fromJson).egress $dns }}
  {{- if not $.Values.config.nats.url }}
    {{- $egress = append $egress (include "drover.networkRule" (dict "root" $ "direction" "to" "names" (list "nats") "port" 4222) | fromYaml) }}
  {{- end }}
  {{- if and (not $.Values.config.redis.url) (has $name $redisUsers) }}
    {{- $egress = append $egress (include "drover.networkRule" (dict "root" $ "direction" "to" "names" (list "redis") "port" 6379) | fromYaml) }}
  {{- end }}
  {{- include "drover.networkPolicy" (dict "root" $ "name" $name "ingress" $ingress "egress" $egress) }}
{{- end }}

{{- if not .Values.config.nats.url }}
  {{- $clients := include "drover.networkRule" (dict "root" . "direction" "from" "names" $services "port" 4222) | fromYaml }}
  {{- $routesIn := include "drover.networkRule" (dict "root" . "direction" "from" "names" (list "nats") "port" 6222) | fromYaml }}
  {{- $routesOut := include "drover.networkRule" (dict "root" . "direction" "to" "names" (list "nats") "port" 6222) | fromYaml }}
  {{- include "drover.networkPolicy" (dict "root" . "name" "nats" "ingress" (list $clients $routesIn) "egress" (list $dns $routesOut)) }}
{{- end }}
{{- if not .Values.config.redis.url }}
  {{- $clients := include "drover.networkRule" (dict "root" . "direction" "from" "names" $redisUsers "port" 6379) | fromYaml }}
  {{- include "drover.networkPolicy" (dict "root" . "name" "redis" "ingress" (list $clients)) }}
{{- end }}
{{- end }}
