package autoscaler

import (
	"cmp"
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

const staysOnTrial = "it was added for a pod that still waits"

// withoutPinned drops the candidates that their Nodes, their pods or their local volumes keep.
func (s *clusterState) withoutPinned(idle []candidate) []candidate {
	volumes := sync.OnceValue(func() *pods.LocalVolumes { return pods.NewLocalVolumes(s.Volumes.All(), s.nodes.All, s.Claims.Get) })
	return slices.DeleteFunc(idle, func(c candidate) bool {
		reason := s.whyPinned(c, s.Pods.Indexed(c.node.Name))
		if reason == "" && !c.group.Strategy.DeletesLocalVolumes {
			if local := kube.LocalVolumesOf(volumes(), c.group, c.node, c.object); len(local) > 0 {
				reason = "it has the " + group.DescribeVolumes(local[0], len(local))
			}
		}
		s.stays[c.node.Name] = reason
		return reason != ""
	})
}

func (s *clusterState) whyPinned(c candidate, onNode []*corev1.Pod) string {
	return pods.ScaleInRules{
		Clock: s.clock(), PriorityCutoff: s.config.GetAutoscaler().GetPriorityCutoff(),
		Budgets: pods.NewBudgets(s.budgets.Indexed), DeploymentOf: s.SystemDeployments.Get, ClaimOf: s.Claims.Get,
	}.WhyPinned(c.object, onNode)
}

// scaleIn names the idle nodes that the cluster can do without: outdated ones first, then the least used, then the oldest.
// It reports whether there are any.
func (s *clusterState) scaleIn(p *plan, snapshot packing.Snapshot, idle []candidate) (changed bool) {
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
	// The room that a pod seems to have on a node is no reason to keep that node, once the scheduler has said otherwise.
	snapshot.Pending = slices.DeleteFunc(snapshot.Pending, func(pod *corev1.Pod) bool {
		w := s.waitingOf[pod]
		return w != nil && w.overruled || pods.IsUnschedulable(pod) && s.awaitsRequest(pod)
	})
	s.keepRoomForSuccessors(snapshot)
	s.keepExpendablePodsInTheWay(snapshot, byName)
	removal := packing.ScaleIn(snapshot, packing.Candidates{Nodes: names, Veto: s.veto(snapshot, byName)})
	for _, stay := range removal.Stay {
		if s.stays[stay.Node] = stay.Reason; s.onTrial.Has(stay.Node) {
			s.stays[stay.Node] = staysOnTrial
		}
	}
	for _, name := range removal.Remove {
		g := byName[name].group
		proposed := p.proposalFor(g)
		if proposed.change == nil {
			proposed.change = &v1.TargetChanged{From: int64(g.Target()), To: int64(g.Target()), Reason: v1.TargetChanged_NODES_UNNEEDED, Detail: "of no use for what it was added for"}
		}
		if !byName[name].unused {
			proposed.change.Detail = g.DescribeScaleIn()
		}
		proposed.change.To--
		proposed.change.Nodes = append(proposed.change.Nodes, name)
		if s.hasNoPodToEvict(name) {
			proposed.change.EmptyNodes = append(proposed.change.EmptyNodes, name)
		}
	}
	return len(removal.Remove) > 0
}

func (s *clusterState) hasNoPodToEvict(node string) bool {
	return packing.IsEmpty(s.podsOn[node]) && packing.IsEmpty(s.Pods.Indexed(node))
}

// keepExpendablePodsInTheWay puts them back on the nodes that stay, if a pod that might move may not preempt them.
func (s *clusterState) keepExpendablePodsInTheWay(snapshot packing.Snapshot, candidates map[string]candidate) {
	for name := range candidates {
		if !slices.ContainsFunc(s.podsOn[name], func(pod *corev1.Pod) bool { return pods.IsMovable(pod) && !pods.MayPreempt(pod) }) {
			continue
		}
		for i := range snapshot.Nodes {
			if n := &snapshot.Nodes[i]; candidates[n.Object.Name].node == nil && !n.Leaving {
				n.Pods = s.Pods.Indexed(n.Object.Name)
			}
		}
		return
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
			disruptions.TakeAll(s.Pods.Indexed(n.Object.Name))
		}
	}
	counted, awaited := 0, s.awaitedNode()
	return func(name string, chosen []string) string {
		for ; counted < len(chosen); counted++ {
			c := candidates[chosen[counted]]
			budgets[c.group].Take(c.node, s.hasNoPodToEvict(c.node.Name))
			disruptions.TakeAll(s.Pods.Indexed(c.node.Name))
		}
		c, onNode := candidates[name], s.Pods.Indexed(name)
		switch {
		case s.booked.has(name):
			return "it is booked for ProvisioningRequest " + s.booked[name]
		case awaited != "":
			return "the pods of " + awaited + " have yet to settle elsewhere"
		case s.onTrial.Has(name):
			return staysOnTrial
		default:
			return cmp.Or(budgets[c.group].WhyNot(c.node, s.hasNoPodToEvict(name)), s.whyPinned(c, onNode), disruptions.WhyHeld(onNode))
		}
	}
}
