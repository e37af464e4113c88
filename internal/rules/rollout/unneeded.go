package rollout

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// retireUnneeded retires the very nodes that the autoscaler named, or gives the target back if the budget no longer
// allows one. No other node goes in its place.
func (p *planner) retireUnneeded() {
	unneeded := p.Select(func(n *group.Node) bool { return n.Unneeded && n.Live() })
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

// Sparing tells the autoscaler which nodes it may name for removal in one change of the target.
type Sparing struct {
	group                    *group.Group
	target, available, slots int
	// outdated counts those that remain.
	outdated int
}

// NewSparing starts with no node named.
func NewSparing(g *group.Group) *Sparing {
	p := &planner{Draft: &group.Draft{Group: *g}}
	return &Sparing{
		group: g, target: g.Target(),
		available: g.Count(func(n *group.Node) bool { return n.Available() && !n.Unneeded }),
		slots:     p.drainSlots() - g.Count(func(n *group.Node) bool { return n.Unneeded && n.Live() }),
		outdated:  g.Count(func(n *group.Node) bool { return n.Live() && !n.Unneeded && p.Outdated(n) }),
	}
}

// WhyNot returns why the node can't be named beside those that were taken, or "".
func (s *Sparing) WhyNot(n *group.Node) string {
	_, maxUnavailable := s.group.Strategy.Limits(s.target - 1)
	switch {
	case !n.Available() || n.Unneeded || n.Named:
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

// Take counts a node that WhyNot allows as named.
func (s *Sparing) Take(n *group.Node) {
	s.target, s.available, s.slots = s.target-1, s.available-1, s.slots-1
	if s.group.Outdated(n) {
		s.outdated--
	}
}
