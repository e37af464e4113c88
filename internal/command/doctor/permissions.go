package doctor

import (
	"slices"
	"strings"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
)

// verbsOn returns each of the verbs on each of the resources. A resource is written as "RESOURCE [NAME] [in NAMESPACE]".
func verbsOn(verbs string, resources ...string) (permissions []kube.Permission) {
	for _, resource := range resources {
		resource, namespace, _ := strings.Cut(resource, " in ")
		resource, name, _ := strings.Cut(resource, " ")
		for verb := range strings.FieldsSeq(verbs) {
			permissions = append(permissions, kube.Permission{Verb: verb, Resource: resource, Namespace: namespace, Name: name})
		}
	}
	return permissions
}

var tenancyPermissions = verbsOn("get list watch create update delete",
	"validatingadmissionpolicies.admissionregistration.k8s.io", "validatingadmissionpolicybindings.admissionregistration.k8s.io")

// requiredPermissions returns what a service must be allowed in a cluster.
func requiredPermissions(service string, config *configv1.Cluster) []kube.Permission {
	switch service {
	case "api":
		return slices.Concat(verbsOn("get list", "nodes"), verbsOn("list", "pods", "poddisruptionbudgets.policy"))
	case "observer":
		return verbsOn("get list watch", "nodes")
	case "provisioner":
		forMachines := slices.Concat(verbsOn("get create update delete", "secrets in kube-system"), verbsOn("list", "services in kube-system"),
			verbsOn("get", "configmaps kubelet-config in kube-system", "configmaps cluster-info in kube-public"))
		if !providers.HasKubelets(config) {
			forMachines = slices.Concat(verbsOn("create", "nodes"), verbsOn("update", "nodes/status"))
		}
		return slices.Concat(verbsOn("get list watch patch delete", "nodes"), forMachines)
	case "drainer":
		return slices.Concat(verbsOn("get list watch patch", "nodes"), verbsOn("list watch delete", "pods"), verbsOn("create", "pods/eviction"),
			verbsOn("list watch", "poddisruptionbudgets.policy", "persistentvolumeclaims", "volumeattachments.storage.k8s.io"))
	case "autoscaler":
		return slices.Concat(verbsOn("create", "events"), verbsOn("list watch", "nodes", "pods", "namespaces", "daemonsets.apps",
			"poddisruptionbudgets.policy", "persistentvolumeclaims", "persistentvolumes", "storageclasses.storage.k8s.io"))
	default:
		return nil
	}
}

// Role returns all that the doctor asks of a service's role in a cluster. The Helm chart has to grant exactly that.
func Role(service string, config *configv1.Cluster, soleTenancy bool) []kube.Permission {
	if service == "provisioner" && soleTenancy {
		return slices.Concat(requiredPermissions(service, config), tenancyPermissions)
	}
	return requiredPermissions(service, config)
}
