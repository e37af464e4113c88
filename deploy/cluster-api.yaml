# What the provisioner may do in a Cluster API management cluster. docs/provider-cluster-api.md says how to bind the roles.
# The rules are clusterAPI and clusterAPIContracts of chart/files/permissions.yaml.
---
# Bind this one in the Cluster's namespace only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover:cluster-api
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, create, update, delete]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinesets], verbs: [get, list, update]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments], verbs: [get, update]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover:cluster-api-contracts
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
