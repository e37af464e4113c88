package rollout

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// retireUnneeded retires exactly the nodes that the autoscaler chose. If the budget no longer allows one, the node stays and
// the target goes back up.
func (p *planner) retireUnneeded() {
	unneeded := p.Select(func(n *group.Node) bool { return n.Unneeded && n.Active() })
	if len(unneeded) == 0 {
		return
	}
	b, slots := p.budget(), p.drainSlots()
	for _, n := range unneeded {
		switch {
		case !b.canRetire(n) || p.Keeps(n):
			p.emit(n.Name, &v1.RemovalCalledOff{Reason: "the group can no longer spare it"})
			b = p.budget()
		case p.Frozen && n.EverAvailable:
			p.emit(n.Name, &v1.RemovalCalledOff{Reason: "the cluster is frozen"})
			b = p.budget()
		case !takesDrainSlot(n):
			p.retire(b, n, v1.NodeRetired_SCALE_IN)
		case slots > 0 && p.retire(b, n, v1.NodeRetired_SCALE_IN):
			slots--
		}
	}
}

// ScaleInBudget tells the autoscaler which nodes it may name for removal in one change of the target.
type ScaleInBudget struct {
	group                    *group.Group
	target, available, slots int
	// outdated counts those that remain.
	outdated int
}

// NewScaleInBudget starts with no node chosen.
func NewScaleInBudget(g *group.Group) *ScaleInBudget {
	p := &planner{Draft: &group.Draft{Group: *g}}
	return &ScaleInBudget{
		group: g, target: g.Target(),
		available: g.Count(func(n *group.Node) bool { return n.Available() && !n.Unneeded }),
		slots:     p.drainSlots() - g.Count(func(n *group.Node) bool { return n.Unneeded && n.Active() && takesDrainSlot(n) }),
		outdated:  g.Count(func(n *group.Node) bool { return n.Active() && !n.Unneeded && p.Outdated(n) }),
	}
}

// WhyNot returns why the node can't be removed together with those that were taken, or "". Empty says that it has no pod to move.
func (s *ScaleInBudget) WhyNot(n *group.Node, empty bool) string {
	_, maxUnavailable := s.group.Strategy.Limits(s.target - 1)
	switch {
	case !n.Available() || n.Unneeded || n.ReplacementRequested:
		return "it is not available, or is leaving already"
	case s.target <= s.group.MinNodeCount():
		return "the group is at min_node_count"
	case s.available-1 < s.target-1-maxUnavailable:
		return "too few nodes would be left available"
	case s.group.Swap.Unconfirmed() && (n.ForSwap || s.group.Swap.Takes(n.Name)):
		return "it is part of a swap"
	case s.group.Frozen:
		return "the cluster is frozen"
	case s.group.Keeps(n):
		return "it has a local volume, or is not to be disrupted"
	case s.outdated > 0 && !s.group.Outdated(n) && (!empty || s.outdated >= s.target):
		// Only empty nodes go beside outdated ones, and never a rollout's surge: the lower target would then cost a busy node.
		return "outdated nodes go first"
	case s.slots <= 0 && !empty:
		return "as many drains are under way as drain_timeout allows"
	default:
		return ""
	}
}

// Take counts a node as chosen. WhyNot has to allow it.
func (s *ScaleInBudget) Take(n *group.Node, empty bool) {
	s.target, s.available = s.target-1, s.available-1
	if !empty {
		s.slots--
	}
	if s.group.Outdated(n) {
		s.outdated--
	}
}
