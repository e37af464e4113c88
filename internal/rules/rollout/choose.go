package rollout

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// place is what a new node of a mixed group is for.
type place struct {
	// like is the offering of the node that it replaces, or that the autoscaler chose. It is zero for a new place.
	like group.Offering
	tie  v1.NodeRequested_Tie
	// node is the one that it replaces, if any. If that one still holds the place, the new node is a surge.
	node string
	// serving is the node that it replaces, if that still works.
	serving *group.Node
}

// choice is an offering for a place. Trouble says why it will probably fail, which means that every other would too.
type choice struct {
	group.Offering
	trouble string
	// why says why it is not the obvious one.
	why string
}

// chooser picks offerings. It is valid until the planner's next event that it isn't told of.
type chooser struct {
	*planner
	revision *v1.Revision
	zones    map[string]int
	// used is what the places take of the limits, with the open ones at the smallest size.
	used, smallest group.Size
	zoneTroubles   map[string]string
}

func (p *planner) chooser() *chooser {
	c := &chooser{planner: p, revision: p.RevisionForNewNodes().Revision, zones: p.ZoneCounts(), smallest: p.smallestSize(), zoneTroubles: map[string]string{}}
	c.used = p.SizeOfNodes(p.HoldsPlace).Plus(c.smallest, p.OpenPlaces())
	for _, zone := range group.ZonesOf(c.revision) {
		c.zoneTroubles[zone] = p.ZoneTrouble(zone, &p.Deadlines)
	}
	return c
}

// The levels of an offering's trouble.
const (
	noTrouble = iota
	inTroubledZone
	passedOver
	neverWorks
)

func (c *chooser) troubleOf(o group.Offering) (level int, cause string) {
	switch s := c.PassesOver(o, &c.Deadlines); {
	case s != nil && s.Kind == group.Invalid:
		return neverWorks, s.Cause()
	case s != nil:
		return passedOver, s.Cause()
	case c.zoneTroubles[o.Zone] != "":
		return inTroubledZone, c.zoneTroubles[o.Zone]
	default:
		return noTrouble, ""
	}
}

// tieOf drops a tie that can't be kept. Nobody gives back a place that the minimum asks for, so any offering has to do there.
func (c *chooser) tieOf(at place) v1.NodeRequested_Tie {
	exact := group.Offers(c.revision, at.like) && c.Autoscaled() && c.Target() > c.MinNodeCount() &&
		c.Spec.GetAutoscaling().GetMode() != v1.NodeGroupAutoscalingSpec_OFF
	if at.tie == v1.NodeRequested_OFFERING && !exact || !slices.Contains(group.ZonesOf(c.revision), at.like.Zone) {
		return v1.NodeRequested_TIE_UNSPECIFIED
	}
	return at.tie
}

// choose keeps a node's zone where it can, and otherwise takes the zone with the fewest nodes. Within the zone it takes the best type.
func (c *chooser) choose(at place) choice {
	offerings, tie := group.Offerings(c.revision), c.tieOf(at)
	offerings = slices.DeleteFunc(offerings, func(o group.Offering) bool {
		return tie == v1.NodeRequested_OFFERING && o != at.like || tie == v1.NodeRequested_ZONE && o.Zone != at.like.Zone
	})
	room := group.LimitsOf(c.Spec).Plus(c.used, -1).Plus(c.givenUp(at), 1)
	fits := func(o group.Offering) bool { return c.SizeOfOffering(o).Within(room) }
	if n := at.serving; n != nil && c.Autoscaled() && !n.Findings.Empty && fits(n.Offering) && slices.ContainsFunc(offerings, n.Offering.SameType) {
		// Its pods are better off where they are than with a node that is too small for them.
		offerings = slices.DeleteFunc(offerings, func(o group.Offering) bool { return !c.SizeOfOffering(n.Offering).Within(c.SizeOfOffering(o)) })
	}
	if !slices.ContainsFunc(offerings, fits) {
		fits = func(o group.Offering) bool { return c.SizeOfOffering(o).Within(c.smallest) }
	}
	level := func(o group.Offering) int { level, _ := c.troubleOf(o); return level }
	ideal := func(a, b group.Offering) int {
		return cmp.Or(firstIf(a.Zone == at.like.Zone, b.Zone == at.like.Zone), c.zones[a.Zone]-c.zones[b.Zone], c.compareTypes(at.like, a, b))
	}
	best := slices.MinFunc(offerings, func(a, b group.Offering) int {
		// A node that would only be scaled in again is no better than none.
		if order := cmp.Or(firstIf(fits(a), fits(b)), level(a)-level(b)); order != 0 || level(a) < passedOver {
			return cmp.Or(order, ideal(a, b))
		}
		return cmp.Or(firstIf(a == at.like, b == at.like), ideal(a, b))
	})
	found := choice{Offering: best}
	_, found.trouble = c.troubleOf(best)
	if first := slices.MinFunc(offerings, ideal); first != best {
		_, cause := c.troubleOf(first)
		found.why = "not " + first.String() + ", because " + cmp.Or(cause, "autoscaling.limits leave no room for it")
	}
	return found
}

