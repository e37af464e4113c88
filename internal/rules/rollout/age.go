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

func (p *planner) dueForAge(n *group.Node) bool {
	return p.ReplacesForAge(n) && p.windowOpen && !p.Paused && !p.Frozen && p.Halt == nil
}

// awaitsInspectionForAge reports whether it is too early to tell if the expired nodes need successors.
func (p *planner) awaitsInspectionForAge() bool {
	return p.Count((*group.Node).Active) >= p.Target() &&
		slices.ContainsFunc(p.Select(func(n *group.Node) bool { return n.Active() && p.dueForAge(n) }), p.awaitsInspection)
}
