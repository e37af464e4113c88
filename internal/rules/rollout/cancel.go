package rollout

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// cancelDrains takes back the retirements that are no longer needed, up to NodeDrained and no later.
func (p *planner) cancelDrains() {
	for _, n := range p.Select(func(n *group.Node) bool {
		return n.Restarting() && n.DrainCancelable() && !n.MaintenancePending() && !n.Lost()
	}) {
		p.emit(n.Name, &v1.NodeReinstated{Reason: "its maintenance was cancelled"})
	}
	// Such a node stays for its local volumes, and gets a stand-in only once nothing drains it.
	for _, n := range p.Select(func(n *group.Node) bool {
		return n.Restarting() && n.DrainCancelable() && n.PreemptionAnnounced() && p.Keeps(n)
	}) {
		p.emit(n.Name, &v1.NodeReinstated{Reason: "its machine is about to be preempted"})
	}
	if p.Halt != nil && !p.RollingBack() {
		for _, n := range p.Select(func(n *group.Node) bool { return p.drainTimedOutUnderHalt(n) || p.drainsForRollout(n) }) {
			p.emit(n.Name, &v1.NodeReinstated{Reason: "the rollout is halted"})
		}
	}

	usable := slices.Collect(p.inRetirementOrder(func(n *group.Node) bool {
		return n.Retired() && n.DrainCancelable() && n.EverAvailable && n.Ready && n.Healthy() && !n.Lost() && !n.ReplacementRequested &&
			n.Retirement != v1.NodeRetired_WITHDRAWN
	}))
	if len(usable) == 0 {
		return
	}
	b, kept, live := p.budget(), p.Count(p.kept), p.Count((*group.Node).Active)
	returning := p.Count(func(n *group.Node) bool { return n.Active() && n.EverAvailable && n.Uncordoning })
	for _, n := range slices.Backward(usable) {
		scaledIn, reason := n.Retirement == v1.NodeRetired_SCALE_IN, "the group needs it again"
		switch {
		case !p.due(n) && kept+p.orderedUnlike(n) < min(b.target, p.Wanted()) && (!p.Stale(n) || scaledIn && live < b.target):
			// Beyond the target, the scale-in would take a stale one again.
			kept++
		case p.due(n) && scaledIn && live < b.inService-b.maxUnavailable:
			// It has to go later, but until then the group would be short.
		case n.Replaced() && b.closedTo(n) > 0 && b.standInsFor(n)+returning < b.inService-b.maxUnavailable:
			reason = "the node that was to stand in for it takes no pods"
		default:
			continue
		}
		live, returning = live+1, returning+1
		p.emit(n.Name, &v1.NodeReinstated{Reason: reason})
	}
}

// orderedUnlike counts the places that the node can't fill, because pods need another offering there or a swap does.
func (p *planner) orderedUnlike(n *group.Node) int {
	count := len(p.Swap.Unrequested())
	for _, v := range p.Vacancies {
		if v.Tie == v1.NodeRequested_OFFERING && v.Offering != n.Offering {
			count += v.Count
		}
	}
	return count
}

// keepProtected calls off the drains of nodes on which the drainer has since found something that must stay.
func (p *planner) keepProtected() {
	for _, n := range p.Select(func(n *group.Node) bool { return p.DrainForbidden(n) && n.DrainCancelable() }) {
		reason := "it is annotated " + group.AnnotationDoNotDisrupt
		if !p.KeepsForAnnotation(n) {
			reason = "it has the " + group.DescribeVolumes(n.Findings.LocalVolume, n.Findings.LocalVolumeCount)
		}
		switch {
		case n.Unneeded && n.Retirement == v1.NodeRetired_SCALE_IN:
			p.emit(n.Name, &v1.RemovalCalledOff{Reason: reason})
		case n.Retired() || n.Restarting():
			p.emit(n.Name, &v1.NodeReinstated{Reason: reason})
		}
		if n.Spare {
			p.emit(n.Name, &v1.NodeOpened{})
		}
	}
}

// drainsForRollout reports whether a working node is being emptied only because it is outdated or old.
func (p *planner) drainsForRollout(n *group.Node) bool {
	return n.DrainCancelable() && (n.Retirement == v1.NodeRetired_OUTDATED && p.Outdated(n) || n.Retirement == v1.NodeRetired_EXPIRED) &&
		n.EverAvailable && !n.Lost() && !n.ReplacementRequested && !n.Drain.DeletesPods
}
