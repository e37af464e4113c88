package clusterapi

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

// LinkNode implements provider.NodeLinker. Cluster API finds a Machine's Node by the provider ID alone, and the contract
// has the infrastructure object hold the very ID that a cloud controller would set. So it doesn't matter who sets it first.
//
// It doesn't use the Machine's copy of the ID, which Metal3 holds back until the Node has it.
func (p *Provider) LinkNode(ctx context.Context, name string) error {
	_, machine, err := p.find(ctx, name)
	if err != nil {
		return provider.IgnoreNotFound(err)
	}
	infrastructure, err := p.infrastructureOf(ctx, machine)
	if infrastructure == nil {
		return err
	}
	id := text(infrastructure.Object, "spec.providerID")
	if id == "" {
		return nil
	}
	node, err := p.nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil || node.Spec.ProviderID != "" || node.Labels[provider.LabelMachine] != name {
		return kube.IgnoreNotFound(err)
	}
	// The UID makes the patch fail on another Node of that name.
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"uid": node.UID}, "spec": map[string]any{"providerID": id}})
	if _, err := p.nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("set the provider ID of Node %s: %w", name, err)
	}
	return nil
}
