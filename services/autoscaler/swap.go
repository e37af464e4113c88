package autoscaler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// confirmTime is how long a swap that has its new nodes waits for its pods to be free to move.
const confirmTime = 2 * time.Minute

// swap is nodes that go together and the machines that come for them, in any groups.
type swap struct {
	reason v1.SwapStarted_Reason
	old    []candidate
	added  []machine
}

func (w swap) packed() (packed packing.Swap) {
	for _, c := range w.old {
		packed.Remove = append(packed.Remove, c.node.Name)
	}
	for _, m := range w.added {
		packed.Add = append(packed.Add, packing.NewNode{Group: m.group.Name, Offering: entryName(m.group, m.offering)})
	}
	return packed
}

func byName(nodes []candidate) map[string]candidate {
	named := make(map[string]candidate, len(nodes))
	for _, c := range nodes {
		named[c.node.Name] = c
	}
	return named
}

// isQuiet reports whether the group has all its nodes in service, and none on its way in or out.
func isQuiet(g *group.Group) bool {
	return g.Swap == nil && len(g.Nodes) == g.Target() && !g.Any(func(n *group.Node) bool { return n.Unneeded || !n.Available() && !n.SpareReady() })
}

// maySwap is for a swap that starts now.
func (s *clusterState) maySwap(g *group.Group) bool {
	return isQuiet(g) && rollout.NewExplainer(g, s.Now).WhyNoSwap() == "" && !s.Before(g.NextSwapAt())
}

func (s *clusterState) windowIsOpen(g *group.Group) bool { return !s.Before(g.Window.NextOpen(s.Now)) }

// mayAdd reports whether a swap may ask for a machine.
func (s *clusterState) mayAdd(m machine) bool {
	level, _ := s.doubt(m.group, m.offering)
	return level == 0 && s.whyNoMachines(m.group, m.offering) == "" && !s.Before(m.group.OutOfStockUntil()) && m.group.WorthSwapping(m.offering, &s.Deadlines)
}

// deletesFirst reports whether the group can't have a new node before an old one has gone.
func deletesFirst(g *group.Group) bool {
	surge, _ := g.Strategy.Limits(g.Target())
	return surge == 0 && !g.Autoscaled()
}

// whyStaysPut says why a node can't be swapped now, whatever room there is for its pods, or returns "".
func (s *clusterState) whyStaysPut(c candidate, budgets *pods.Budgets) string {
	switch name := c.node.Name; {
	case c.node.Origin == group.Unmanaged || c.node.Origin == group.Unidentified:
		return "its machine is not Drover's"
	case s.booked.has(name):
		return "it is booked for ProvisioningRequest " + s.booked[name]
	case s.onTrial.Has(name):
		return staysOnTrial
	case c.group.Keeps(c.node):
		return "it has a local volume, or is not to be disrupted"
	default:
		return cmp.Or(s.whyKept(c), budgets.WhyHeld(s.Pods.Indexed(name)))
	}
}

func (s *clusterState) freeToMove(nodes []candidate) []candidate {
	budgets := pods.NewBudgets(s.budgets.Indexed)
	return slices.DeleteFunc(slices.Clone(nodes), func(c candidate) bool { return s.whyStaysPut(c, budgets) != "" })
}

