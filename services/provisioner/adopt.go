package provisioner

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/loop"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// adopt makes the Nodes that a new selector matches members of the group, and gives back the unconfirmed ones that it
// no longer does.
func (p *provisioner) adopt(s *loop.Step) {
	g := s.Group
	if !g.Adoption.Matching {
		return
	}
	version := fmt.Sprint(g.Adoption.Round, g.Deleting(), g.Wanted())
	found := loop.Await(s, loop.Key{Action: "match the selector", Subject: g.ID}, version, func(ctx context.Context) (*kube.Match, error) {
		return p.claimNodes(ctx, g)
	})
	if found.Err != nil && g.Adoption.Error == "" {
		s.Record("", &v1.MatchingFailed{Message: group.Brief(found.Err)})
	}
	if found.Done {
		s.RecordAll(found.Value.Events(g))
	}
}

// claimNodes labels the Nodes that the group may adopt. Of two groups that want one Node, only one can, because each
// edit is made on the version that was read. It also takes the labels off those that an earlier try claimed in vain.
func (p *provisioner) claimNodes(ctx context.Context, g *group.Group) (*kube.Match, error) {
	revision := g.Revision(g.Wanted()).Revision
	userData, err := p.userDataOf(ctx, g.ID, revision)
	if err != nil {
		return nil, err
	}
	digest := p.digestsOf(g.ID, revision, userData)[0]
	// A live list, since the user may have labelled the Nodes a moment ago.
	var nodes []*corev1.Node
	if err := p.Cluster.EachNode(ctx, func(node *corev1.Node) {
		if kube.Selects(g, node) || kube.MarkedAdopted(node, g) {
			nodes = append(nodes, kube.NodeRule.Trim(node))
		}
	}); err != nil {
		return nil, fmt.Errorf("list the Nodes: %w", err)
	}
	match := &kube.Match{}
	for _, node := range nodes {
		if err := p.loop.ConfirmGroup(ctx, g.ID, func(now *group.Group) bool { return now.Adoption.Matching && now.Adoption.Round == g.Adoption.Round }); err != nil {
			return nil, err
		}
		member := p.loop.View().MemberOf(g.Cluster, node.Name)
		err := kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) {
			switch {
			case match.Add(g, member, node):
				kube.MarkAdopted(node, g, digest)
			case member == nil && kube.MarkedAdopted(node, g):
				kube.UnmarkAdopted(node)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("label Node %s: %w", node.Name, err)
		}
	}
	return match, nil
}

func identifyKey(n *group.Node) loop.Key {
	return loop.Key{Action: "identify the machine", Subject: n.Name}
}

// identify has the provider take over an adopted node's machine, if it can tell which that is.
func (p *provisioner) identify(s *loop.Step, n *group.Node) {
	g := s.Group
	found := loop.Await(s, identifyKey(n), "", func(ctx context.Context) (provider.Machine, error) {
		node, err := kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
		if err != nil {
			return provider.Machine{}, err
		}
		if node == nil {
			// An earlier try may have tagged it.
			machine, err := p.findOwn(ctx, g.ID, n.Name)
			return ptr.Deref(machine, provider.Machine{}), err
		}
		if err := p.loop.Confirm(ctx, g.ID, n.Name, func(_ *group.Group, now *group.Node) bool { return !now.Released }); err != nil {
			return provider.Machine{}, err
		}
		machine, err := p.machines.Adopt(ctx, describeNode(node), p.tagsOf(g, n))
		if errors.Is(err, provider.ErrNotFound) {
			return provider.Machine{}, nil
		}
		return machine, err
	})
	reportStall(s, n, "the provider can't say whether it has its machine", found.Err)
	if found.Done {
		s.Record(n.Name, &v1.MachineIdentified{ProviderId: found.Value.ProviderID})
	}
}

func describeNode(node *corev1.Node) provider.Node {
	info := node.Status.NodeInfo
	described := provider.Node{Name: node.Name, ProviderID: node.Spec.ProviderID, SystemUUID: info.SystemUUID, MachineID: info.MachineID, BootID: info.BootID}
	for _, address := range node.Status.Addresses {
		described.Addresses = append(described.Addresses, address.Address)
	}
	return described
}
