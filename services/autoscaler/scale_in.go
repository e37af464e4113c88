package autoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// withoutPinned drops the candidates that their Nodes, their pods or their local volumes keep.
func (s *clusterState) withoutPinned(idle []candidate) []candidate {
	volumes := sync.OnceValue(func() *pods.LocalVolumes { return pods.NewLocalVolumes(s.Volumes.All(), s.nodes.All, s.Claims.Get) })
	return slices.DeleteFunc(idle, func(c candidate) bool {
		return s.whyPinned(c, s.Pods.Indexed(c.node.Name)) != "" ||
			!c.group.Strategy.DeletesLocalVolumes && len(kube.LocalVolumesOf(volumes(), c.group, c.node, c.object)) > 0
	})
}

func (s *clusterState) whyPinned(c candidate, onNode []*corev1.Pod) string {
	return pods.WhyPinned(c.object, onNode, pods.Clock{Log: &s.Deadlines, Ahead: s.clusterAhead})
}

// scaleIn names the idle nodes that the cluster can do without: outdated ones first, then the least used, then the oldest.
func (s *clusterState) scaleIn(p *plan, snapshot packing.Snapshot, idle []candidate) {
	current := func(c candidate) int {
		if !c.group.Outdated(c.node) {
			return 1
		}
		return 0
	}
	slices.SortFunc(idle, func(a, b candidate) int {
		return cmp.Or(current(a)-current(b), cmp.Compare(a.share, b.share), group.ByAge(a.node, b.node))
	})
	names, byName := make([]string, len(idle)), make(map[string]candidate, len(idle))
	for i, c := range idle {
		names[i], byName[c.node.Name] = c.node.Name, c
	}
	for _, name := range packing.ScaleIn(snapshot, packing.Candidates{Nodes: names, Veto: s.veto(snapshot, byName)}).Remove {
		g := byName[name].group
		proposed := p.proposalFor(g)
		if proposed.change == nil {
			proposed.change = &v1.TargetChanged{From: int64(g.Target()), To: int64(g.Target()), Reason: v1.TargetChanged_NODES_UNNEEDED, Detail: whyUnneeded(g)}
		}
		proposed.change.To--
		proposed.change.Nodes = append(proposed.change.Nodes, name)
		if packing.IsEmpty(s.podsOn[name]) {
			proposed.change.EmptyNodes = append(proposed.change.EmptyNodes, name)
		}
	}
}

// veto keeps the groups' availability and the pods' budgets, over the nodes that are leaving and all that are chosen.
func (s *clusterState) veto(snapshot packing.Snapshot, candidates map[string]candidate) func(string, []string) string {
	budgets := map[*group.Group]*rollout.ScaleInBudget{}
	for _, g := range s.autoscaled {
		budgets[g] = rollout.NewScaleInBudget(g)
	}
	disruptions := pods.NewBudgets(s.budgets.Indexed)
	for _, n := range snapshot.Nodes {
		if n.Leaving {
			disruptions.TakeAll(n.Pods)
		}
	}
	counted := 0
	return func(name string, chosen []string) string {
		for ; counted < len(chosen); counted++ {
			c := candidates[chosen[counted]]
			budgets[c.group].Take(c.node, packing.IsEmpty(s.podsOn[c.node.Name]))
			disruptions.TakeAll(s.podsOn[c.node.Name])
		}
		c, onNode := candidates[name], s.podsOn[name]
		return cmp.Or(budgets[c.group].WhyNot(c.node, packing.IsEmpty(onNode)), s.whyPinned(c, onNode), disruptions.WhyHeld(onNode))
	}
}

func whyUnneeded(g *group.Group) string {
	if g.ScaleInThreshold() == 0 {
		return fmt.Sprintf("empty for %s", g.ScaleInDelay())
	}
	return fmt.Sprintf("under %.0f%% requested for %s", 100*g.ScaleInThreshold(), g.ScaleInDelay())
}
