package rollout

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// markExpired looks at every node, since the index knows no times.
func (p *planner) markExpired() {
	if p.Spec.GetMaintenance().GetMaxNodeAge().AsDuration() == 0 || p.Deleting() {
		return
	}
	for _, n := range slices.Clone(p.Nodes) {
		if n.Active() && n.EverAvailable && !n.Expired && p.Reached(p.ExpiresAt(n)) {
			p.emit(n.Name, &v1.NodeExpired{})
		}
	}
}

// dueForAge is false for a node that something keeps, so that no successor waits beside it for good.
func (p *planner) dueForAge(n *group.Node) bool {
	return n.Expired && p.windowOpen && !p.Paused && !p.Frozen && p.Halt == nil && !p.Keeps(n)
}

// awaitsInspectionForAge reports whether it is too early to tell if the expired nodes need successors.
func (p *planner) awaitsInspectionForAge() bool {
	return p.Count((*group.Node).Active) >= p.Target() &&
		slices.ContainsFunc(p.Select(func(n *group.Node) bool { return n.Active() && p.dueForAge(n) }), p.awaitsInspection)
}
