{{- /* These objects are outside the release's namespace, so their names have it. */}}
{{- $prefix := printf "drover:%s:%s" .Release.Namespace .Release.Name }}

{{- range $name := include "drover.services" . | fromJsonArray }}
{{- $service := dict "root" $ "name" $name }}
{{- with include "drover.rules" $service | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $prefix }}:{{ $name }}
  labels:
    {{- include "drover.labels" $service | nindent 4 }}
rules:
  {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $prefix }}:{{ $name }}
  labels:
    {{- include "drover.labels" $service | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $prefix }}:{{ $name }}"}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-{{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}

{{- if without (include "drover.localProviders" . | fromJsonArray) "sim" }}
{{- $provisioner := dict "root" . "name" "provisioner" }}
{{- range list
    (dict "name" "bootstrap-tokens" "namespace" "kube-system" "rules" "bootstrapTokens")
    (dict "name" "cluster-info" "namespace" "kube-public" "rules" "clusterInfo") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $prefix }}:{{ .name }}
  namespace: {{ .namespace }}
  labels:
    {{- include "drover.labels" $provisioner | nindent 4 }}
rules:
  {{- get ($.Files.Get "files/permissions.yaml" | fromYaml) .rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $prefix }}:{{ .name }}
  namespace: {{ .namespace }}
  labels:
    {{- include "drover.labels" $provisioner | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $prefix }}:{{ .name }}"}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-provisioner, namespace: {{ quote $.Release.Namespace }}}
{{- end }}

{{- /* The bindings of deploy/join.yaml. */}}
{{- range list
    (dict "verb" "request" "group" "system:bootstrappers:drover" "role" "system:node-bootstrapper")
    (dict "verb" "approve" "group" "system:bootstrappers:drover" "role" "system:certificates.k8s.io:certificatesigningrequests:nodeclient")
    (dict "verb" "renew" "group" "system:nodes" "role" "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $prefix }}:{{ .verb }}-node-certificates
  labels:
    {{- include "drover.labels" $provisioner | nindent 4 }}
  {{- if eq .verb "renew" }}
  # The nodes outlive the release.
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote .role }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote .group }}}
{{- end }}
{{- end }}
