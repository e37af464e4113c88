package packing

import (
	"cmp"
	"math"
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

const (
	// A choice of size looks at this many classes, and at more until their pods would fill lookAhead of the dearest nodes.
	leastClasses, mostClasses = 32, 512
	lookAhead                 = 3
	// mostSteps is how many nodes the estimate for the last pods is worked out for.
	mostSteps = 8
	// Sizes whose rates differ by less than this share are equally good, and the larger wins.
	rateTolerance = 0.02
)

// isLike reports whether the nodes of two groups have the same room at the same cost.
func (g *group) isLike(other *group) bool {
	return g.cost == other.cost && slices.Equal(g.blank.Free, other.blank.Free)
}

// hasChoice reports whether the groups that can take pods differ in size or cost.
func (m *model) hasChoice() bool {
	var first *group
	return slices.ContainsFunc(m.groups, func(g *group) bool {
		if g.blank == nil || g.room()+g.Coming+g.starting == 0 {
			return false
		}
		first = cmp.Or(first, g)
		return !g.isLike(first)
	})
}

func (m *model) worthOf(c *class) float64 {
	if c.worth > 0 {
		return c.worth
	}
	c.worth = math.Inf(1)
	for _, g := range m.groups {
		if g.blank != nil && g.Blocked == "" && c.fits(g.blank) {
			c.worth = min(c.worth, g.cost*c.shareOf(g))
		}
	}
	for _, g := range m.groups {
		if g.blank != nil && math.IsInf(c.worth, 1) && c.fits(g.blank) {
			c.worth = g.cost * c.shareOf(g)
		}
	}
	if math.IsInf(c.worth, 1) {
		c.worth = math.SmallestNonzeroFloat64
	}
	return c.worth
}

// shareOf is the greatest share that a pod takes of any of a new node's resources.
func (c *class) shareOf(g *group) (share float64) {
	for i, want := range c.Requests {
		if want > 0 {
			share = max(share, float64(want)/float64(max(want, g.blank.Free[i])))
		}
	}
	return share
}

// pick chooses among groups that suit the class equally, and could each give its next pod a node. The zone comes first, and then the cost.
func (so *scaleOut) pick(equals []groupScore, c *class) groupScore {
	equals = so.inBestZones(equals, c)
	if !so.sizes {
		return equals[0]
	}
	var kinds []groupScore
	for _, o := range equals {
		if o.fits && !slices.ContainsFunc(kinds, func(known groupScore) bool { return known.isLike(o.group) }) {
			kinds = append(kinds, o)
		}
	}
	if len(kinds) == 0 {
		return equals[0]
	}
	s := so.newSizing(kinds, c)
	best := s.cheapestStart()
	left := slices.Clone(s.counts)
	s.fill(best, left)
	for i, item := range s.items {
		item.unhoused -= s.counts[i] - left[i]
	}
	return kinds[best]
}

// inBestZones keeps, of each set of peers, the groups in one zone: where the pod's soft spread wants it, and else where the fewest nodes are.
func (so *scaleOut) inBestZones(equals []groupScore, c *class) []groupScore {
	best := map[string]groupScore{}
	for _, o := range equals {
		known, found := best[o.Peers]
		if o.Peers != "" && (!found || cmp.Or(c.SoftSkew(&o.blank.Node)-c.SoftSkew(&known.blank.Node), o.zones[o.Zone]-o.zones[known.Zone]) < 0) {
			best[o.Peers] = o
		}
	}
	return slices.DeleteFunc(equals, func(o groupScore) bool { return o.Peers != "" && o.Zone != best[o.Peers].Zone })
}

// sizing estimates, by requests alone, what new nodes of some kinds would take of the pods that have no room yet. It fills a
// node in the queue's order, which is what the packing does too.
type sizing struct {
	kinds []groupScore
	items []*class
	// These follow items. Most has a row for each kind, with the most pods that one node takes whatever its room.
	counts []int
	most   [][]int
	// nodeCost stands for the room that the scheduler will leave unusable on each further node, where pods are unlike.
	nodeCost float64
	// ample says that the pods would fill many nodes.
	ample bool
	free  pods.Amounts
}

func (so *scaleOut) newSizing(kinds []groupScore, c *class) *sizing {
	s := &sizing{kinds: kinds, most: make([][]int, len(kinds))}
	// Whatever was expected, the class's waiting pods have found no room.
	c.unhoused = c.waiting()
	dearest := slices.MaxFunc(kinds, func(a, b groupScore) int { return cmp.Compare(a.cost, b.cost) }).cost
	worth, count := 0.0, 0
	for _, item := range so.order[c.turn:min(len(so.order), c.turn+mostClasses)] {
		if s.ample && len(s.items) >= leastClasses {
			break
		}
		if item.unhoused <= 0 || !slices.ContainsFunc(kinds, func(o groupScore) bool { return item.fits(o.blank) }) {
			continue
		}
		s.items, s.counts = append(s.items, item), append(s.counts, item.unhoused)
		for k, o := range kinds {
			s.most[k] = append(s.most[k], item.mostOn(o.blank))
		}
		worth, count = worth+so.worthOf(item)*float64(item.unhoused), count+item.unhoused
		s.ample = worth > lookAhead*dearest
	}
	if len(s.items) > 1 {
		s.nodeCost = worth / float64(count) / 2
	}
	return s
}

func (c *class) mostOn(blank *node) int {
	if !c.fits(blank) {
		return 0
	}
	most := min(c.LikelyOnOneNode(c.unhoused), int(blank.Free[pods.PodCount]))
	if c.HasClaims() {
		most = c.DeviceRoom(&blank.Node, most).Pods
	}
	return most
}

// fill takes what one node of a kind holds off the counts, and returns what those pods are worth.
func (s *sizing) fill(kind int, counts []int) (worth float64) {
	s.free = append(s.free[:0], s.kinds[kind].blank.Free...)
	for i, item := range s.items {
		taken := int64(min(counts[i], s.most[kind][i]))
		for r, want := range item.Requests {
			if want > 0 && taken > 0 {
				taken = min(taken, max(0, s.free[r])/want)
			}
		}
		if taken > 0 {
			s.free.Add(item.Requests, -int(taken))
			counts[i] -= int(taken)
			worth += item.worth * float64(taken)
		}
	}
	return worth
}

// cheapestStart returns the kind of the next node.
func (s *sizing) cheapestStart() (best int) {
	if len(s.kinds) == 1 {
		return 0
	}
	if s.ample {
		best, _ = s.bestRate(s.counts)
		return best
	}
	least := math.Inf(1)
	for kind, o := range s.kinds {
		left := slices.Clone(s.counts)
		s.fill(kind, left)
		total := o.cost + s.costOfRest(left, mostSteps)
		if tie := math.Abs(total-least) <= 1e-9*total; !tie && total < least || tie && o.cost > s.kinds[best].cost {
			best, least = kind, total
		}
	}
	return best
}

// bestRate returns the kind that holds most for its cost, and the cost of the cheapest one that holds all the pods.
func (s *sizing) bestRate(counts []int) (best int, forAll float64) {
	rates, left, forAll := make([]float64, len(s.kinds)), make([]int, len(counts)), math.Inf(1)
	for kind, o := range s.kinds {
		copy(left, counts)
		if rates[kind] = s.fill(kind, left) / o.cost; isZero(left) {
			forAll = min(forAll, o.cost)
		}
	}
	highest := slices.Max(rates)
	best = slices.Index(rates, highest)
	for kind, o := range s.kinds {
		if rates[kind] >= highest*(1-rateTolerance) && o.cost > s.kinds[best].cost {
			best = kind
		}
	}
	return best, forAll
}

// costOfRest changes the counts.
func (s *sizing) costOfRest(counts []int, steps int) (cost float64) {
	if isZero(counts) {
		return 0
	}
	kind, forAll := s.bestRate(counts)
	rest := 0.0
	for i, item := range s.items {
		rest += item.worth * float64(counts[i])
	}
	taken := s.fill(kind, counts)
	switch each := s.kinds[kind].cost + s.nodeCost; {
	case taken == 0:
		return rest
	case steps == 0:
		return min(forAll+s.nodeCost, each*rest/taken)
	default:
		return min(forAll+s.nodeCost, each+s.costOfRest(counts, steps-1))
	}
}

func isZero(counts []int) bool {
	return !slices.ContainsFunc(counts, func(count int) bool { return count != 0 })
}

// rightSize returns a cheaper offering for each added node whose pods have turned out to need less, as they do under topology rules.
func (so *scaleOut) rightSize(moves []move) map[*node]*group {
	classes := map[*node][]*class{}
	for _, mv := range moves {
		if n := mv.node; n.stage == Added && len(n.group.offerings) > 1 && !slices.Contains(classes[n], mv.class) {
			classes[n] = append(classes[n], mv.class)
		}
	}
	cheaper := map[*node]*group{}
	for n, onNode := range classes {
		own := n.group
		taken := slices.Clone(own.blank.Free)
		taken.Add(n.Free, -1)
		for _, g := range own.offerings {
			unfit := func(c *class) bool {
				return c.HasClaims() || !c.fits(g.blank) || c.NodeAffinityScore(g.blank.Object) < c.NodeAffinityScore(own.blank.Object)
			}
			if g.Zone == own.Zone && g.room() > 0 && g.Doubt <= own.Doubt && g.cost < cmp.Or(cheaper[n], own).cost && g.Size.Within(own.Size) &&
				g.blank.Free.Covers(taken) && !slices.ContainsFunc(onNode, unfit) {
				cheaper[n] = g
			}
		}
	}
	return cheaper
}
