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

{{- $providers := include "drover.localProviders" . | fromJsonArray }}
{{- $roles := list }}
{{- if $providers }}
  {{- $roles = list
      (dict "name" "read-log-mark" "namespace" "kube-node-lease" "rules" "readLogMark" "services" (include "drover.servicesThatNeed" (dict "root" . "need" "log-mark") | fromJsonArray))
      (dict "name" "write-log-mark" "namespace" "kube-node-lease" "rules" "writeLogMark" "services" (list "provisioner")) }}
{{- end }}
{{- $ownNamespaces := list }}
{{- range (include "drover.config" . | fromJson).clusters }}
  {{- if not .kubeconfig }}{{ $ownNamespaces = append $ownNamespaces .namespace | uniq }}{{ end }}
{{- end }}
{{- range $ownNamespaces }}
  {{- $roles = concat $roles (list
      (dict "name" "read-user-data" "namespace" . "rules" "readUserData" "services" (list "api" "controller"))
      (dict "name" "watch-user-data" "namespace" . "rules" "watchUserData" "services" (list "controller"))) }}
{{- end }}
{{- if without $providers "sim" }}
  {{- $roles = concat $roles (list
      (dict "name" "bootstrap-tokens" "namespace" "kube-system" "rules" "bootstrapTokens" "services" (list "provisioner"))
      (dict "name" "cluster-info" "namespace" "kube-public" "rules" "clusterInfo" "services" (list "provisioner"))) }}
{{- end }}
{{- range include "drover.clusterAPINamespaces" . | fromJsonArray }}
  {{- $roles = append $roles (dict "name" (printf "cluster-api:%s" .) "namespace" . "rules" "clusterAPI" "services" (list "provisioner")) }}
{{- end }}
{{- range .Values.hookNamespaces }}
  {{- $roles = append $roles (dict "name" (printf "hook-jobs:%s" .) "namespace" . "rules" "hookJobs" "services" (list "drainer")) }}
{{- end }}
{{- $provisioner := dict "root" . "name" "provisioner" }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $prefix }}:{{ .name }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "drover.labels" $provisioner | nindent 4 }}
rules:
  {{- get ($.Files.Get "files/permissions.yaml" | fromYaml) .rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $prefix }}:{{ .name }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "drover.labels" $provisioner | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $prefix }}:{{ .name }}"}
subjects:
  {{- range .services }}
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-{{ . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
{{- end }}

{{- /* The bindings of deploy/join.yaml. */}}
{{- if without $providers "sim" }}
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
