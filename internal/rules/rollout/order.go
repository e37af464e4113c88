package rollout

import (
	"iter"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/minheap"
)

// inRetirementOrder yields the nodes that match now, in the order of rank and then oldest first. It sorts only as far as it is read.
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

// rank is lowest for the node that goes first. Each line counts for more than all below it.
func (p *planner) rank(n *group.Node) (rank int) {
	for _, spared := range [...]bool{
		n.EverAvailable && !n.Lost(),
		!n.ReplacementRequested,
		!p.BreaksPods(n),
		!p.replacedForMaintenance(n),
		!n.Cordoned,
		!p.Outdated(n),
		n.Available(),
		!n.Findings.Empty,
		n.Findings.Held,
		!n.Pending(),
	} {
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
