package autoscaler

import (
	"cmp"
	"slices"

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
	return slices.DeleteFunc(idle, func(c candidate) bool {
		s.stays[c.node.Name] = s.whyKept(c)
		return s.stays[c.node.Name] != ""
	})
}

func (s *clusterState) whyKept(c candidate) string {
	reason := s.whyPinned(c, s.Pods.Indexed(c.node.Name))
	if reason == "" && !c.group.Strategy.DeletesLocalVolumes {
		if local := kube.LocalVolumesOf(s.localVolumes(), c.group, c.node, c.object); len(local) > 0 {
			reason = "it has the " + group.DescribeVolumes(local[0], len(local))
		}
	}
	return reason
}

func (s *clusterState) whyPinned(c candidate, onNode []*corev1.Pod) string {
	return pods.ScaleInRules{
		Clock: s.clock(), PriorityCutoff: s.config.GetAutoscaler().GetPriorityCutoff(),
		Budgets: pods.NewBudgets(s.budgets.Indexed), DeploymentOf: s.SystemDeployments.Get, ClaimOf: s.Claims.Get,
	}.WhyPinned(c.object, onNode)
}

// forRemovals returns the snapshot that says whether nodes can go.
func (s *clusterState) forRemovals(snapshot packing.Snapshot) packing.Snapshot {
	// The room that a pod seems to have on a node is no reason to keep that node, once the scheduler has said otherwise.
	snapshot.Pending = slices.DeleteFunc(snapshot.Pending, func(pod *corev1.Pod) bool {
		w := s.waitingOf[pod]
		return w != nil && w.overruled || pods.IsUnschedulable(pod) && s.awaitsRequest(pod)
	})
	s.keepRoomForSuccessors(snapshot)
	return snapshot
}

// scaleIn names the idle nodes that the cluster can do without, and reports whether there are any.
func (s *clusterState) scaleIn(p *plan, snapshot packing.Snapshot, idle []candidate) (changed bool) {
	if len(idle) == 0 {
		return false
	}
	chosen, stays := s.chooseRemovals(snapshot, idle, nil)
	for _, stay := range stays {
		if s.stays[stay.Node] = stay.Reason; s.onTrial.Has(stay.Node) {
			s.stays[stay.Node] = staysOnTrial
		}
	}
	s.proposeRemovals(p, s.keepBalance(snapshot, idle, chosen))
	return len(chosen) > 0
}

// chooseRemovals tries outdated nodes first, then those of the fullest zones, then the least used, then the oldest. Nodes that have
// just taken moved pods come late. AlsoVeto may be nil.
func (s *clusterState) chooseRemovals(snapshot packing.Snapshot, nodes []candidate, alsoVeto func(c candidate, chosen []candidate) string) ([]candidate, []packing.Stay) {
	nodes = slices.Clone(nodes)
	behind := map[string]int{}
	order := func(a, b candidate) int {
		return cmp.Or(lastIf(!a.group.Outdated(a.node), !b.group.Outdated(b.node)), behind[a.node.Name]-behind[b.node.Name],
			lastIf(s.usage.nodes[a.node.Name].rests(s), s.usage.nodes[b.node.Name].rests(s)), cmp.Compare(a.share, b.share), group.ByAge(a.node, b.node))
	}
	slices.SortFunc(nodes, order)
	behind = s.turnsByZone(nodes)
	slices.SortFunc(nodes, order)

	names, named := make([]string, len(nodes)), byName(nodes)
	for i, c := range nodes {
		names[i] = c.node.Name
	}
	var chosen []candidate
	catchUp := func(all []string) []candidate {
		for _, name := range all[len(chosen):] {
			chosen = append(chosen, named[name])
		}
		return chosen
	}
	veto := s.veto(snapshot, named)
	removal := packing.ScaleIn(s.withoutNodes(snapshot, named, false), packing.Candidates{Nodes: names, Veto: func(name string, all []string) string {
		if reason := veto(name, all); reason != "" || alsoVeto == nil {
			return reason
		}
		return alsoVeto(named[name], catchUp(all))
	}})
	return catchUp(removal.Remove), removal.Stay
}

func lastIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

// withoutNodes returns the snapshot in which to try the candidates' removal.
func (s *clusterState) withoutNodes(snapshot packing.Snapshot, candidates map[string]candidate, forBalance bool) packing.Snapshot {
	snapshot.Nodes = slices.Clone(snapshot.Nodes)
	s.keepExpendablePodsInTheWay(snapshot, candidates)
	s.keepSoftSpreads(snapshot, candidates, forBalance)
	return snapshot
}

func (s *clusterState) proposeRemovals(p *plan, chosen []candidate) {
	removed := map[*group.Group][]machine{}
	for _, c := range chosen {
		g, name := c.group, c.node.Name
		proposed := p.proposalFor(g)
		if proposed.change == nil {
			proposed.change = &v1.TargetChanged{From: int64(g.Target()), To: int64(g.Target()), Reason: v1.TargetChanged_NODES_UNNEEDED, Detail: "of no use for what it was added for"}
		}
		switch {
		case c.standsIn:
			proposed.change.Detail = "in place of an underused node in a zone that has fewer"
		case !c.unused:
			proposed.change.Detail = g.DescribeScaleIn()
		}
		proposed.change.To--
		proposed.change.Nodes, removed[g] = append(proposed.change.Nodes, name), append(removed[g], machine{g, c.node.Offering})
		if s.hasNoPodToEvict(name) {
			proposed.change.EmptyNodes = append(proposed.change.EmptyNodes, name)
		} else {
			p.movesPods = true
		}
	}
	for g, machines := range removed {
		p.proposalFor(g).change.Saving = s.saving(machines, nil)
	}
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
		case c.node.ForSwap && c.group.Swap != nil || s.awaitsPodsOfSwap(c):
			return "it is part of a swap"
		default:
			return cmp.Or(budgets[c.group].WhyNot(c.node, s.hasNoPodToEvict(name)), s.whyPinned(c, onNode), disruptions.WhyHeld(onNode))
		}
	}
}
