package packing

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// shape is what the search knows about all pods of one pods.Shape.
type shape struct {
	// unplaced is how many are still waiting.
	unplaced int
	// misfits has, for each pool, how many nodes at its start are known not to fit.
	misfits []int32
	// worth is the least that a new node's room for one pod costs. It is zero until that is needed.
	worth float64
}

// class is a pods.Class with its pods to be placed, of which the first `placed` have been.
type class struct {
	*pods.Class
	*shape

	pods   []*sortablePod
	placed int
	// cursors has, for each pool, how many nodes at its start are known not to fit or to have one of the seen conflicts.
	cursors []int32
	seen    pods.SeenConflicts
	// ranking is the groups, best first, once a pod has needed one.
	ranking []groupScore
	// turn is its place in the queue. Unhoused is how many of its pods no existing or opened node is expected to take.
	turn, unhoused int
}

func (c *class) waiting() int { return len(c.pods) - c.placed }

func (c *class) usage(moving bool) pods.Usage {
	u := c.Usage()
	u.Moving = moving
	return u
}

func (c *class) fits(n *node) bool { return !n.closed && c.Fits(&n.Node) }

// size weighs a core like 4 GiB, as general-purpose machines do.
func (c *class) size() int64 { return c.Requests[pods.CPU] + c.Requests[pods.Memory]/(4<<30/1000) }

// compareClasses puts higher priority first, then large pods.
func compareClasses(a, b *class) int {
	order := cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(b.GPUs, a.GPUs), b.OwnDevices()-a.OwnDevices(), cmp.Compare(b.size(), a.size()))
	if order != 0 {
		return order
	}
	return olderFirst(a.pods[0], b.pods[0])
}

// classify gives the pods their classes. The nodes must have been loaded.
func (m *model) classify(toPlace []podToPlace) {
	for i := range toPlace {
		p := &toPlace[i]
		if p.demand == nil {
			continue
		}
		c := m.ClassOf(p.pod, p.demand)
		if c.ClassID == len(m.classes) {
			for len(m.shapes) <= c.ShapeID {
				m.shapes = append(m.shapes, &shape{})
			}
			m.classes = append(m.classes, &class{Class: c, shape: m.shapes[c.ShapeID]})
		}
		p.class = m.classes[c.ClassID]
	}
}

// enqueue hands the pods to their classes, which must hold none, and returns those in the order of packing.
func enqueue(toPlace []podToPlace) []*class {
	var queue []*class
	for i := range toPlace {
		p := &toPlace[i]
		if p.class == nil {
			continue
		}
		if len(p.class.pods) == 0 {
			queue = append(queue, p.class)
		}
		p.class.pods = append(p.class.pods, &p.sortablePod)
	}
	for _, c := range queue {
		slices.SortFunc(c.pods, olderFirst)
	}
	slices.SortFunc(queue, compareClasses)
	return queue
}
