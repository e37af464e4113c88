package packing

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// groupScore is how well a group suits a class.
type groupScore struct {
	*group
	// fits says whether a new node has what a pod needs, other pods aside.
	fits       bool
	preference int64
	// idleGPUs is 1 if its nodes have GPUs or other devices, and the pods ask for neither.
	idleGPUs int
	// waste is the percentage of the new nodes that the waiting pods would leave unused.
	waste int
}

func compareScores(a, b groupScore) int {
	return cmp.Or(compareSuitability(a, b), cmp.Compare(a.waste, b.waste), a.index-b.index)
}

// compareSuitability is what counts for more than zones and cost.
func compareSuitability(a, b groupScore) int {
	return cmp.Or(cmp.Compare(a.Doubt, b.Doubt), cmp.Compare(b.preference, a.preference), cmp.Compare(b.Priority, a.Priority), a.idleGPUs-b.idleGPUs)
}

// losesTo puts compareScores into words.
func (o groupScore) losesTo(winner groupScore) string {
	switch {
	case compareSuitability(o, winner) < 0:
		return "the pod fits on a node that other pods need anyway"
	case o.Doubt != winner.Doubt:
		return cmp.Or(o.DoubtReason, "its new nodes may never work")
	case o.preference != winner.preference:
		return fmt.Sprintf("its preferred affinity scores %d against %d", o.preference, winner.preference)
	case o.Priority != winner.Priority:
		return fmt.Sprintf("its priority is %d against %d", o.Priority, winner.Priority)
	case o.idleGPUs != winner.idleGPUs && o.gpus == 0:
		return "its nodes have devices, and the pod asks for none"
	case o.idleGPUs != winner.idleGPUs:
		return "its nodes have GPUs, and the pod asks for none"
	case o.Peers != "" && o.Peers == winner.Peers && o.Zone != winner.Zone:
		return "the nodes or the pods are better spread with one more in zone " + winner.Zone
	case o.waste > winner.waste:
		return fmt.Sprintf("its nodes would be %d%% unused against %d%%", o.waste, winner.waste)
	case !o.isLike(winner.group):
		return "its nodes would cost more for the pods that wait"
	}
	return fmt.Sprintf("it ties with %s, whose name comes first", winner.Name)
}

// rank orders the groups that have a template, best first.
func (m *model) rank(c *class) []groupScore {
	scores := make([]groupScore, 0, len(m.groups))
	for _, g := range m.groups {
		if g.blank == nil {
			continue
		}
		o := groupScore{group: g, fits: c.fits(g.blank), waste: 100}
		if !o.fits && g.starting+len(g.doubted) == 0 {
			continue
		}
		o.preference = c.NodeAffinityScore(g.blank.Object)
		if (g.gpus > 0 || g.hasDevices) && c.GPUs == 0 && !c.HasClaims() {
			o.idleGPUs = 1
		}
		if o.fits {
			o.waste = waste(c, g)
		}
		scores = append(scores, o)
	}
	slices.SortFunc(scores, compareScores)
	return scores
}

// waste supposes that all waiting pods of the class's shape go to the group, and averages over CPU, memory and GPUs.
func waste(c *class, g *group) int {
	count := int64(c.unplaced)
	perNode := count
	for i, want := range c.Requests {
		if want > 0 {
			perNode = min(perNode, g.blank.Free[i]/want)
		}
	}
	if len(c.Ports) > 0 {
		perNode = 1
	}
	perNode = int64(c.DeviceRoom(&g.blank.Node, int(perNode)).Pods)
	nodes := (count + perNode - 1) / perNode
	if c.RepelsItself() {
		nodes = max(nodes, int64(c.waiting()))
	}
	var used, kinds float64
	for _, r := range [][2]int64{{c.Requests[pods.CPU], g.allocatable[pods.CPU]}, {c.Requests[pods.Memory], g.allocatable[pods.Memory]}, {c.GPUs, g.gpus}} {
		if r[1] > 0 {
			used += float64(r[0]) * float64(count) / (float64(r[1]) * float64(nodes))
			kinds++
		}
	}
	return int(math.Round(100 * (1 - used/max(kinds, 1))))
}

// passedOver says of each other group why the class's next pod goes to the winner instead.
func (m *model) passedOver(c *class, winner groupScore) []Reason {
	reasons := make([]Reason, 0, len(m.owners)-1)
	for _, other := range m.owners {
		if other == winner.owner {
			continue
		}
		text := m.whyNot(other, c)
		if text == "" {
			text = c.ranking[slices.IndexFunc(c.ranking, func(o groupScore) bool { return o.owner == other && o.fits })].losesTo(winner)
		}
		reasons = append(reasons, Reason{other.name(), text})
	}
	return reasons
}
