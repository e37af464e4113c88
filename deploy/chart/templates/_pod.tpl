{{/* The templates of this file take root, and the name of a service, of "nats" or of "redis". */}}

{{- define "drover.selector" -}}
app.kubernetes.io/name: drover
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{- define "drover.labels" -}}
{{ include "drover.selector" . }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "drover.metadata" -}}
name: {{ .root.Release.Name }}-{{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "drover.labels" . | nindent 2 }}
{{- end }}

{{/* Selects the pods of several components. It takes root and names. */}}
{{- define "drover.selectorOfAny" -}}
matchLabels:
  app.kubernetes.io/name: drover
  app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: In, values: {{ toJson .names }}}
{{- end }}

{{- define "drover.podSpec" -}}
{{- $placement := .root.Values.placement -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $placement.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
nodeSelector: {{ toJson $placement.nodeSelector }}
tolerations: {{ toJson $placement.tolerations }}
# Drover must never drain or delete the node that it needs to finish the job.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: drover.dev/node-group, operator: DoesNotExist}]
topologySpreadConstraints:
  {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
  - topologyKey: {{ $key }}
    whenUnsatisfiable: {{ $otherwise }}
    maxSkew: 1
    nodeTaintsPolicy: Honor
    {{- if ne $.name "nats" }}
    matchLabelKeys: [pod-template-hash]
    {{- end }}
    labelSelector:
      matchLabels:
        {{- include "drover.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}

{{- define "drover.container" -}}
name: {{ .name }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* One source of a projected volume. It takes kind, name, key and path. */}}
{{- define "drover.source" -}}
{{- if eq .kind "token" -}}
{{ dict "serviceAccountToken" (dict "audience" .name "path" .path) | toJson }}
{{- else -}}
{{ dict (eq .kind "secret" | ternary "secret" "configMap") (dict "name" .name "items" (list (pick . "key" "path"))) | toJson }}
{{- end }}
{{- end }}

{{/* The password of the chart's own NATS or Redis, as a source of a projected volume. */}}
{{- define "drover.passwordSource" -}}
{{- $parts := (get (include "drover.config" .root | fromJson) .name).password_file | splitList "/" }}
{{- include "drover.source" (dict "kind" (first $parts) "name" (index $parts 1) "key" (last $parts) "path" "password") }}
{{- end }}
