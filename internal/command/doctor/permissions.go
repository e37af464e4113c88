package doctor

import (
	"slices"
	"strings"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
)

// may returns each of the verbs on each of the resources.
func may(verbs string, resources ...string) (permissions []kube.Permission) {
	for _, resource := range resources {
		resource, namespace, _ := strings.Cut(resource, " in ")
		resource, name, _ := strings.Cut(resource, " ")
		for verb := range strings.FieldsSeq(verbs) {
			permissions = append(permissions, kube.Permission{Verb: verb, Resource: resource, Namespace: namespace, Name: name})
		}
	}
	return permissions
}

var tenancyNeeds = may("get list watch create update delete",
	"validatingadmissionpolicies.admissionregistration.k8s.io", "validatingadmissionpolicybindings.admissionregistration.k8s.io")

// needs returns what a service must be allowed in a cluster.
func needs(service string, config *configv1.Cluster) []kube.Permission {
	switch service {
	case "api":
		return slices.Concat(may("get list", "nodes"), may("list", "pods", "poddisruptionbudgets.policy"))
	case "observer":
		return may("get list watch", "nodes")
	case "provisioner":
		forMachines := slices.Concat(may("get create update delete", "secrets in kube-system"), may("list", "services in kube-system"),
			may("get", "configmaps kubelet-config in kube-system", "configmaps cluster-info in kube-public"))
		if !providers.HasKubelets(config) {
			forMachines = slices.Concat(may("create", "nodes"), may("update", "nodes/status"))
		}
		return slices.Concat(may("get list watch patch delete", "nodes"), forMachines)
	case "drainer":
		return slices.Concat(may("get list watch patch", "nodes"), may("list watch delete", "pods"), may("create", "pods/eviction"),
			may("list watch", "poddisruptionbudgets.policy", "persistentvolumeclaims", "volumeattachments.storage.k8s.io"))
	case "autoscaler":
		return slices.Concat(may("create", "events"), may("list watch", "nodes", "pods", "namespaces", "daemonsets.apps",
			"poddisruptionbudgets.policy", "persistentvolumeclaims", "persistentvolumes", "storageclasses.storage.k8s.io"))
	default:
		return nil
	}
}

// Role returns all that the doctor asks of a service's role in a cluster. The Helm chart has to grant exactly that.
func Role(service string, config *configv1.Cluster, soleTenancy bool) []kube.Permission {
	if service == "provisioner" && soleTenancy {
		return slices.Concat(needs(service, config), tenancyNeeds)
	}
	return needs(service, config)
}
