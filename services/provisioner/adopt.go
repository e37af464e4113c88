package provisioner

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// adopt makes the Nodes that a new selector matches members of the group, and gives back the unconfirmed ones that it
// no longer does.
func (p *provisioner) adopt(s *loop.Step) {
	g := s.Group
	if !g.Adoption.Matching {
		p.unmarkNonMembers(s)
		return
	}
	version := fmt.Sprint(g.Adoption.Round, g.Deleting(), g.Current().Number)
	sameRound := loop.IfGroup(func(latest *group.Group) bool {
		return latest.Adoption.Matching && latest.Adoption.Round == g.Adoption.Round
	})
	found := loop.Await(s, loop.Key{Action: "match the selector", Subject: g.ID}, version, sameRound, func(ctx context.Context) (*kube.Match, error) {
		return p.claimNodes(ctx, g)
	})
	if found.Err != nil && g.Adoption.Error == "" {
		s.Record("", &v1.MatchingFailed{Message: group.ShortError(found.Err)})
	}
	if found.Done {
		s.RecordAll(found.Value.Events(g))
	}
}

// claimNodes labels the Nodes that the group may adopt. Of two groups that want one Node, only one can, because each
// edit is made on the version that was read. It also takes the labels off those that an earlier try claimed in vain.
func (p *provisioner) claimNodes(ctx context.Context, g *group.Group) (*kube.Match, error) {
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
		if err := loop.CheckGuard(ctx); err != nil {
			return nil, err
		}
		member := p.loop.View().MemberOf(g.Cluster, node.Name)
		err := kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) {
			switch {
			case match.Add(g, member, node):
				kube.MarkAdopted(node, g)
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

// unmarkNonMembers gives back the Nodes of an adoption that was never confirmed, and that a restored log has not heard of.
func (p *provisioner) unmarkNonMembers(s *loop.Step) {
	g := s.Group
	for _, name := range p.nonMemberNodes(s) {
		node := p.nodes.Get(name)
		if node == nil || !kube.MarkedUnconfirmed(node, g) {
			continue
		}
		stillNoMember := loop.IfGroup(func(latest *group.Group) bool { return !latest.Adoption.Matching && latest.Node(name) == nil })
		loop.Do(s, loop.Key{Action: "give back the Node", Subject: name}, node.ResourceVersion, stillNoMember, func(ctx context.Context) error {
			return kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) {
				if kube.MarkedAdopted(node, g) {
					kube.UnmarkAdopted(node)
				}
			})
		})
	}
}