// compareTypes goes by the spec's order. But an autoscaled group's node has its size for its pods, so its substitute is the
// smallest that is as large, or else the largest.
func (c *chooser) compareTypes(like, a, b group.Offering) int {
	inOrder := group.TypeIndex(c.revision, a) - group.TypeIndex(c.revision, b)
	if like == (group.Offering{}) || c.Spec.GetAutoscaling() == nil {
		return inOrder
	}
	needed, sizeA, sizeB := c.SizeOfOffering(like), c.SizeOfOffering(a), c.SizeOfOffering(b)
	bySize := cmp.Compare(sizeA.Weight(), sizeB.Weight())
	if !needed.Within(sizeA) {
		bySize = -bySize
	}
	return cmp.Or(firstIf(a.SameType(like), b.SameType(like)), firstIf(needed.Within(sizeA), needed.Within(sizeB)), bySize,
		firstIf(a.Platform == like.Platform, b.Platform == like.Platform), firstIf(a.Preemptible == like.Preemptible, b.Preemptible == like.Preemptible), inOrder)
}

// givenUp is the size that the place counts with until it has its new node.
func (c *chooser) givenUp(at place) group.Size {
	if n := c.Node(at.node); n != nil && c.HoldsPlace(n) {
		return c.SizeOfOffering(n.Offering)
	}
	return c.smallest
}

// take is called before the node is requested.
func (c *chooser) take(at place, o group.Offering) {
	if n := c.Node(at.node); n != nil && c.HoldsPlace(n) {
		c.zones[n.Offering.Zone]--
	}
	c.used = c.used.Plus(c.givenUp(at), -1).Plus(c.SizeOfOffering(o), 1)
	c.zones[o.Zone]++
}

func vacant(v group.Vacancy) place { return place{like: v.Offering, tie: v.Tie, node: v.Node} }

func (p *planner) placeOf(n *group.Node) place {
	at := place{like: n.Offering, tie: n.Tie, node: n.Name}
	old := n
	if !n.EverAvailable {
		old = p.PredecessorOf(n)
	}
	if old != nil && old.EverAvailable && !old.Lost() {
		at.serving = old
	}
	if n.Findings.ZonalVolumes {
		at.tie = v1.NodeRequested_ZONE
	}
	return at
}

// hasFallback reports whether the provider has refused a node's machine, and another offering would do.
func (c *chooser) hasFallback(n *group.Node) bool {
	if !c.Refused(n) || n.ForSwap {
		return false
	}
	best := c.choose(c.placeOf(n))
	own, _ := c.troubleOf(n.Offering)
	other, _ := c.troubleOf(best.Offering)
	return best.Offering != n.Offering && other < max(own, passedOver)
}

// fallBack withdraws the requests that have a fallback. Their places are then filled anew.
func (p *planner) fallBack() {
	refused := p.Select(p.Refused)
	if len(refused) == 0 || !p.Mixed() {
		return
	}
	for _, n := range slices.DeleteFunc(refused, not(p.chooser().hasFallback)) {
		p.retire(p.budget(), n, v1.NodeRetired_WITHDRAWN)
	}
}

func not(match func(*group.Node) bool) func(*group.Node) bool {
	return func(n *group.Node) bool { return !match(n) }
}
