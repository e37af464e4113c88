package packing

import (
	"cmp"
	"slices"
	"sort"

	"github.com/drover-project/drover/internal/rules/pods"
)

// WhyNot reads the whole cluster, so a search checks more of its finds in a small one.
const leastChecks, mostChecks, mostCheckedNodes = 8, 100, 4000

func (s *swapSearch) takeBest() *option {
	best := slices.MaxFunc(s.found, func(a, b *option) int { return cmp.Compare(a.score, b.score) })
	s.found = slices.DeleteFunc(s.found, func(o *option) bool { return o == best })
	return best
}

// bestThatPasses checks the finds from the best down. Those are all about as tight, so the first is made to fit, which sets
// the score that the others have to beat.
func (s *swapSearch) bestThatPasses(snapshot Snapshot) (best *option) {
	s.checksLeft = max(leastChecks, min(mostChecks, mostCheckedNodes/max(1, len(snapshot.Nodes))))
	for first := true; s.checksLeft > 0 && len(s.found) > 0; first = false {
		next := s.takeBest()
		if best != nil && next.score <= best.score {
			break
		}
		if s.passes(snapshot, next) {
			return next
		}
		if s.loosen(next); first {
			best = s.withRoomToSpare(snapshot, next)
		}
	}
	return best
}

// smallerThatPasses halves the number of nodes with each check. Under topology rules, no room makes many pods sure to land.
func (s *swapSearch) smallerThatPasses(snapshot Snapshot) *option {
	for s.checksLeft = 2 * leastChecks; s.checksLeft > 0 && len(s.found) > 0; {
		next := s.takeBest()
		if s.passes(snapshot, next) {
			return next
		}
		s.found = slices.DeleteFunc(s.found, func(o *option) bool { return len(o.remove) > max(1, len(next.remove)/2) })
	}
	return nil
}

func (s *swapSearch) passes(snapshot Snapshot, o *option) bool {
	s.checksLeft--
	reason, _ := o.swap().WhyNot(snapshot)
	return reason == ""
}

// withRoomToSpare returns the option with the cheapest further node that makes it pass, or nil.
func (s *swapSearch) withRoomToSpare(snapshot Snapshot, tight *option) *option {
	owner := tight.remove[0].group.owner
	cheapest := owner.cheapest()
	sizes := slices.DeleteFunc(slices.Clone(owner.offerings), func(g *group) bool { return g.room() <= 0 || g.Zone != cheapest.Zone })
	slices.SortStableFunc(sizes, func(a, b *group) int { return cmp.Compare(a.cost, b.cost) })
	var found *option
	sort.Search(len(sizes), func(i int) bool {
		o := &option{remove: tight.remove, add: append(slices.Clip(tight.add), sizes[i])}
		if !s.isWorthWhile(o) || !s.Allows(o.swap()) {
			return true
		}
		passes := s.passes(snapshot, o)
		if passes {
			found = o
		}
		return passes
	})
	return found
}

// loosen considers an option that was too tight with a little more room: with one more node, or with a larger one.
func (s *swapSearch) loosen(tight *option) {
	if g := tight.remove[0].group.cheapest(); g != nil {
		s.consider(&option{remove: tight.remove, add: append(slices.Clip(tight.add), g)})
	}
	for i, small := range tight.add {
		var next *group
		for _, g := range small.offerings {
			larger := g.room() > 0 && g.blank.Free.Covers(small.blank.Free) && g.blank.Free[pods.CPU] > small.blank.Free[pods.CPU]
			if larger && g.Zone == small.Zone && (next == nil || g.cost < next.cost) {
				next = g
			}
		}
		if next != nil && !slices.Contains(tight.add[:i], small) {
			s.consider(&option{remove: tight.remove, add: slices.Replace(slices.Clone(tight.add), i, i+1, next)})
		}
	}
}
