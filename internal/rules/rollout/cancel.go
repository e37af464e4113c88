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
	if p.Halt != nil && !p.RollingBack() {
		for _, n := range p.Select(func(n *group.Node) bool { return p.drainTimedOutUnderHalt(n) || p.drainsForRollout(n) }) {
			p.emit(n.Name, &v1.NodeReinstated{Reason: "the rollout is halted"})
		}
	}

	usable := slices.Collect(p.inRetirementOrder(func(n *group.Node) bool {
		return n.Retired() && n.DrainCancelable() && n.EverAvailable && n.Ready && n.Healthy() && !n.Lost() && !n.ReplacementRequested
	}))
	if len(usable) == 0 {
		return
	}
	b, kept, live := p.budget(), p.Count(p.kept), p.Count((*group.Node).Active)
	for _, n := range slices.Backward(usable) {
		scaledIn := n.Retirement == v1.NodeRetired_SCALE_IN
		switch {
		case !p.due(n) && kept < b.target && (scaledIn || !p.stale(n)):
			kept++
		case p.due(n) && scaledIn && live < b.inService-b.maxUnavailable:
			// It has to go later, but until then the group would be short.
		default:
			continue
		}
		live++
		p.emit(n.Name, &v1.NodeReinstated{Reason: "the group needs it again"})
	}
}

// drainsForRollout reports whether a working node is being emptied only because it is outdated.
func (p *planner) drainsForRollout(n *group.Node) bool {
	return n.DrainCancelable() && n.Retirement == v1.NodeRetired_OUTDATED && p.Outdated(n) &&
		n.EverAvailable && !n.Lost() && !n.ReplacementRequested && !n.Drain.DeletesPods
}
