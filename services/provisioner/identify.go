package provisioner

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func identifyKey(n *group.Node) loop.Key {
	return loop.Key{Action: "identify the machine", Subject: n.Name}
}

// identify has the provider take over an adopted node's machine, if it can tell which that is.
//
// It takes over none whose Node is not Ready. Its owner may have shut it down on purpose, and it would be deleted as lost.
func (p *provisioner) identify(s *loop.Step, n *group.Node) {
	g, cached := s.Group, p.nodeOf(n)
	down := cached != nil && kube.ReadyCondition(cached).Status != corev1.ConditionTrue
	if _, running := loop.Recall[provider.Machine](s, identifyKey(n)); down && !n.ReadyToDelete() && !running {
		return
	}
	notReleased := loop.IfNode(n, func(latest *group.Node) bool { return !latest.Released })
	found := loop.Await(s, identifyKey(n), fmt.Sprint(down), notReleased, func(ctx context.Context) (provider.Machine, error) {
		node, err := kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
		if err != nil {
			return provider.Machine{}, err
		}
		if node != nil && !down {
			if machine, err := p.takeOver(ctx, g, n, node); !errors.Is(err, provider.ErrNotFound) {
				return machine, err
			}
		}
		// An earlier try may have tagged it already, and so may the lost part of a restored log.
		machine, err := p.findOwn(ctx, g.ID, n.Name)
		return ptr.Deref(machine, provider.Machine{}), err
	})
	reportStall(s, n, "the provider can't say whether it has its machine", found.Err)
	if found.Done && (!down || n.ReadyToDelete()) {
		s.Record(n.Name, &v1.MachineIdentified{ProviderId: found.Value.ProviderID})
	}
}

// takeOver labels the Node first, so that a restore finds every machine that has the group's tags.
func (p *provisioner) takeOver(ctx context.Context, g *group.Group, n *group.Node, node *corev1.Node) (provider.Machine, error) {
	revision := g.MachineOf(n)
	userData, err := p.userDataOf(ctx, g.ID, revision)
	if err != nil {
		return provider.Machine{}, err
	}
	if err := loop.CheckGuard(ctx); err != nil {
		return provider.Machine{}, err
	}
	digest := p.digestsOf(g.ID, revision, userData)[0]
	if err := kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) { kube.MarkConfirmed(node, g, n.Revision, digest) }); err != nil {
		return provider.Machine{}, fmt.Errorf("label its Node: %w", err)
	}
	return p.machines.Adopt(ctx, describeNode(node), p.tagsOf(g, n))
}

func describeNode(node *corev1.Node) provider.Node {
	info := node.Status.NodeInfo
	described := provider.Node{Name: node.Name, ProviderID: node.Spec.ProviderID, SystemUUID: info.SystemUUID, MachineID: info.MachineID, BootID: info.BootID}
	for _, address := range node.Status.Addresses {
		described.Addresses = append(described.Addresses, address.Address)
	}
	return described
}