// parts divides a swap among its groups. It returns nil unless each can do its part within its size, its limits and its strategy.
func (s *clusterState) parts(w swap) map[*group.Group]*v1.SwapStarted {
	parts, sizes := map[*group.Group]*v1.SwapStarted{}, map[*group.Group]group.Size{}
	partOf := func(g *group.Group) *v1.SwapStarted {
		if parts[g] == nil {
			parts[g], sizes[g] = &v1.SwapStarted{Reason: w.reason, DeletesFirst: deletesFirst(g)}, g.SizeOfNodes(g.HoldsPlace)
		}
		return parts[g]
	}
	for _, m := range w.added {
		g, part := m.group, partOf(m.group)
		part.Offerings, sizes[g] = append(part.Offerings, m.offering.Proto()), sizes[g].Plus(g.SizeOfOffering(m.offering), 1)
		if !part.GetDeletesFirst() && (g.Target()+len(part.GetOfferings()) > g.MaxNodeCount() || !sizes[g].Within(group.LimitsOf(g.Spec))) {
			part.Surge++
		}
	}
	budgets, busy := pods.NewBudgets(s.budgets.Indexed), map[*group.Group]int{}
	for _, c := range w.old {
		g, part, onNode := c.group, partOf(c.group), s.Pods.Indexed(c.node.Name)
		part.Nodes, sizes[g] = append(part.Nodes, c.node.Name), sizes[g].Plus(g.SizeOfOffering(c.node.Offering), -1)
		if !s.hasNoPodToEvict(c.node.Name) {
			busy[g]++
		}
		// Drains that wait for one budget in turn might run into their timeout, which deletes pods.
		if g.Strategy.DrainTimeout > 0 {
			if budgets.WhyHeld(onNode) != "" {
				return nil
			}
			budgets.TakeAll(onNode)
		}
	}
	clusterSize := s.clusterSize()
	for g, part := range parts {
		surge, unavailable := g.Strategy.Limits(g.Target())
		old, end := len(part.GetNodes()), g.Target()+len(part.GetOfferings())-len(part.GetNodes())
		switch limit := g.DisruptionLimit(clusterSize); {
		case end < g.MinNodeCount(), end > g.MaxNodeCount(), !sizes[g].Within(group.LimitsOf(g.Spec)),
			int(part.GetSurge()) > min(surge, old), part.GetDeletesFirst() && old > unavailable,
			old > rollout.NewExplainer(g, s.Now).DrainSlots(), limit > 0 && len(w.old) > limit,
			w.reason != v1.SwapStarted_CONSOLIDATION && busy[g] > surge+unavailable,
			w.reason != v1.SwapStarted_ROOM && len(w.added) > 0 && old > 0 && !s.windowIsOpen(g):
			return nil
		}
	}
	return parts
}

func (s *clusterState) clusterSize() (nodes int) {
	for _, g := range s.groups {
		nodes += g.SizeForLimit()
	}
	return nodes
}

// whyNoRoom says why the swap's pods might not find room, or returns "" and the order in which they have to go.
func (s *clusterState) whyNoRoom(snapshot packing.Snapshot, w swap) (string, []*v1.EvictionWave) {
	if len(w.old) > 0 && deletesFirst(w.old[0].group) {
		w.added = nil
	}
	reason, waves := w.packed().WhyNot(s.forSwap(snapshot, byName(w.old), w.reason))
	return reason, wavesOf(waves)
}

// wavesOf lists each workload in the first wave that has one of its pods.
func wavesOf(waves [][]*corev1.Pod) (listed []*v1.EvictionWave) {
	seen := sets.New[string]()
	for _, wave := range waves {
		names := sets.New[string]()
		for _, pod := range wave {
			if workload, found := pods.WorkloadOf(pod); found && !seen.Has(workload.String()) {
				names.Insert(workload.String())
			}
		}
		if seen = seen.Union(names); names.Len() > 0 {
			listed = append(listed, &v1.EvictionWave{Workloads: sets.List(names)})
		}
	}
	return listed
}

// propose starts the swap. One that waits for no new node is confirmed in the same commit.
func (s *clusterState) propose(p *plan, snapshot packing.Snapshot, w swap) {
	parts, id, now := s.parts(w), fmt.Sprintf("%016x", pods.Hash(w.old[0].node.Name, s.Now.UTC().String())), s.Now
	var waves []*v1.EvictionWave
	atOnce := len(w.added) == 0 || deletesFirst(w.old[0].group)
	if p.movesPods = atOnce; atOnce {
		_, waves = s.whyNoRoom(snapshot, w)
	}
	moved := 0
	for _, c := range w.old {
		moved += len(slices.DeleteFunc(slices.Clone(s.Pods.Indexed(c.node.Name)), func(pod *corev1.Pod) bool { return !pods.IsMovable(pod) }))
	}
	for g, part := range parts {
		part.Id, part.PodCount, part.Saving = id, int64(moved), s.saving(machinesOf(w.old), w.added)
		for other := range maps.Keys(parts) {
			if other != g {
				part.OtherGroups = append(part.OtherGroups, other.Name)
			}
		}
		slices.Sort(part.GetOtherGroups())
		mayStart := func(latest *group.Group) bool {
			return isQuiet(latest) && rollout.NewExplainer(latest, now).WhyNoSwap() == "" && allAvailable(latest, part.GetNodes())
		}
		if p.proposalFor(g).add("", part, mayStart); atOnce {
			p.proposalFor(g).add("", s.confirmation(part, waves), mayStart)
		}
	}
}

