package rollout

import (
	"iter"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/minheap"
)

// inRetirementOrder yields the nodes that match now: first what is lost or never came up, then what is stale, then the
// oldest. Among equals, a node that serves nobody goes before one that does. It sorts only as far as it is read.
func (p *planner) inRetirementOrder(match func(*group.Node) bool) iter.Seq[*group.Node] {
	nodes := p.Select(match)
	queue := minheap.Heap[ranked]{Items: make([]ranked, len(nodes)), Compare: ranked.compare}
	for i, n := range nodes {
		queue.Items[i] = ranked{n, p.rank(n)}
	}
	queue.Init()
	return func(yield func(*group.Node) bool) {
		for len(queue.Items) > 0 && yield(queue.Take(0).node) {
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

func (a ranked) compare(b ranked) int {
	if a.rank != b.rank {
		return a.rank - b.rank
	}
	return group.ByAge(a.node, b.node)
}
