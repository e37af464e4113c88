package rollout

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// endSwap ends a swap that is done, and gives up one that can't or mustn't go on.
func (p *planner) endSwap() {
	if p.Swap == nil {
		return
	}
	p.callOffSwap()
	s, failure := p.Swap, p.whySwapNodesFail()
	if s.Unconfirmed() {
		failure = cmp.Or(failure, p.whySwapYields())
	} else if p.Any(func(n *group.Node) bool { return n.Unneeded && !n.Drain.Done && s.Takes(n.Name) }) {
		return
	}
	failure = cmp.Or(s.CalledOff, failure)
	if failure != "" || !s.Unconfirmed() && (!s.GetDeletesFirst() || p.SwapHasItsNodes()) {
		p.emit("", &v1.SwapEnded{Failure: failure})
	}
}

// callOffSwap keeps the old nodes under a halt, and under a pause those whose drains have yet to start.
func (p *planner) callOffSwap() {
	for _, name := range p.Swap.GetNodes() {
		n := p.Node(name)
		if n != nil && n.Unneeded && (n.Active() && (p.Paused || p.Halt != nil) || p.Halt != nil && n.RemovalOptional() && n.DrainCancelable() && !n.Drain.DeletesPods) {
			p.emit(name, &v1.RemovalCalledOff{Reason: "the rollout is paused or halted"})
		}
	}
}

func (p *planner) whySwapNodesFail() string {
	for _, n := range p.Select(func(n *group.Node) bool { return n.ForSwap }) {
		switch {
		case p.Refused(n):
			return "the provider has refused " + n.Offering.String()
		case n.Lost():
			return n.Name + " is lost: " + n.DescribeLoss()
		case !n.Active() || p.Stale(n):
			return n.Name + " is to go"
		}
	}
	if slices.ContainsFunc(p.Swap.Unrequested(), func(o *v1.Offering) bool { return !group.Offers(p.RevisionForNewNodes().Revision, group.OfferingOf(o)) }) {
		return "the group makes other machines now"
	}
	return ""
}

// whySwapYields says what has come between an unconfirmed swap and its end, or returns "".
func (p *planner) whySwapYields() string {
	for _, name := range p.Swap.GetNodes() {
		if n := p.Node(name); n == nil || !n.Available() || n.Unneeded || p.Keeps(n) {
			return name + " is no longer in service, or has to stay"
		}
	}
	switch {
	case p.Reached(p.SwapDeadline()):
		return "it has taken too long"
	case !p.windowOpen && len(p.Swap.GetNodes()) > 0 && p.Swap.GetReason() != v1.SwapStarted_ROOM && len(p.Swap.GetOfferings())+len(p.Swap.GetOtherGroups()) > 0:
		return "the maintenance window has closed"
	case p.TargetOnConfirmation() < p.MinNodeCount() || p.TargetOnConfirmation() > p.MaxNodeCount():
		return "the group would end outside its minimum and maximum"
	default:
		return p.whyNoSwap()
	}
}

// whyNoSwap says what keeps the group from starting or confirming a swap, or returns "".
func (p *planner) whyNoSwap() string {
	switch {
	case !p.MaySwap():
		return "the autoscaler may remove none of the group's nodes"
	case p.Frozen:
		return "the cluster is frozen"
	case p.Paused || p.Halt != nil:
		return "the rollout is paused or halted"
	case p.Any(func(n *group.Node) bool { return n.Active() && (p.due(n) || p.Outdated(n) || p.awaitsRestart(n)) }) || p.Watch.Waiting():
		return "a rollout or a maintenance goes first"
	default:
		return ""
	}
}

// requestForSwap returns how many nodes it has asked for.
func (p *planner) requestForSwap(room int) int {
	offerings := p.Swap.Unrequested()
	offerings = offerings[:max(0, min(len(offerings), room, p.Wanted()-p.Count((*group.Node).Active)))]
	for _, o := range offerings {
		p.emitRequest(&v1.NodeRequested{Reason: v1.NodeRequested_SWAP, Offering: group.LoggedOffering(p.RevisionForNewNodes().Revision, group.OfferingOf(o))})
	}
	return len(offerings)
}
