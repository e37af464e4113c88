package rollout

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// retireBroken retires the nodes that serve nobody and never will, whatever holds the rollout.
func (p *planner) retireBroken() {
	building := p.RevisionForNewNodes().Revision
	useless := func(n *group.Node) bool {
		return n.Active() && !p.Braked(n) && (n.Lost() && !p.repairsByRestart(n) || p.superseded(n, building))
	}
	b := p.budget()
	for _, n := range p.Select(useless) {
		reason := v1.NodeRetired_WITHDRAWN
		if n.MachineLost() {
			reason = v1.NodeRetired_MACHINE_LOST
		} else if n.PreemptionAnnounced() {
			reason = v1.NodeRetired_PREEMPTION
		} else if n.Health.Repair != nil {
			reason = v1.NodeRetired_REPAIR
		} else if n.Lost() {
			reason = v1.NodeRetired_FAILED_TO_START
		}
		p.retire(b, n, reason)
	}
}

// superseded reports whether a request that still has no machine asks for one that the group no longer builds.
func (p *planner) superseded(n *group.Node, building *v1.Revision) bool {
	if !n.Pending() {
		return false
	}
	refused := n.CreateFailures > 0
	return !p.Makes(building, n) && (refused || p.RevisionFailed()) || refused && n.Metadata != p.Metadata
}

// replace retires the nodes that are due, as far as max_unavailable allows.
func (p *planner) replace() {
	b := p.budget()
	room := p.workloadsLeaveRoom(b)
	mayGo := func(n *group.Node) bool {
		return n.Active() && !p.Keeps(n) &&
			(p.replacementRequested(n) && p.replacementIsReady(b, n) || p.dueWithinBudget(n) && (room || !p.waitsForWorkloads(n)) && b.canReplace(n) && !p.strandsVolumes(n))
	}
	for n := range p.inRetirementOrder(mayGo) {
		if !mayGo(n) {
			if !p.Any(mayGo) {
				return
			}
			continue
		}
		reason := v1.NodeRetired_OUTDATED
		if n.ReplacementRequested {
			reason = reasonForNamed(n)
		} else if p.replacedForMaintenance(n) && p.maintenanceMayStart(n) {
			reason = v1.NodeRetired_MAINTENANCE
		} else if !p.Outdated(n) || p.RolloutSuspended() {
			reason = v1.NodeRetired_EXPIRED
		}
		if p.retire(b, n, reason) {
			room = p.workloadsLeaveRoom(b)
		}
	}
}

// strandsVolumes reports whether the node has zonal volumes, and no successor is likely to start beside them.
func (p *planner) strandsVolumes(n *group.Node) bool {
	if s := p.SuccessorOf(n); !n.Findings.ZonalVolumes || !n.Available() || s != nil && s.Available() || p.urgent(n) {
		return false
	}
	return p.ZoneTrouble(n.Offering.Zone, &p.Deadlines) != ""
}

func reasonForNamed(n *group.Node) v1.NodeRetired_Reason {
	if n.RemovalRequested {
		return v1.NodeRetired_SCALE_IN
	}
	return v1.NodeRetired_REPLACED
}

// replacementIsReady reports whether a node that a user asked to replace can go. Its successor comes first, if the strategy
// and the provider allow a surge.
func (p *planner) replacementIsReady(b *budget, n *group.Node) bool {
	switch {
	case !n.Available():
		return true
	case n.RemovalRequested:
		return b.canRetire(n)
	case b.maxSurge == 0 || len(p.Backoffs) > 0:
		return b.canReplace(n)
	default:
		return b.standInsFor(n) >= b.inService
	}
}

// replaceRequestedIfDown retires the unavailable nodes that a user asked to replace. They don't wait for a scale-in, which
// the brake may be holding.
func (p *planner) replaceRequestedIfDown() {
	for _, n := range p.Select(func(n *group.Node) bool { return n.Active() && p.replacementRequested(n) && !n.Available() }) {
		p.retire(p.budget(), n, reasonForNamed(n))
	}
}

// replaceRequestedIfStuck lets a user's request override the budget, once waiting can no longer help.
func (p *planner) replaceRequestedIfStuck() {
	if p.backingOff || p.Any(p.inProgress) {
		return
	}
	b := p.budget()
	// A cordoned successor is no reason to give up: lifting the cordon does help.
	for first := range p.inRetirementOrder(func(n *group.Node) bool {
		return p.replacementRequested(n) && !p.Keeps(n) && (n.RemovalRequested || b.closedTo(n) == 0)
	}) {
		p.retire(b, first, reasonForNamed(first))
		return
	}
}
