package rollout

import (
	"math"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// nodeCounts counts the active nodes against the target. A stale node is to be replaced, and a fresh one is not. Nodes that
// are leaving anyway are left out.
type nodeCounts struct {
	target, surplus int
	fresh, stale    int
	// inMaintenance counts the stale nodes that are replaced for maintenance or age. Any other node can take over from one of
	// these, even an outdated one while the rollout is suspended.
	inMaintenance int
}

func (p *planner) countNodes() *nodeCounts {
	staying := func(match func(*group.Node) bool) int {
		return p.Count(func(n *group.Node) bool { return !p.leaves(n) && match(n) })
	}
	fresh := func(n *group.Node) bool { return !p.Stale(n) }
	return &nodeCounts{target: max(p.Target(), p.Wanted()), surplus: p.Surplus, fresh: staying(fresh), stale: staying(p.Stale), inMaintenance: staying(p.replacedByAny)}
}

func (p *planner) uncount(c *nodeCounts, n *group.Node) {
	if p.Stale(n) {
		c.stale--
	} else {
		c.fresh--
	}
	if p.replacedByAny(n) {
		c.inMaintenance--
	}
}

func (p *planner) replacedByAny(n *group.Node) bool {
	return p.replacedForMaintenance(n) || n.Expired && p.Stale(n) && !p.Outdated(n)
}

func (p *planner) leaves(n *group.Node) bool {
	return !n.Active() || p.replacementRequested(n) || n.Unneeded || p.KeepsBroken(n)
}

// overTarget reports whether the group has too many nodes. A fresh node beside a stale one is a rollout's surge, and doesn't
// count unless the target has been lowered since.
func (c *nodeCounts) overTarget() bool {
	live := c.fresh + c.stale
	return live > c.target+max(min(c.fresh, c.stale), min(live-c.inMaintenance, c.inMaintenance)) || c.surplus > 0 && live > c.target
}

// scaleIn retires the nodes that the target leaves no place for, and reports whether some have yet to go.
func (p *planner) scaleIn() (stillOver bool) {
	c := p.countNodes()
	if !c.overTarget() {
		return false
	}
	b, drainSlots := p.budget(), p.drainSlots()
	retireWhere := func(spare func(*group.Node) bool) {
		for n := range p.inShrinkingOrder(func(n *group.Node) bool { return !p.leaves(n) && spare(n) }) {
			if !c.overTarget() || !spare(n) || takesDrainSlot(n) && drainSlots <= 0 || !p.retire(b, n, p.reasonToShrink(n)) {
				continue
			}
			if takesDrainSlot(n) {
				drainSlots--
			}
			p.uncount(c, n)
			c.surplus = p.Surplus
		}
	}
	// A fresh node that the rollout still needs would only be requested again. But a cordoned one is of no use to it.
	retireWhere(func(n *group.Node) bool { return p.Stale(n) || c.fresh > c.target || n.Cordoned && c.surplus > 0 })
	if !p.Inspection.Requested && p.disrupted < p.places {
		// The stale nodes have had their chance to go.
		retireWhere(func(n *group.Node) bool { return !n.EverAvailable && c.fresh+c.stale > c.target+b.maxSurge })
	}
	return c.overTarget()
}

// reasonToShrink tells a lower target from the surge of a rollout whose template has changed again. The second is a
// replacement like any other, and must wait for the workloads.
func (p *planner) reasonToShrink(n *group.Node) v1.NodeRetired_Reason {
	switch {
	case p.Deleting():
		return v1.NodeRetired_GROUP_DELETED
	case p.Surplus == 0 && p.Target() > 0 && p.Outdated(n) && !p.RolloutSuspended():
		return v1.NodeRetired_OUTDATED
	case p.Surplus == 0 && p.Target() > 0 && p.dueForAge(n):
		return v1.NodeRetired_EXPIRED
	default:
		return v1.NodeRetired_SCALE_IN
	}
}

// takesDrainSlot reports whether the node may have pods that a timeout would delete.
func takesDrainSlot(n *group.Node) bool { return n.Joined && !n.Findings.Empty }

// drainSlots returns how many more drains a scale-in may start. With a drain_timeout it runs no more at once than a
// rollout at the former size would, so that the timeouts never all expire together.
func (p *planner) drainSlots() int {
	if p.Strategy.DrainTimeout == 0 || p.Deletion.GetForce() {
		return math.MaxInt
	}
	surge, unavailable := p.Strategy.Limits(p.PeakTarget)
	return surge + unavailable - p.Count(func(n *group.Node) bool { return n.Retired() && n.Draining() && takesDrainSlot(n) && !n.MachineLost() })
}
