package packing

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// remove drains the nodes together in the model. If that fails it puts everything back, and says why.
func (si *scaleIn) remove(nodes []*node, largestFirst bool) string {
	if reason := whyStuck(nodes); reason != "" {
		return reason
	}
	spares := make([]int, len(si.withSpares))
	for i, g := range si.withSpares {
		spares[i] = min(g.Spare, g.empty)
	}

	movable, putBack := si.empty(nodes)
	queue := enqueue(movable)
	evicted := evictedOf(movable, queue, largestFirst)
	moves, left := si.relocate(queue)
	reason := ""
	if left != nil {
		reason = fmt.Sprintf("pod %s/%s fits on no other node", left.Namespace, left.Name)
	}
	for i, g := range si.withSpares {
		if reason == "" && g.empty < spares[i] {
			reason = fmt.Sprintf("group %s would be short of spare nodes", g.Name)
		}
	}
	if reason == "" {
		if unsure := si.landing.admit(nodes, evicted); unsure != nil {
			reason = fmt.Sprintf("pod %s/%s might find no room, depending on where the other pods land", unsure.Namespace, unsure.Name)
		}
	}
	if reason == "" {
		si.keep(moves)
		return ""
	}

	undo(moves)
	putBack()
	for _, c := range queue {
		for _, n := range nodes {
			c.reconsider(n)
		}
		for _, mv := range moves {
			c.reconsider(mv.node)
		}
	}
	return reason
}

func whyStuck(nodes []*node) string {
	var stuck *podToPlace
	for _, n := range nodes {
		for i := range n.movable {
			if t := &n.movable[i]; t.problem != "" && (stuck == nil || pods.CompareNames(t.pod, stuck.pod) < 0) {
				stuck = t
			}
		}
	}
	if stuck == nil {
		return ""
	}
	return fmt.Sprintf("pod %s/%s can't move: %s", stuck.pod.Namespace, stuck.pod.Name, stuck.problem)
}

// empty cordons the nodes and takes their pods off. It returns those, and a function that undoes it all.
func (si *scaleIn) empty(nodes []*node) (movable []podToPlace, putBack func()) {
	var released pods.ClaimChanges
	for _, n := range nodes {
		n.putMovable(-1)
		for _, t := range n.movable {
			released = append(released, si.ReleaseClaims(t.pod, t.moving)...)
		}
		si.cordon(n, true)
		if movable == nil {
			movable = slices.Clip(n.movable)
		} else {
			movable = append(movable, n.movable...)
		}
	}
	return movable, func() {
		released.Undo()
		for _, n := range nodes {
			si.cordon(n, false)
			n.putMovable(1)
		}
	}
}

func (si *scaleIn) cordon(n *node, on bool) {
	si.register(n, -1)
	n.countAsSpare(-1)
	n.closed, n.Draining = on, on
	n.countAsSpare(1)
	si.register(n, 1)
	n.pool.update(n)
}

// relocate packs the queue onto the destinations, and empties its classes. It returns a pod that found no room, if any.
func (si *scaleIn) relocate(queue []*class) (moves []move, left *corev1.Pod) {
	for _, c := range queue {
		if c.ClaimsSpanNodes() {
			clear(c.cursors)
			clear(c.misfits)
		}
	}
	moves = si.pack(queue, func(c *class) *node { return c.firstFit(si.destinations) }, func(*class, *node) bool { return false })
	for _, c := range slices.Backward(queue) {
		if c.waiting() > 0 {
			left = c.pods[c.placed].pod
		}
		c.pods = c.pods[:0]
	}
	return moves, left
}

// keep records the moves. A pod that went to a candidate has to move again if that one is to go.
func (si *scaleIn) keep(moves []move) {
	si.kept = append(si.kept, moves)
	for _, mv := range moves {
		if mv.node.candidate {
			mv.node.movable = append(mv.node.movable, podToPlace{sortablePod: *mv.sortablePod, class: mv.class, moving: true})
		}
	}
}
