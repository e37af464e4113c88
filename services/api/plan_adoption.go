package api

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// adoptForPlan folds into the planned group the Nodes that its selector would take now.
func (s *server) adoptForPlan(ctx context.Context, p *planned) error {
	g := p.After
	if !g.Adoption.Matching || g.OnHold() {
		return nil
	}
	var (
		match kube.Match
		ready []*v1.Event
	)
	err := s.Clusters[g.Cluster].Kube.EachNode(ctx, func(node *corev1.Node) {
		if match.Add(g, s.View.MemberOf(g.Cluster, node.Name), node) && kube.ReadyCondition(node).Status == corev1.ConditionTrue {
			ready = append(ready, group.NewEvent(node.Name, &v1.NodeReady{}))
		}
	})
	if err != nil {
		p.item.KubernetesError = group.Brief(fmt.Errorf("list the Nodes: %w", err))
		return nil
	}
	commit := p.entry.NextCommit("plan-adoption", time.Now().UTC(), nil)
	commit.Version, commit.Events = g.Version+1, append(match.Events(g), ready...)
	for _, event := range commit.GetEvents() {
		if event.GetNodeAdopted() != nil {
			p.item.AdoptedNodes = append(p.item.AdoptedNodes, event.GetNode())
		}
	}
	if p.item.SkippedNodes = match.Skipped(); len(p.item.GetAdoptedNodes()) == 0 && len(g.Selector()) > 0 {
		p.item.Notes = append(p.item.Notes, "adopt.node_selector would take no Node.")
	}
	p.After, err = group.Fold(g, commit)
	return err
}
