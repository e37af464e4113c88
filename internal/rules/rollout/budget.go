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
	inService int
	group     *group.Group

	// unusual names the nodes that are closed or have a successor, so that judging one node takes no look at all. A decision
	// makes another such node only by requesting one, so the list holds for as long as the group has unusualAmong nodes.
	unusual      []string
	unusualAmong int
}

// countUnusual is Count for a predicate that is true only of nodes that are closed or have a successor.
func (b *budget) countUnusual(holds func(*group.Node) bool) (count int) {
	if b.unusualAmong != len(b.group.Nodes) {
		b.unusual, b.unusualAmong = nil, len(b.group.Nodes)
		for _, n := range b.group.Select(func(n *group.Node) bool { return n.Closed() || n.Successor != "" }) {
			b.unusual = append(b.unusual, n.Name)
		}
	}
	for _, name := range b.unusual {
		if holds(b.group.Node(name)) {
			count++
		}
	}
	return count
}

func (p *planner) budget() *budget {
	b := &budget{target: p.Target(), available: p.Count((*group.Node).Available), inService: p.Target() - p.WantedSpares(), group: &p.Group}
	b.maxSurge, b.maxUnavailable = p.Strategy.Limits(b.target)
	return b
}

// canRetire reports whether the group can lose n and keep the availability that its strategy promises.
// A NotReady node gets no exemption, because the fault may be in the network.
func (b *budget) canRetire(n *group.Node) bool {
	if b.group.Braked(n) {
		return false
	}
	if n.Lost() || !n.EverAvailable {
		return true
	}
	return b.availableWithout(n) >= b.inService-b.maxUnavailable
}

// canReplace is canRetire for a node whose pods other nodes have to take. One that can take no pod stands in for no other.
func (b *budget) canReplace(n *group.Node) bool {
	return b.canRetire(n) && (n.Lost() || !n.EverAvailable || b.standInsFor(n) >= b.inService-b.maxUnavailable)
}

func (b *budget) standInsFor(old *group.Node) int {
	return b.availableWithout(old) - b.closedTo(old) - b.promisedElsewhere(old)
}

// promisedElsewhere counts the available successors of other nodes. In a mixed group, those may be of no use to the pods of old.
func (b *budget) promisedElsewhere(old *group.Node) int {
	if own := b.group.SuccessorOf(old); own != nil && own.Available() && !b.group.CannotStandIn(own, old) && !leavesVolumes(b.group, old, own) {
		return 0
	}
	return b.countUnusual(func(n *group.Node) bool {
		s := b.group.SuccessorOf(n)
		return s != nil && s.Available() && n.Available() && !b.group.CannotStandIn(s, old) && (n.Name != old.Name || leavesVolumes(b.group, n, s))
	})
}

func (b *budget) closedTo(old *group.Node) int {
	return b.countUnusual(func(n *group.Node) bool { return b.group.CannotStandIn(n, old) })
}

func (b *budget) availableWithout(n *group.Node) int {
	if n.Available() {
		return b.available - 1
	}
	return b.available
}

// countsAsSurge reports whether n takes up one of the target + max_surge places. The drain of a node retired for
// repair or for a lower target may be waiting for new capacity, so it must not keep that capacity from coming.
func (b *budget) countsAsSurge(n *group.Node) bool {
	switch {
	case n.Machine == group.MachineGone, n.Preempted, n.PreemptionAnnounced():
		return false
	case n.Machine == group.MachineDeleted && (n.HasLeftovers() || n.Stall != ""):
		// Otherwise its Node goes in a moment, and waiting for that keeps the Nodes within the limit too.
		return false
	case n.Retirement == v1.NodeRetired_SCALE_IN && !n.Excess, n.Retirement == v1.NodeRetired_MACHINE_LOST, n.Retirement == v1.NodeRetired_REPAIR, b.group.KeepsBroken(n):
		return b.maxSurge == 0
	default:
		return true
	}
}

// retire is the only way in which a node is retired, and reports whether it was. It refuses if the budget, the repair brake or
// what is on the node forbids it, so a rule that forgets to ask deletes nothing. A user's own request for the node overrides
// only the first two.
func (p *planner) retire(b *budget, n *group.Node, reason v1.NodeRetired_Reason) bool {
	allowed := b.canRetire(n)
	if reason == v1.NodeRetired_OUTDATED || reason == v1.NodeRetired_MAINTENANCE || reason == v1.NodeRetired_EXPIRED {
		allowed = b.canReplace(n) && (!p.waitsForWorkloads(n) || p.workloadsLeaveRoom(b))
	}
	if !allowed && !n.ReplacementRequested || p.Keeps(n) || !p.mayDisrupt(n) {
		return false
	}
	b.available = b.availableWithout(n)
	p.apply(n.Name, &v1.NodeRetired{Reason: reason})
	return true
}
