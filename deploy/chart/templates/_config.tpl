{{/* The templates of this file take the root, unless they say otherwise. Those that return data return it as JSON. */}}

{{- define "drover.services" -}}
{{ include "drover.servicesThatNeed" (dict "root" . "need" "") }}
{{- end }}

{{/* The names of the services that have a need, or of all. It takes root and need. */}}
{{- define "drover.servicesThatNeed" -}}
{{- $names := list }}
{{- range (.root.Files.Get "files/services.yaml" | fromYaml).services }}
  {{- if or (not $.need) (has $.need .needs) }}{{ $names = append $names .name }}{{ end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{- define "drover.natsServers" -}}
{{ .Values.config.nats.replicas | default 3 }}
{{- end }}

{{- define "drover.natsHosts" -}}
{{- $hosts := list }}
{{- range until (include "drover.natsServers" . | int) }}
  {{- $hosts = append $hosts (printf "%s-nats-%d.%s-nats" $.Release.Name . $.Release.Name) }}
{{- end }}
{{- toJson $hosts }}
{{- end }}

{{/* The configuration, with the chart's own NATS, Redis and namespace filled in. */}}
{{- define "drover.config" -}}
{{- $config := deepCopy .Values.config }}
{{- if not $config.nats.url }}
  {{- $urls := list }}
  {{- range include "drover.natsHosts" . | fromJsonArray }}
    {{- $urls = append $urls (printf "nats://%s:4222" .) }}
  {{- end }}
  {{- $_ := merge $config.nats (dict "url" (join "," $urls) "replicas" (include "drover.natsServers" . | int)
      "user" "drover" "password_file" (printf "secret/%s-nats/password" .Release.Name)) }}
{{- end }}
{{- if not $config.redis.url }}
  {{- $_ := merge $config.redis (dict "url" (printf "redis://%s-redis:6379/0" .Release.Name)
      "password_file" (printf "secret/%s-redis/password" .Release.Name)) }}
{{- end }}
{{- range $config.clusters }}
  {{- if not .kubeconfig }}{{ $_ := merge . (dict "namespace" $.Release.Namespace) }}{{ end }}
{{- end }}
{{- toJson $config }}
{{- end }}

{{/* The providers of the clusters that have no kubeconfig, and so are this one. */}}
{{- define "drover.localProviders" -}}
{{- $providers := list }}
{{- range .Values.config.clusters }}
  {{- if not .kubeconfig }}{{ $providers = concat $providers (keys .provider) }}{{ end }}
{{- end }}
{{- toJson $providers }}
{{- end }}

{{/* The namespaces of this cluster that hold the Cluster object of a cluster_api provider. */}}
{{- define "drover.clusterAPINamespaces" -}}
{{- $namespaces := list }}
{{- range $cluster := .Values.config.clusters }}
  {{- with .provider.cluster_api }}
    {{- if or .in_cluster (not (or .kubeconfig $cluster.kubeconfig)) }}{{ $namespaces = append $namespaces .namespace | uniq }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $namespaces }}
{{- end }}

{{/* The files that one service reads. It takes root and name. */}}
{{- define "drover.files" -}}
{{- $config := include "drover.config" .root | fromJson }}
{{- $needs := list }}
{{- range (.root.Files.Get "files/services.yaml" | fromYaml).services }}
  {{- if eq .name $.name }}{{ $needs = .needs }}{{ end }}
{{- end }}
{{- $read := list $config.nats }}
{{- if eq .name "api" }}{{ $read = append $read $config.api }}{{ end }}
{{- if has "redis" $needs }}{{ $read = append $read $config.redis }}{{ end }}
{{- if has "secrets" $needs }}{{ $read = append $read $config.secrets }}{{ end }}
{{- range $config.clusters }}
  {{- if has "kubernetes" $needs }}{{ $read = append $read .kubeconfig }}{{ end }}
  {{- if has "secrets" $needs }}{{ $read = append $read .join }}{{ end }}
  {{- if has "provider" $needs }}{{ $read = append $read .provider }}{{ end }}
{{- end }}
{{- $files := list }}
{{- range regexFindAll `"(secret|configmap)/[-.a-z0-9]+/[-._a-zA-Z0-9{}]+"` (toJson $read) -1 | uniq }}
  {{- $path := trimAll `"` . }}
  {{- $parts := splitList "/" $path }}
  {{- $files = append $files (dict "kind" (first $parts) "name" (index $parts 1) "key" (last $parts | replace "{service}" $.name) "path" $path) }}
{{- end }}
{{- $audiences := (include "drover.settings" . | fromJson).tokenAudiences | default list }}
{{- range regexFindAll `(_file|_files|kubeconfig)":\[?"token/[-._a-zA-Z0-9]+"` (toJson $read) -1 }}
  {{- $audiences = append $audiences (trimSuffix `"` . | base) }}
{{- end }}
{{- range uniq $audiences }}
  {{- $files = append $files (dict "kind" "token" "name" . "path" (printf "token/%s" .)) }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* One service's rules in this cluster. It takes root and name. */}}
{{- define "drover.rules" -}}
{{- $all := .root.Files.Get "files/permissions.yaml" | fromYaml }}
{{- $providers := include "drover.localProviders" .root | fromJsonArray }}
{{- $rules := list }}
{{- if $providers }}
  {{- with get $all .name }}{{ $rules = concat . $all.clusterUID }}{{ end }}
  {{- if eq .name "provisioner" }}
    {{- if has "sim" $providers }}{{ $rules = concat $rules $all.simulatedMachines }}{{ end }}
    {{- if .root.Values.soleTenancy }}{{ $rules = concat $rules $all.soleTenancy }}{{ end }}
  {{- end }}
{{- end }}
{{- if and (eq .name "provisioner") (include "drover.clusterAPINamespaces" .root | fromJsonArray) }}
  {{- $rules = concat $rules $all.clusterAPIContracts }}
{{- end }}
{{- toJson $rules }}
{{- end }}

{{/* One service's part of the values. It takes root and name. */}}
{{- define "drover.settings" -}}
{{- $settings := deepCopy .root.Values.pods }}
{{- range $field, $value := get .root.Values.services .name | default dict }}
  {{- if eq $field "env" }}{{ $value = concat $settings.env $value }}{{ end }}
  {{- $_ := set $settings $field $value }}
{{- end }}
{{- toJson $settings }}
{{- end }}
