package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/services"
)

func TestOnlyTheServicesThatUseKubernetesHavePermissions(t *testing.T) {
	for _, service := range services.All {
		assert.Equal(t, service.Uses(services.Kubernetes), len(Role(service.Name, nil, true)) > 0, service.Name)
	}
}

func TestTheProvisionerAsksOnlyForWhatItsClusterNeeds(t *testing.T) {
	var (
		simulated = &configv1.Cluster{Provider: &configv1.Provider{Kind: &configv1.Provider_Sim{}}}
		ssh       = &configv1.Cluster{Provider: &configv1.Provider{Kind: &configv1.Provider_Ssh{}}}

		registers = kube.Permission{Verb: "update", Resource: "nodes/status"}
		joins     = kube.Permission{Verb: "get", Resource: "configmaps", Namespace: "kube-public", Name: "cluster-info"}
		tenancy   = kube.Permission{Verb: "create", Resource: "validatingadmissionpolicies.admissionregistration.k8s.io"}
	)
	role := Role("provisioner", simulated, true)
	assert.Subset(t, role, []kube.Permission{registers, tenancy})
	assert.NotContains(t, role, joins)

	role = Role("provisioner", ssh, false)
	assert.Contains(t, role, joins)
	assert.NotContains(t, role, registers)
	assert.NotContains(t, role, tenancy)
}
