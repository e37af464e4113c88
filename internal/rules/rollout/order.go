package rollout

import (
	"cmp"
	"iter"
	"slices"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/minheap"
)

// inRetirementOrder yields the nodes that match now, in the order of rank and then oldest first. It sorts only as far as it is read.
func (p *planner) inRetirementOrder(match func(*group.Node) bool) iter.Seq[*group.Node] {
	return inOrder(p.rankAll(match))
}

// inShrinkingOrder is inRetirementOrder, but takes turns among the zones, starting with the fullest.
func (p *planner) inShrinkingOrder(match func(*group.Node) bool) iter.Seq[*group.Node] {
	nodes := p.rankAll(match)
	if len(group.ZonesOf(p.RevisionForNewNodes().Revision)) > 1 {
		slices.SortFunc(nodes, ranked.compare)
		left := p.ZoneCounts()
		for i, r := range nodes {
			if nodes[i].inZone = left[r.node.Offering.Zone]; !p.Keeps(r.node) && p.HoldsPlace(r.node) {
				left[r.node.Offering.Zone]--
			}
		}
	}
	return inOrder(nodes)
}

func inOrder(nodes []ranked) iter.Seq[*group.Node] {
	queue := minheap.Heap[ranked]{Items: nodes, Compare: ranked.compare}
	queue.Init()
	return func(yield func(*group.Node) bool) {
		for len(queue.Items) > 0 && yield(queue.Take(0).node) {
		}
	}
}

// ranked is lowest for the node that goes first. InZone is how many nodes its zone has when its turn comes.
type ranked struct {
	node                  *group.Node
	worth, inZone, bother int
}

// rankAll weighs each line more than all below it.
func (p *planner) rankAll(match func(*group.Node) bool) []ranked {
	nodes := p.Select(match)
	all := make([]ranked, len(nodes))
	for i, n := range nodes {
		successor := p.SuccessorOf(n)
		all[i] = ranked{node: n}
		all[i].worth = bits(
			n.EverAvailable && !n.Lost(),
			!n.ReplacementRequested,
			!n.ForSwap || p.Swap.Unconfirmed(),
			n.EverAvailable || p.PassesOver(n.Offering, &p.Deadlines) == nil,
			!p.BreaksPods(n),
			!p.replacedForMaintenance(n),
			!n.Cordoned,
			!p.Outdated(n),
			successor == nil || !successor.Available(),
			n.Available(),
			n.Findings.ZonalVolumes,
		)
		all[i].bother = bits(!n.Expired, !n.Findings.Empty, n.Findings.Held, !n.Pending())
	}
	return all
}

func bits(flags ...bool) (number int) {
	for _, set := range flags {
		if number *= 2; set {
			number++
		}
	}
	return number
}

func (a ranked) compare(b ranked) int {
	if order := cmp.Or(a.worth-b.worth, b.inZone-a.inZone, a.bother-b.bother); order != 0 {
		return order
	}
	return group.ByAge(a.node, b.node)
}
