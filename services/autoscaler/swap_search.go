package autoscaler

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// After a search for swaps that has found none, the next waits for shortestSearchPause and for searchPausePerNode for each node.
	shortestSearchPause, searchPausePerNode = 2 * time.Second, 10 * time.Millisecond
	// shortestFall is how long a load may take to fall, however short scale_in_delay is.
	shortestFall = time.Minute
	// mostSwapChecks bounds the packings that one search for single nodes makes.
	mostSwapChecks = 8
)

// search is the pace of the search for swaps, which costs several packings.
type search struct {
	nextAt time.Time
	// unsettledSince says, by group id, since when a consolidation has waited for the group to settle.
	unsettledSince map[string]time.Time
	// skipped rotates the nodes that a bounded search tries first.
	skipped int
}

// swapWishes is what might be worth a swap, as far as the log and the nodes' shares tell.
type swapWishes struct {
	// open says that a swap awaits its confirmation.
	open   bool
	uneven []*peers
	// full has the groups with several offerings that may have no more nodes, while pods wait.
	full []*group.Group
	// regular has the nodes that might be preemptible, and underused those that might be cheaper.
	regular, underused []candidate
	// unsettled has the groups whose underused nodes wait for the others.
	unsettled []*group.Group
	// paused says that the search has to wait.
	paused bool
}

func (w *swapWishes) any() bool { return w.open || !w.paused && w.count() > 0 }

func (w *swapWishes) count() int {
	return len(w.uneven) + len(w.full) + len(w.regular) + len(w.underused)
}

func (s *clusterState) lookForSwaps() *swapWishes {
	w, last := &swapWishes{}, s.search.unsettledSince
	s.search.unsettledSince = map[string]time.Time{}
	choice := s.hasChoiceOfTypes()
	for _, g := range s.managed {
		w.open = w.open || g.Swap.Unconfirmed()
		set, regular := s.peers()[g.ID], slices.ContainsFunc(group.TypesOf(g.RevisionForNewNodes().Revision), (*v1.MachineType).GetPreemptible) && hasSizes(g)
		if set != nil && set.groups[0] == g && set.counts.skew() > 1 {
			w.uneven = append(w.uneven, set)
		}
		if g.Mixed() && (!g.Autoscaled() || g.Target() == g.MaxNodeCount()) && slices.ContainsFunc(s.Pods.Indexed(""), s.wantsNode) && s.maySwap(g) {
			w.full = append(w.full, g)
		}
		if !g.MaySwap() || !regular && (!choice || !g.Autoscaled()) {
			continue
		}
		nodes := s.usage.inService(s, g)
		if regular && s.maySwap(g) && s.windowIsOpen(g) {
			w.regular = append(w.regular, slices.DeleteFunc(slices.Clone(nodes), func(c candidate) bool {
				// An underused node may be about to go, and its pods would move twice.
				return len(s.preemptibleFor(c)) == 0 || g.Autoscaled() && s.Before(plus(s.usage.nodes[c.node.Name].lowSince, g.ScaleInDelay()))
			})...)
		}
		if !choice || !g.Autoscaled() {
			continue
		}
		underused, settled := s.underused(g, nodes)
		if len(underused) > 0 && (!settled || !isQuiet(g)) {
			since := group.Earlier(last[g.ID], s.Now)
			if s.search.unsettledSince[g.ID] = since; g.Swap != nil || s.Before(plus(since, patienceOf(g))) {
				w.unsettled = append(w.unsettled, g)
				continue
			}
		}
		if s.maySwap(g) {
			w.underused = append(w.underused, underused...)
		}
	}
	w.paused = w.count() > 0 && s.Before(s.search.nextAt)
	return w
}

// patienceOf is how long a consolidation waits for its group to settle: while the load falls, and for the last node's delay.
func patienceOf(g *group.Group) time.Duration {
	return max(shortestFall, g.ScaleInDelay()) + g.ScaleInDelay()
}

// hasChoiceOfTypes reports whether the groups that scale in make more than one type of machine.
func (s *clusterState) hasChoiceOfTypes() bool {
	var first group.Offering
	return slices.ContainsFunc(s.autoscaled, func(g *group.Group) bool {
		if !g.MaySwap() {
			return false
		}
		own := group.FirstOffering(g.RevisionForNewNodes().Revision)
		first = cmp.Or(first, own)
		return hasSizes(g) || !own.SameType(first)
	})
}

