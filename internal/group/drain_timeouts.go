package group

import (
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// unreadyPodTimeout is how long a repair without a timeout of its own waits for pods that aren't ready.
const unreadyPodTimeout = 10 * time.Minute

// DrainDeadline returns when the node's drain times out, or the zero time if it never does, and whether its pods are
// deleted then. Only a timeout that a user has set counts, and it runs from no earlier than that.
func (g *Group) DrainDeadline(n *Node) (deadline time.Time, deletesPods bool) {
	limit, setAt, deletesPods := g.Strategy.DrainTimeout, g.DrainTimeoutSetAt, !g.Strategy.HaltOnDrainTimeout
	if own := g.Spec.GetAutoRepair().GetDrainTimeout(); own != nil && n.Health.Repair != nil {
		limit, setAt, deletesPods = own.AsDuration(), g.RepairTimeoutSetAt, true
	}
	if !n.Drain.Started() || limit == 0 || n.Health.Repair != nil && !deletesPods {
		return time.Time{}, false
	}
	return Later(n.drainTimerStart(), setAt).Add(limit), deletesPods
}

// UnreadyDeadline returns when a repair stops waiting for the pods that aren't ready, or the zero time. On a dead node
// their budgets could otherwise hold them for ever.
func (g *Group) UnreadyDeadline(n *Node) time.Time {
	if !n.Drain.Started() || n.Health.Repair == nil || g.Spec.GetAutoRepair().GetDrainTimeout() != nil {
		return time.Time{}
	}
	return n.drainTimerStart().Add(unreadyPodTimeout)
}

func (n *Node) drainTimerStart() time.Time {
	return Later(Later(n.Drain.StartedAt, n.BrakeLiftedAt), n.Health.RepairAt)
}

// followTimeouts notes when the next spec adds or shortens a timeout, or lets one delete pods. Otherwise it could expire
// at once for a drain that has long been stuck.
func (d *Draft) followTimeouts(next *v1.NodeGroupSpec) {
	tightened := func(before, after time.Duration) bool { return after > 0 && (before == 0 || after < before) }
	strategy := StrategyOf(next)
	ownBefore, own := d.Spec.GetAutoRepair().GetDrainTimeout(), next.GetAutoRepair().GetDrainTimeout()
	if tightened(d.Strategy.DrainTimeout, strategy.DrainTimeout) || d.Strategy.HaltOnDrainTimeout && !strategy.HaltOnDrainTimeout || ownBefore != nil && own == nil {
		d.DrainTimeoutSetAt = d.now
	}
	if tightened(ownBefore.AsDuration(), own.AsDuration()) {
		d.RepairTimeoutSetAt = d.now
	}
}