func allAvailable(g *group.Group, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { n := g.Node(name); return n == nil || !n.Available() || n.Unneeded })
}

func (s *clusterState) confirmation(part *v1.SwapStarted, waves []*v1.EvictionWave) *v1.SwapConfirmed {
	empty := slices.DeleteFunc(slices.Clone(part.GetNodes()), func(name string) bool { return !s.hasNoPodToEvict(name) })
	return &v1.SwapConfirmed{Waves: waves, EmptyNodes: empty}
}

// partsOf returns the groups that have a part in the same swap as g, which is among them.
func (s *clusterState) partsOf(g *group.Group) []*group.Group {
	return slices.DeleteFunc(slices.Clone(s.managed), func(other *group.Group) bool { return other.Swap == nil || other.Swap.GetId() != g.Swap.GetId() })
}

// awaitsPodsOfSwap reports whether the node may be the new one of a swap whose old nodes, in another group, have yet to be drained.
func (s *clusterState) awaitsPodsOfSwap(c candidate) bool {
	return slices.ContainsFunc(s.managed, func(g *group.Group) bool {
		return g.Swap != nil && slices.Contains(g.Swap.GetOtherGroups(), c.group.Name) && !c.node.RequestedAt.Before(g.Swap.StartedAt.Add(-time.Minute))
	})
}

// confirmSwaps judges the swaps whose new nodes have come, on the real nodes. It reports whether it has proposed anything.
func (s *clusterState) confirmSwaps(p *plan, snapshot packing.Snapshot) bool {
	for _, g := range s.managed {
		if g.Swap.Unconfirmed() && s.confirmSwap(p, snapshot, g) {
			return true
		}
	}
	return false
}

func (s *clusterState) confirmSwap(p *plan, snapshot packing.Snapshot, g *group.Group) bool {
	all, id, now := s.partsOf(g), g.Swap.GetId(), s.Now
	parts := slices.DeleteFunc(slices.Clone(all), func(part *group.Group) bool { return !part.Swap.Unconfirmed() })
	stillOpen := func(latest *group.Group) bool { return latest.Swap.Unconfirmed() && latest.Swap.GetId() == id }
	giveUp := func(reason string) bool {
		for _, part := range parts {
			p.proposalFor(part).add("", &v1.SwapEnded{Failure: reason}, stillOpen)
		}
		return true
	}
	mayConfirm := func(latest *group.Group) bool {
		return stillOpen(latest) && latest.SwapHasItsNodes() && allAvailable(latest, latest.Swap.GetNodes()) &&
			rollout.NewExplainer(latest, now).WhySwapYields() == ""
	}
	if len(all) <= len(g.Swap.GetOtherGroups()) {
		return giveUp("its part in another group has ended")
	}
	w := swap{reason: g.Swap.GetReason()}
	readyAt := g.Swap.StartedAt
	for _, part := range parts {
		if !mayConfirm(part) {
			return false
		}
		for _, n := range part.Select(func(n *group.Node) bool { return n.ForSwap }) {
			if node := objectOf(part, n, s.objects[n.Name]); node == nil || s.starting(part, n, node) {
				return false
			}
			readyAt = group.Later(readyAt, n.ReadySince.Add(part.Strategy.MinReady))
		}
		for _, name := range part.Swap.GetNodes() {
			if w.old = append(w.old, candidate{group: part, node: part.Node(name), object: s.objects[name]}); s.objects[name] == nil {
				return false
			}
		}
	}
	reason, waves := s.whyNotNow(snapshot, w)
	if reason != "" {
		return s.Reached(readyAt.Add(confirmTime)) && giveUp(reason)
	}
	for _, part := range parts {
		p.proposalFor(part).add("", s.confirmation(part.Swap.SwapStarted, waves), mayConfirm)
	}
	p.movesPods = true
	return true
}

func (s *clusterState) whyNotNow(snapshot packing.Snapshot, w swap) (string, []*v1.EvictionWave) {
	budgets := pods.NewBudgets(s.budgets.Indexed)
	for _, c := range w.old {
		if reason := s.whyStaysPut(c, budgets); reason != "" {
			return c.node.Name + " has to stay: " + reason, nil
		}
	}
	if awaited := s.awaitedNode(); awaited != "" {
		return "the pods of " + awaited + " have yet to settle elsewhere", nil
	}
	return s.whyNoRoom(snapshot, w)
}