// underused returns the nodes that a consolidation may remove. Settled is false while the load of any underused node is changing.
func (s *clusterState) underused(g *group.Group, nodes []candidate) (underused []candidate, settled bool) {
	settled = true
	for _, c := range nodes {
		used := s.usage.nodes[c.node.Name]
		if used.lowSince.IsZero() {
			continue
		}
		if s.Before(used.settledAt.Add(g.ScaleInDelay())) || s.Before(used.lowSince.Add(g.ScaleInDelay())) {
			settled = false
		}
		// Spares, and the nodes that a schedule asks for, are there for the pods that have yet to come.
		awaitsPods := used.empty && g.Spec.GetAutoscaling().GetSpareNodeCount() > 0 || g.Scaling.ScheduledMinimum >= g.Target()
		if !s.Before(used.lowSince.Add(g.ScaleInDelay())) && !used.rests(s) && !awaitsPods {
			underused = append(underused, c)
		}
	}
	return underused, settled
}

// startSwap proposes the first swap that it finds, and reports whether there is one.
func (s *clusterState) startSwap(p *plan, snapshot packing.Snapshot, wishes *swapWishes, unplaced []packing.Unplaced) bool {
	if wishes.paused || wishes.count() == 0 || s.awaitedNode() != "" {
		return false
	}
	found := s.makeRoom(snapshot, wishes.full, unplaced)
	// A consolidation may leave no node to move for the other aims.
	if found == nil {
		found = s.consolidate(snapshot, wishes.underused, v1.SwapStarted_CONSOLIDATION)
	}
	if found == nil {
		found = s.rebalance(snapshot, wishes.uneven)
	}
	if found == nil {
		found = s.returnToPreemptible(snapshot, wishes.regular)
	}
	if found == nil {
		s.search.nextAt = s.Now.Add(shortestSearchPause + time.Duration(len(snapshot.Nodes))*searchPausePerNode)
		s.search.skipped += mostSwapChecks
		return false
	}
	if len(found.added) == 0 && !slices.ContainsFunc(found.old, func(c candidate) bool { return hasSizes(c.group) }) {
		// For groups of one size a scale-in says the same more plainly, where its stricter rules allow it.
		if chosen, _ := s.chooseRemovals(snapshot, found.old, nil); len(chosen) == len(found.old) {
			s.proposeRemovals(p, chosen)
			return true
		}
	}
	s.search.skipped = 0
	s.propose(p, snapshot, *found)
	return true
}

// leftBySwaps drops the idle nodes that a consolidation has yet to look at, or has just filled.
func (s *clusterState) leftBySwaps(idle []candidate, wishes *swapWishes) []candidate {
	return slices.DeleteFunc(idle, func(c candidate) bool {
		name := c.node.Name
		switch {
		case s.usage.nodes[name].rests(s):
			s.stays[name] = "it has just taken moved pods, which are not moved twice"
		case c.group.Halt != nil && c.group.FailedSwaps.Count > 0:
			s.stays[name] = "the group is halted, because pods that a swap had moved failed"
		case wishes.paused || slices.Contains(wishes.unsettled, c.group):
			s.stays[name] = c.node.StaysBecause
		default:
			return false
		}
		return true
	})
}

// oneByOne builds a swap of single nodes, each for the machine that substitute gives it. That may depend on the swap so far.
func (s *clusterState) oneByOne(snapshot packing.Snapshot, reason v1.SwapStarted_Reason, nodes []candidate, substitute func(swap, candidate) *machine) *swap {
	w, checks := swap{reason: reason}, 0
	if len(nodes) > mostSwapChecks {
		first := s.search.skipped % len(nodes)
		nodes = slices.Concat(nodes[first:], nodes[:first])
	}
	for _, c := range nodes {
		m := substitute(w, c)
		if m == nil {
			continue
		}
		larger := swap{reason, append(slices.Clip(w.old), c), append(slices.Clip(w.added), *m)}
		if s.parts(larger) == nil {
			continue
		}
		if why, _ := s.whyNoRoom(snapshot, larger); why == "" {
			w = larger
		}
		if checks++; checks == mostSwapChecks {
			break
		}
	}
	if len(w.old) == 0 {
		return nil
	}
	return &w
}
