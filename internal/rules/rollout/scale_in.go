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
	// inMaintenance counts the stale nodes that are replaced for maintenance. Any other node can take over from one of
	// these, even an outdated one while the rollout is suspended.
	inMaintenance int
}

func (p *planner) countNodes() *nodeCounts {
	staying := func(match func(*group.Node) bool) int {
		return p.Count(func(n *group.Node) bool { return !p.leaves(n) && match(n) })
	}
	fresh := func(n *group.Node) bool { return !p.stale(n) }
	return &nodeCounts{target: p.Target(), surplus: p.Surplus, fresh: staying(fresh), stale: staying(p.stale), inMaintenance: staying(p.replacedForMaintenance)}
}

func (p *planner) uncount(c *nodeCounts, n *group.Node) {
	if p.stale(n) {
		c.stale--
	} else {
		c.fresh--
	}
	if p.replacedForMaintenance(n) {
		c.inMaintenance--
	}
}

func (p *planner) leaves(n *group.Node) bool {
	return !n.Active() || p.replacementRequested(n) || n.Unneeded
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
	reason := v1.NodeRetired_SCALE_IN
	if p.Deleting() {
		reason = v1.NodeRetired_GROUP_DELETED
	}
	retireWhere := func(spare func(*group.Node) bool) {
		for n := range p.inRetirementOrder(func(n *group.Node) bool { return !p.leaves(n) && spare(n) }) {
			if !c.overTarget() || !spare(n) || !b.canRetire(n) || n.Joined && drainSlots <= 0 {
				continue
			}
			if n.Joined {
				drainSlots--
			}
			p.uncount(c, n)
			p.retire(b, n, reason)
			c.surplus = p.Surplus
		}
	}
	// A fresh node that the rollout still needs would only be requested again.
	retireWhere(func(n *group.Node) bool { return p.stale(n) || c.fresh > c.target })
	retireWhere(func(n *group.Node) bool { return !n.EverAvailable && c.fresh+c.stale > c.target+b.maxSurge })
	return c.overTarget()
}

// drainSlots returns how many more drains a scale-in may start. With a drain_timeout it runs no more at once than a
// rollout at the former size would, so that the timeouts never all expire together.
func (p *planner) drainSlots() int {
	if p.Strategy.DrainTimeout == 0 || p.Deletion.GetForce() {
		return math.MaxInt
	}
	surge, unavailable := p.Strategy.Limits(p.PeakTarget)
	return surge + unavailable - p.Count(func(n *group.Node) bool { return n.Retired() && n.Draining() && n.Joined && !n.MachineLost() })
}
