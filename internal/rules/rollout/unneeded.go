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
		case !b.canRetire(n):
			p.emit(n.Name, &v1.RemovalCalledOff{Reason: "the group can no longer spare it"})
			b = p.budget()
		case slots > 0:
			slots--
			p.retire(b, n, v1.NodeRetired_SCALE_IN)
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
		slots:     p.drainSlots() - g.Count(func(n *group.Node) bool { return n.Unneeded && n.Active() }),
		outdated:  g.Count(func(n *group.Node) bool { return n.Active() && !n.Unneeded && p.Outdated(n) }),
	}
}

// WhyNot returns why the node can't be removed together with those that were taken, or "".
func (s *ScaleInBudget) WhyNot(n *group.Node) string {
	_, maxUnavailable := s.group.Strategy.Limits(s.target - 1)
	switch {
	case !n.Available() || n.Unneeded || n.ReplacementRequested:
		return "it is not available, or is leaving already"
	case int64(s.target) <= s.group.Spec.GetAutoscaling().GetMinNodeCount():
		return "the group is at min_node_count"
	case s.available-1 < s.target-1-maxUnavailable:
		return "too few nodes would be left available"
	case s.outdated > 0 && !s.group.Outdated(n):
		return "outdated nodes go first"
	case s.slots <= 0:
		return "as many drains are under way as drain_timeout allows"
	default:
		return ""
	}
}

// Take counts a node as chosen. WhyNot has to allow it.
func (s *ScaleInBudget) Take(n *group.Node) {
	s.target, s.available, s.slots = s.target-1, s.available-1, s.slots-1
	if s.group.Outdated(n) {
		s.outdated--
	}
}
