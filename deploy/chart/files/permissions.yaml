# What each service may do in the cluster. The chart grants it, and `drover doctor` checks it.
api:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [namespaces, persistentvolumeclaims, persistentvolumes, services], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
observer:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
drainer:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [persistentvolumes, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
autoscaler:
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [nodes, pods, podtemplates, namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list, watch]}
  # These are needed even where the API is absent: Kubernetes checks the permission before it answers that it is.
  - {apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims, resourceclaimtemplates, deviceclasses], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status], verbs: [patch]}
provisioner:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
controller:
  - {apiGroups: [drover.dev], resources: [nodegroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [drover.dev], resources: [nodegroups/status], verbs: [update]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [nodegroups.drover.dev], verbs: [get, list, watch]}

# Each of those also tells its cluster from any other.
clusterUID:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get, watch]}
# In kube-node-lease only. The provisioner and the drainer read the log's mark, and the provisioner writes it.
readLogMark:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
writeLogMark:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}

# In Drover's own namespace only. The api and the controller read the user data that a NodeGroup names, and the controller
# sees it change.
readUserData:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
watchUserData:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}

# The drainer gets these only in the namespaces whose CronJobs hooks use.
hookJobs:
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, create]}

# The provisioner gets these only where it has a use for them.
simulatedMachines:
  - {apiGroups: [""], resources: [nodes], verbs: [create]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [update]}
soleTenancy:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch, create, update, delete]
# In kube-system only.
bootstrapTokens:
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubelet-config], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
# In kube-public only, wherever it has bootstrapTokens.
clusterInfo:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}

# With the cluster_api provider, the provisioner gets these in the management cluster: the first in the Cluster's namespace only.
clusterAPI:
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, create, update, delete]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinesets], verbs: [get, list, update]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments], verbs: [get, update]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
clusterAPIContracts:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
