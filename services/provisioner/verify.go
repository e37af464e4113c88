package provisioner

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

// findMachineOfNode is find for the machine of a Node. It doesn't take a lost record for a machine that is gone.
func (p *provisioner) findMachineOfNode(ctx context.Context, groupID string, node *corev1.Node) (*provider.Machine, error) {
	machine, err := p.find(ctx, node.Name)
	if err != nil || machine != nil && machine.ProviderID == node.Spec.ProviderID {
		return machine, err
	}
	revision, _ := strconv.ParseInt(node.Labels[kube.LabelRevision], 10, 64)
	return p.findVerified(ctx, groupID, node.Name, node.Spec.ProviderID, revision)
}

// findVerified is find, after the provider has had the machine itself confirm its record.
func (p *provisioner) findVerified(ctx context.Context, groupID, name, providerID string, revision int64) (*provider.Machine, error) {
	if providerID != "" {
		tags := provider.Tags{Installation: p.Installation, Cluster: p.Config.GetName(), GroupID: groupID, Revision: revision}
		if err := p.machines.Verify(ctx, provider.Machine{Name: name, ProviderID: providerID, Tags: tags}); err != nil {
			return nil, err
		}
	}
	return p.find(ctx, name)
}
