package rollout

import (
	"slices"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// request asks for a node for each place that no kept node fills, as far as max_surge allows.
func (p *planner) request() {
	b := p.budget()
	room := b.target + b.maxSurge - p.surgeHeldByWorkloads(b) - p.Count(b.countsAsSurge)
	if room -= p.requestForSwap(room); p.Mixed() {
		p.requestMixed(room)
		return
	}
	missing := p.Wanted() - p.Count(p.kept)
	if missing <= 0 || room <= 0 || p.awaitsInspectionForAge() || p.pausesRequests() {
		return
	}
	for range min(missing, room) {
		p.emitRequest(&v1.NodeRequested{})
	}
}

func (p *planner) pausesRequests() bool {
	p.backingOff = p.Before(p.RequestBackoffUntil())
	return p.backingOff
}

// pausesInvalid spaces the requests of a place that is tied to an invalid offering. Those don't count against the revision.
func (p *planner) pausesInvalid(o group.Offering) bool {
	s := p.ShortageOf(o)
	p.backingOff = s != nil && s.Kind == group.Invalid && p.Before(s.At.Add(time.Minute))
	return p.backingOff
}

func (p *planner) emitRequest(e *v1.NodeRequested) {
	if e.Revision = p.RevisionForNewNodes().Number; e.GetReason() != v1.NodeRequested_SWAP {
		if e.Reason = v1.NodeRequested_BELOW_TARGET; p.Count((*group.Node).Active) >= p.Wanted() {
			e.Reason = v1.NodeRequested_SURGE
		}
	}
	p.emit(p.NewNodeName(p.Now), e)
}

// requestMixed fills the vacancies, then the other open places, and then asks for successors.
func (p *planner) requestMixed(room int) {
	open := p.OpenPlaces() - len(p.Swap.Unrequested())
	successors := min(p.Count(p.needsSuccessor), p.Wanted()-p.Count(func(n *group.Node) bool { return p.HoldsPlace(n) && !p.due(n) })-p.OpenPlaces())
	if room <= 0 || open <= 0 && successors <= 0 {
		return
	}
	c := p.chooser()
	ask := func(at place) {
		if found := c.choose(at); room > 0 && (found.trouble == "" || !p.pausesRequests() && !p.pausesInvalid(found.Offering)) {
			room--
			c.take(at, found.Offering)
			p.emitRequest(&v1.NodeRequested{Offering: found.Proto(), Replaces: at.node, Tie: c.tieOf(at), Choice: found.why})
		}
	}
	for _, v := range p.Vacancies {
		for range max(0, min(v.Count, open, room)) {
			open--
			ask(vacant(v))
		}
	}
	for range max(0, min(open, room)) {
		ask(place{})
	}
	if successors > 0 && room > 0 && !slices.ContainsFunc(p.Select(p.needsSuccessor), p.awaitsInspection) {
		for _, n := range c.nextToReplace(min(successors, room)) {
			ask(p.placeOf(n))
		}
	}
}

func (p *planner) needsSuccessor(n *group.Node) bool { return p.HoldsPlace(n) && p.due(n) }

// nextToReplace returns the nodes that get successors first. Those that can't go yet, or whose successors would fail, come last.
func (c *chooser) nextToReplace(count int) []*group.Node {
	var first, last []*group.Node
	for n := range c.inRetirementOrder(c.needsSuccessor) {
		if c.canBeReplaced(n) {
			first = append(first, n)
		} else {
			last = append(last, n)
		}
		if len(first) == count {
			break
		}
	}
	if len(first) > 0 {
		// The others would only hold the surge.
		return first
	}
	return last[:min(len(last), count)]
}

func (c *chooser) canBeReplaced(n *group.Node) bool {
	return (!c.Keeps(n) || c.KeepsBroken(n)) && !c.Braked(n) && c.choose(c.placeOf(n)).trouble == ""
}

// withdrawIdleSuccessors frees the surge that a successor holds in vain, if another node needs it.
func (p *planner) withdrawIdleSuccessors() {
	idle := p.Select(func(old *group.Node) bool {
		s := p.SuccessorOf(old)
		return s != nil && !p.KeepsBroken(old) && (!p.due(old) || p.Keeps(old) || p.Braked(old) || p.Refused(s) || leavesVolumes(&p.Group, old, s))
	})
	b := p.budget()
	if len(idle) == 0 || !p.Mixed() || p.Count(b.countsAsSurge) < b.target+b.maxSurge || p.Any(func(n *group.Node) bool { return n.Retired() && b.countsAsSurge(n) }) {
		return
	}
	old, s := idle[0], p.SuccessorOf(idle[0])
	if p.due(old) && leavesVolumes(&p.Group, old, s) || slices.ContainsFunc(p.Select(p.needsSuccessor), p.chooser().canBeReplaced) {
		p.retire(b, s, v1.NodeRetired_WITHDRAWN)
	}
}

// leavesVolumes reports whether a successor is in another zone than the volumes of the old node, and needn't be.
func leavesVolumes(g *group.Group, old, successor *group.Node) bool {
	return old.Findings.ZonalVolumes && successor.Offering.Zone != old.Offering.Zone &&
		slices.Contains(group.ZonesOf(g.RevisionForNewNodes().Revision), old.Offering.Zone)
}
