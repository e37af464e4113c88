package rollout

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// followSchedules raises the minimum only as far as the limits have room beside the group's nodes.
func (p *planner) followSchedules() {
	minimum := p.ScheduledMinimum(&p.Deadlines)
	if minimum > 0 && p.Mixed() {
		places, size, smallest := p.Count(p.HoldsPlace), p.SizeOfNodes(p.HoldsPlace), p.smallestSize()
		for minimum > places && !size.Plus(smallest, minimum-places).Within(group.LimitsOf(p.Spec)) {
			minimum--
		}
	}
	if minimum != p.Scaling.ScheduledMinimum && !p.Deleting() {
		p.emit("", &v1.MinimumChanged{MinNodeCount: int64(minimum)})
	}
}

func (p *planner) smallestSize() group.Size {
	return group.SizeOfPreset(group.SmallestPreset(p.RevisionForNewNodes().Revision))
}

// fitLimits lowers the target until its places are within autoscaling.limits. The nodes that go first are taken for the surge,
// so a rollout to larger nodes gives up the old ones as the new ones become available.
func (p *planner) fitLimits() {
	if p.Spec.GetAutoscaling().GetLimits() == nil || !p.Autoscaled() || p.Swap != nil || p.Surplus > 0 {
		return
	}
	stays := func(n *group.Node) bool { return n.Active() && !n.Unneeded && !n.RemovalRequested }
	limits, smallest, target := group.LimitsOf(p.Spec), p.smallestSize(), p.Target()
	places := max(target, p.Count(stays))
	open := places - p.Count(stays)
	size := p.SizeOfNodes(stays).Plus(smallest, open)
	if size.Within(limits) {
		return
	}
	var excess string
	giveUp := func(one group.Size) bool {
		if places <= target && (size.Within(limits) || places <= p.MinNodeCount()) {
			return false
		}
		excess, size, places = size.Excess(limits), size.Plus(one, -1), places-1
		return true
	}
	for ; open > 0 && giveUp(smallest); open-- {
	}
	for n := range p.inShrinkingOrder(stays) {
		if !giveUp(p.SizeOfOffering(n.Offering)) {
			break
		}
	}
	if places < target {
		p.emit("", &v1.TargetChanged{From: int64(target), To: int64(places), Reason: v1.TargetChanged_OVER_LIMITS, Detail: "limits." + excess})
	}
}
