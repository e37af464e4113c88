package packing

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// remove drains the node in the model. If that fails it puts everything back, and says why.
func (sh *shrinker) remove(n *node) string {
	tenants := n.tenants
	var stuck *seeker
	for i := range tenants {
		if t := &tenants[i]; t.problem != "" && (stuck == nil || comparePods(t.pod, stuck.pod) < 0) {
			stuck = t
		}
	}
	if stuck != nil {
		return fmt.Sprintf("pod %s/%s can't move: %s", stuck.pod.Namespace, stuck.pod.Name, stuck.problem)
	}
	spares := make([]int, len(sh.spared))
	for i, g := range sh.spared {
		spares[i] = min(g.Spare, g.empty)
	}

	n.house(-1)
	sh.cordon(n, true)
	queue := enqueue(tenants)
	moves, left := sh.relocate(queue)
	reason := ""
	if left != nil {
		reason = fmt.Sprintf("pod %s/%s fits on no other node", left.Namespace, left.Name)
	}
	for i, g := range sh.spared {
		if reason == "" && g.empty < spares[i] {
			reason = fmt.Sprintf("group %s would be short of spare nodes", g.Name)
		}
	}
	if reason == "" {
		sh.keep(moves)
		return ""
	}

	undo(moves)
	sh.cordon(n, false)
	n.house(1)
	for _, c := range queue {
		c.reconsider(n)
		for _, mv := range moves {
			c.reconsider(mv.node)
		}
	}
	return reason
}

func (sh *shrinker) cordon(n *node, on bool) {
	sh.enter(n, -1)
	n.countAsSpare(-1)
	n.closed, n.drained = on, on
	n.countAsSpare(1)
	sh.enter(n, 1)
	n.pool.update(n)
}

// relocate packs the queue onto the destinations, and empties its classes. It returns a pod that found no room, if any.
func (sh *shrinker) relocate(queue []*class) (moves []move, left *corev1.Pod) {
	moves = sh.pack(queue, func(c *class) *node { return c.firstFit(sh.destinations) })
	for _, c := range slices.Backward(queue) {
		if c.waiting() > 0 {
			left = c.pods[c.placed].pod
		}
		c.pods = c.pods[:0]
	}
	return moves, left
}

// keep records the moves. A pod that went to a candidate has to move again if that one is to go.
func (sh *shrinker) keep(moves []move) {
	sh.kept = append(sh.kept, moves)
	for _, mv := range moves {
		if mv.node.candidate {
			mv.node.tenants = append(mv.node.tenants, seeker{ticket: *mv.ticket, class: mv.class})
		}
	}
}
