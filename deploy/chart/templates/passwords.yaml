{{- range $name := list "nats" "redis" }}
{{- $store := get $.Values.config $name }}
{{- if not (or $store.url $store.password_file) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "drover.metadata" (dict "root" $ "name" $name) | nindent 2 }}
# Rendered without a cluster, the password is new each time. Applying that must fail, and not lock the services out.
immutable: true
data:
  {{- $existing := lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $.Release.Name $name) }}
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $existing | quote }}
{{- end }}
{{- end }}
