package autoscaler

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// evictionCost is what moving a pod has to save, as a share of what room for an average pod costs. Much less would repack
// well used nodes for a few percent, and much more would keep half-empty ones.
const evictionCost = 0.25

// consolidate looks for the best swap of some of the nodes for cheaper ones, or for none. For PREEMPTIBLE it adds only those.
func (s *clusterState) consolidate(snapshot packing.Snapshot, nodes []candidate, reason v1.SwapStarted_Reason) *swap {
	named := byName(s.freeToMove(nodes))
	if len(named) == 0 {
		return nil
	}
	swapOf := func(packed packing.Swap) (w swap) {
		w.reason = reason
		for _, name := range packed.Remove {
			w.old = append(w.old, named[name])
		}
		for _, added := range packed.Add {
			g := s.groupNamed(added.Group)
			w.added = append(w.added, machine{g, offeringNamed(g, added.Offering)})
		}
		return w
	}
	request := packing.Consolidation{Costs: map[string]float64{}, MayLose: map[string]int{}, Allows: func(packed packing.Swap) bool {
		w := swapOf(packed)
		return s.parts(w) != nil && !w.demotes() && s.upset(machinesOf(w.old), w.added).Len() == 0 && (reason == v1.SwapStarted_CONSOLIDATION || len(w.added) > 0)
	}}
	if reason == v1.SwapStarted_CONSOLIDATION {
		request.MinSaving, request.EvictionCost = float64(s.config.GetAutoscaler().GetMinSavingPercent())/100, evictionCost
	}
	for name, c := range named {
		request.Costs[name], request.MayLose[c.group.Name] = s.costOfNode(c), c.group.Target()-c.group.MinNodeCount()
	}
	snapshot = s.forSwap(snapshot, named, reason)
	snapshot.Groups = slices.Clone(snapshot.Groups)
	for i := range snapshot.Groups {
		entry := &snapshot.Groups[i]
		g := s.groupNamed(entry.Name)
		m := machine{g, offeringNamed(g, entry.Offering)}
		if entry.Blocked == "" && (!s.maySwap(g) || !s.mayAdd(m) || reason == v1.SwapStarted_PREEMPTIBLE && !m.offering.Preemptible) {
			entry.Blocked = "it is not for a swap"
		}
		if _, loses := request.MayLose[g.Name]; loses {
			surge, _ := g.Strategy.Limits(g.Target())
			entry.Room += surge
		}
	}
	if found := packing.Consolidate(snapshot, request); found != nil {
		return new(swapOf(*found))
	}
	return nil
}

// demotes reports whether the swap may move pods to a group with a lower priority. Users prefer a group for more than its price.
func (w swap) demotes() bool {
	return slices.ContainsFunc(w.added, func(m machine) bool {
		return slices.ContainsFunc(w.old, func(c candidate) bool {
			return m.group.Spec.GetAutoscaling().GetPriority() < c.group.Spec.GetAutoscaling().GetPriority()
		})
	})
}

// costOfNode goes by the real size of an adopted node, which need not be that of its preset.
func (s *clusterState) costOfNode(c candidate) float64 {
	cost := s.costOf(c.group, c.node.Offering)
	if vcpus := c.object.Status.Capacity.Cpu().AsApproximateFloat64(); c.node.Adopted() && vcpus > 0 {
		cost *= vcpus / float64(c.group.SizeOfOffering(c.node.Offering).VCPUs)
	}
	return cost
}

// preemptibleFor returns the preemptible offerings in the zone of a regular node that may be had, the best first. A fixed group
// goes back only to those that come before the node's own type.
func (s *clusterState) preemptibleFor(c candidate) (offerings []group.Offering) {
	g, own := c.group, c.node.Offering
	for _, t := range group.TypesOf(g.RevisionForNewNodes().Revision) {
		o := group.OfferingIn(variantOf(g, c.node).offering.Zone, t)
		if own.Preemptible || !g.Autoscaled() && o.SameType(own) {
			break
		}
		if o.Preemptible && s.mayAdd(machine{g, o}) {
			offerings = append(offerings, o)
		}
	}
	return offerings
}

// returnToPreemptible swaps regular nodes one for one. Only the well used ones of an autoscaled group may go for smaller ones,
// since the room on the others is for a consolidation to judge.
func (s *clusterState) returnToPreemptible(snapshot packing.Snapshot, regular []candidate) *swap {
	regular = s.freeToMove(slices.DeleteFunc(regular, func(c candidate) bool { return deletesFirst(c.group) }))
	slices.SortStableFunc(regular, func(a, b candidate) int { return cmp.Compare(a.share, b.share) })
	found := s.oneByOne(snapshot, v1.SwapStarted_PREEMPTIBLE, regular, func(w swap, c candidate) *machine {
		if len(w.old) > 0 && w.old[0].group != c.group {
			return nil
		}
		return s.preemptibleLike(c)
	})
	if found != nil {
		return found
	}
	busy := slices.DeleteFunc(regular, func(c candidate) bool { return !c.group.Autoscaled() || s.usage.isLow(c.node.Name) })
	return s.consolidate(snapshot, busy, v1.SwapStarted_PREEMPTIBLE)
}

// preemptibleLike returns a fixed group's first choice, or the cheapest machine that is as large as the node and costs less, or nil.
func (s *clusterState) preemptibleLike(c candidate) (best *machine) {
	g, cost := c.group, s.costOfNode(c)
	for _, o := range s.preemptibleFor(c) {
		if !g.Autoscaled() {
			return &machine{g, o}
		}
		if g.SizeOfOffering(c.node.Offering).Within(g.SizeOfOffering(o)) && s.costOf(g, o) < cost {
			best, cost = &machine{g, o}, s.costOf(g, o)
		}
	}
	return best
}
