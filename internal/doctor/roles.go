package doctor

import (
	"slices"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/kube"
)

// Role returns all that the doctor asks of a service's role in a cluster. The Helm chart has to grant exactly that.
func Role(service string, config *configv1.Cluster, soleTenancy bool) []kube.Permission {
	if service == "provisioner" && soleTenancy {
		return slices.Concat(needs(service, config), tenancyNeeds)
	}
	return needs(service, config)
}
