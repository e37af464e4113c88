{{- /* RBAC can't tell a change of a pod's label from one of its image, with which the drainer could run any program anywhere. */}}
{{- if include "drover.localProviders" . | fromJsonArray }}
{{- $name := printf "drover.%s.%s.pod-edits" .Release.Namespace .Release.Name }}
{{- $drainer := dict "root" . "name" "drainer" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "drover.labels" $drainer | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: by-the-drainer
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}-drainer'
  variables:
    - {name: before, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: after, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - expression: object.spec == oldObject.spec
      message: Drover's drainer may not change a pod's spec
    - expression: >-
        variables.after.all(key, key == 'pod-template-hash' || variables.before[?key] == variables.after[?key]) &&
        variables.before.all(key, key == 'pod-template-hash' || key in variables.after)
      message: Drover's drainer may change no label of a pod but pod-template-hash
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "drover.labels" $drainer | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
