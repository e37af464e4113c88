package group

import (
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Vacancy is a place in a mixed group that awaits a node like the one that has left it, or like the one that the autoscaler chose.
type Vacancy struct {
	Offering Offering
	// Node is the one that has left it, if any.
	Node  string
	Tie   v1.NodeRequested_Tie
	Count int
}

// SuccessorOf returns the node that was requested to take the place of one that has yet to be retired, or nil.
func (g *Group) SuccessorOf(n *Node) *Node {
	if n.Successor == "" || !n.Active() || !g.Stale(n) {
		return nil
	}
	if s := g.Node(n.Successor); s != nil && s.Active() && !s.Lost() && !s.Unneeded && !g.Stale(s) {
		return s
	}
	return nil
}

// PredecessorOf returns the node that s was requested for, or nil once that one is retired.
func (g *Group) PredecessorOf(s *Node) *Node {
	if found := g.Select(func(n *Node) bool { return n.Successor == s.Name && n.Active() }); len(found) > 0 {
		return found[0]
	}
	return nil
}

// HoldsPlace reports whether the node fills one of the target's places. Of a node and its successor, the successor does.
func (g *Group) HoldsPlace(n *Node) bool {
	return n.Active() && !n.Unneeded && !n.RemovalRequested && g.SuccessorOf(n) == nil
}

// OpenPlaces counts the places that no node holds.
func (g *Group) OpenPlaces() int { return max(0, g.Wanted()-g.Count(g.HoldsPlace)) }

// ZoneCounts counts the places that are held in each zone.
func (g *Group) ZoneCounts() map[string]int {
	counts := map[string]int{}
	for o, count := range g.CountByOffering(g.HoldsPlace) {
		counts[o.Zone] += count
	}
	return counts
}

func (d *Draft) nodeRequested(name string, e *v1.NodeRequested) {
	n := &Node{
		Name: name, Revision: e.GetRevision(), Offering: OfferingOrFirst(d.Revision(e.GetRevision()).Revision, e.GetOffering()), Tie: e.GetTie(),
		Metadata: d.Metadata, RequestedAt: d.now, Hooks: Hooks{BeforeReady: d.NextHook(&Node{}, v1.Hook_BEFORE_READY) != nil},
		StandsIn: e.GetReason() == v1.NodeRequested_SURGE || d.Any(d.Stale), ForSwap: e.GetReason() == v1.NodeRequested_SWAP && d.Swap != nil,
	}
	switch old := d.Node(e.GetReplaces()); {
	case n.ForSwap:
		d.editSwap(func(s *Swap) { s.Requested++ })
	case old != nil && old.Active():
		d.edit(old, func(old *Node) { old.Successor = name })
	default:
		d.fillVacancy(func(v Vacancy) bool { return v.Node == e.GetReplaces() && (v.Node != "" || v.Offering == n.Offering) })
	}
	d.put(n)
	d.Reconciling = true
}

func (d *Draft) fillVacancy(match func(Vacancy) bool) {
	if i := slices.IndexFunc(d.Vacancies, match); i >= 0 {
		d.shrinkVacancy(i, 1)
	}
}

func (d *Draft) shrinkVacancy(i, by int) {
	d.Vacancies = slices.Clone(d.Vacancies)
	d.Vacancies[i].Count -= by
	d.Vacancies = without(d.Vacancies, func(v Vacancy) bool { return v.Count <= 0 })
}

// vacate is for a node that is about to be retired.
func (d *Draft) vacate(n *Node, reason v1.NodeRetired_Reason) {
	if reason == v1.NodeRetired_SCALE_IN || !d.Mixed() || d.Deleting() || !d.HoldsPlace(n) || d.PredecessorOf(n) != nil {
		return
	}
	tie := n.Tie
	// A zone that warns of a preemption works, so the pods can follow their volumes there.
	if n.Findings.ZonalVolumes && (!n.Lost() || reason == v1.NodeRetired_PREEMPTION) {
		tie = v1.NodeRequested_ZONE
	}
	d.Vacancies = append(slices.Clip(d.Vacancies), Vacancy{Offering: n.Offering, Node: n.Name, Tie: tie, Count: 1})
}

func (d *Draft) addOrderedVacancies(offerings []*v1.OfferingCount) {
	for _, o := range offerings {
		d.Vacancies = append(slices.Clip(d.Vacancies), Vacancy{Offering: OfferingOf(o.GetOffering()), Tie: v1.NodeRequested_OFFERING, Count: int(o.GetCount())})
	}
}

// trimVacancies drops those that the target has no place for: first the ones that are hard to fill, and then the newest.
func (d *Draft) trimVacancies() {
	if len(d.Vacancies) == 0 {
		return
	}
	excess := 0
	for _, v := range d.Vacancies {
		excess += v.Count
	}
	if d.Mixed() {
		excess -= d.OpenPlaces()
	}
	for excess > 0 {
		i := slices.IndexFunc(d.Vacancies, func(v Vacancy) bool { return d.PassesOver(v.Offering, &Deadlines{Now: d.now}) != nil })
		if i < 0 {
			i = len(d.Vacancies) - 1
		}
		by := min(excess, d.Vacancies[i].Count)
		d.shrinkVacancy(i, by)
		excess -= by
	}
}
