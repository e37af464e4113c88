package rollout

import (
	"container/heap"
	"iter"

	"github.com/drover-project/drover/internal/group"
)

// inRetirementOrder yields the nodes that match now: first what is lost or never came up, then what is stale, then the
// oldest. Among equals, a node that serves nobody goes before one that does. It sorts only as far as it is read.
func (p *planner) inRetirementOrder(match func(*group.Node) bool) iter.Seq[*group.Node] {
	nodes := p.Select(match)
	queue := make(retirementQueue, len(nodes))
	for i, n := range nodes {
		queue[i] = ranked{n, p.rank(n)}
	}
	heap.Init(&queue)
	return func(yield func(*group.Node) bool) {
		for len(queue) > 0 && yield(heap.Pop(&queue).(*group.Node)) {
		}
	}
}

func (p *planner) rank(n *group.Node) (rank int) {
	for _, spared := range [...]bool{n.EverAvailable && !n.Lost(), !n.ReplacementRequested, !p.replacedForMaintenance(n), !p.Outdated(n), n.Available(), !n.Pending()} {
		rank *= 2
		if spared {
			rank++
		}
	}
	return rank
}

type ranked struct {
	node *group.Node
	rank int
}

// retirementQueue is a heap that is only taken from.
type retirementQueue []ranked

func (q *retirementQueue) Len() int      { return len(*q) }
func (q *retirementQueue) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *retirementQueue) Push(any)      {}

func (q *retirementQueue) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return a.rank < b.rank || a.rank == b.rank && group.ByAge(a.node, b.node) < 0
}

func (q *retirementQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last.node
}
