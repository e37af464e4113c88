package rollout

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// budget is what a group's strategy allows, and how much of it is left.
type budget struct {
	target, maxSurge, maxUnavailable int
	available                        int
	// inService is the target without its held-back spares.
	inService  int
	brakeHolds func(*group.Node) bool
}

func (p *planner) budget() *budget {
	b := &budget{target: p.Target(), available: p.Count((*group.Node).Available), inService: p.Target() - p.WantedSpares(), brakeHolds: p.Braked}
	b.maxSurge, b.maxUnavailable = p.Strategy.Limits(b.target)
	return b
}

// canRetire reports whether the group can lose n and keep the availability that its strategy promises.
// A NotReady node gets no exemption, because the fault may be in the network.
func (b *budget) canRetire(n *group.Node) bool {
	if b.brakeHolds(n) {
		return false
	}
	if n.Lost() || !n.EverAvailable {
		return true
	}
	return b.availableWithout(n) >= b.inService-b.maxUnavailable
}

func (b *budget) availableWithout(n *group.Node) int {
	if n.Available() {
		return b.available - 1
	}
	return b.available
}

// countsAsSurge reports whether n takes up one of the target + max_surge places. The drain of a node retired for
// repair or scale-in may be waiting for new capacity, so it must not keep that capacity from coming.
func (b *budget) countsAsSurge(n *group.Node) bool {
	if n.Machine == group.MachineGone || n.Preempted {
		return false
	}
	switch n.Retirement {
	case v1.NodeRetired_SCALE_IN, v1.NodeRetired_MACHINE_LOST, v1.NodeRetired_REPAIR:
		return b.maxSurge == 0
	default:
		return true
	}
}

// retire is the only way in which a node is retired. It refuses if the budget or the repair brake forbids it, so a rule
// that forgets to ask deletes nothing. Only a user's own request for the node overrides them.
func (p *planner) retire(b *budget, n *group.Node, reason v1.NodeRetired_Reason) {
	if !n.ReplacementRequested && !b.canRetire(n) {
		return
	}
	b.available = b.availableWithout(n)
	p.apply(n.Name, &v1.NodeRetired{Reason: reason})
}
