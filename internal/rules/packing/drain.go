package packing

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// remove drains the node in the model. If that fails it puts everything back, and says why.
func (si *scaleIn) remove(n *node) string {
	movable := n.movable
	var stuck *podToPlace
	for i := range movable {
		if t := &movable[i]; t.problem != "" && (stuck == nil || pods.CompareNames(t.pod, stuck.pod) < 0) {
			stuck = t
		}
	}
	if stuck != nil {
		return fmt.Sprintf("pod %s/%s can't move: %s", stuck.pod.Namespace, stuck.pod.Name, stuck.problem)
	}
	spares := make([]int, len(si.withSpares))
	for i, g := range si.withSpares {
		spares[i] = min(g.Spare, g.empty)
	}

	n.putMovable(-1)
	var released pods.ClaimChanges
	for _, t := range movable {
		released = append(released, si.ReleaseClaims(t.pod, t.moving)...)
	}
	si.cordon(n, true)
	queue := enqueue(movable)
	evicted := evictedFrom(n, queue)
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
		if unsure := si.landing.admit(n, evicted); unsure != nil {
			reason = fmt.Sprintf("pod %s/%s might find no room, depending on where the other pods land", unsure.Namespace, unsure.Name)
		}
	}
	if reason == "" {
		si.keep(moves)
		return ""
	}

	undo(moves)
	released.Undo()
	si.cordon(n, false)
	n.putMovable(1)
	for _, c := range queue {
		c.reconsider(n)
		for _, mv := range moves {
			c.reconsider(mv.node)
		}
	}
	return reason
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
