package packing

import (
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// resume makes the class's search ready, and starts it afresh if a node that it passed over may fit now.
func (m *model) resume(c *class) {
	if c.misfits == nil {
		c.misfits = make([]int32, m.pools)
	}
	if c.cursors == nil {
		c.cursors = make([]int32, m.pools)
	}
	if c.seen.Expired(c.Class) {
		clear(c.cursors)
	}
}

// firstFit returns the first node that takes a pod of the class, or nil.
func (c *class) firstFit(pools []*pool) *node {
	for _, p := range pools {
		if n := c.firstFitIn(p, len(p.nodes)); n != nil {
			return n
		}
	}
	return nil
}

// firstFitIn looks among the pool's first nodes, up to the limit.
func (c *class) firstFitIn(p *pool, limit int) *node {
	own, shared := &c.cursors[p.id], &c.misfits[p.id]
	*own = max(*own, *shared)
	if int(*own) >= limit || c.ConflictOn(&p.nodes[0].Node, true).Exists() {
		return nil
	}
	for ; ; *own++ {
		next := p.nextWithRoom(*own, c.Requests)
		if *shared == *own {
			*shared = next
		}
		if *own = next; int(next) >= limit {
			return nil
		}
		if n := p.nodes[next]; !c.fits(n) {
			if *shared == next {
				*shared++
			}
		} else if !c.hasConflict(n) {
			return n
		}
	}
}

// hasConflict checks the rules on keys that aren't coarse, and remembers what it finds.
func (c *class) hasConflict(n *node) bool { return c.seen.Add(c.ConflictOn(&n.Node, false)) }

// reconsider moves the cursors back to a node that has room again.
func (c *class) reconsider(n *node) {
	if n.pool == nil || c.cursors == nil || !c.fits(n) {
		return
	}
	own, shared := &c.cursors[n.pool.id], &c.misfits[n.pool.id]
	*shared = min(*shared, n.slot)
	if !c.hasConflict(n) {
		*own = min(*own, n.slot)
	}
}

// move is a pod put on a node.
type move struct {
	*sortablePod
	class  *class
	node   *node
	claims pods.ClaimChanges
}

func placements(batches ...[]move) []Placement {
	total := 0
	for _, moves := range batches {
		total += len(moves)
	}
	all := slices.Grow([]Placement(nil), total)
	for _, moves := range batches {
		for _, mv := range moves {
			all = append(all, Placement{Pod: mv.pod, Node: mv.node.name, Group: mv.node.groupName, Offering: mv.node.offering(), Stage: mv.node.stage})
		}
	}
	return all
}

func undo(moves []move) {
	for _, mv := range slices.Backward(moves) {
		mv.node.put(mv.class.usage(true), -1)
		mv.claims.Undo()
	}
}

// pack puts the classes' pods where choose says, until it finds a node for no more of them, and returns the moves.
// A pod that follows another goes to no node that it is barred from.
func (m *model) pack(queue []*class, choose func(*class) *node, barred func(*class, *node) bool) []move {
	total, followers := 0, map[*pods.Selector][]follower{}
	for _, c := range queue {
		c.placed, c.unplaced = 0, 0
		total += len(c.pods)
	}
	for _, c := range queue {
		c.unplaced += len(c.pods)
		if selector, count := c.HostAffinity(); selector != nil {
			followers[selector] = append(followers[selector], follower{c, count})
		}
	}
	moves := make([]move, 0, total)
	// done places what it can of a class, and reports whether there is no use in trying again.
	done := func(c *class) bool {
		for c.waiting() > 0 {
			m.resume(c)
			n := choose(c)
			if n == nil {
				return !c.MayNeedOthers()
			}
			moves = m.place(moves, c, n, followers, barred)
		}
		return true
	}
	var stuck []*class
	settled := 0
	for i, c := range queue {
		if !done(c) {
			stuck = append(stuck, c)
		}
		// Affinity and spread can be met by pods that came later. They get their turn before any lower priority.
		for (i == len(queue)-1 || queue[i+1].Priority != c.Priority) && settled < len(moves) {
			settled = len(moves)
			stuck = slices.DeleteFunc(stuck, done)
		}
	}
	return moves
}

// follower is a class whose affinity needs a pod on the same node. Count says how many such pods a node has.
type follower struct {
	*class
	count func(*pods.Node) int
}

// place puts the class's next pod on the node. Pods that must share a node with it follow at once, while there is room.
func (m *model) place(moves []move, c *class, n *node, followers map[*pods.Selector][]follower, barred func(*class, *node) bool) []move {
	next := c.pods[c.placed]
	moves = append(moves, move{next, c, n, m.HoldClaims(next.pod, &n.Node, true)})
	c.placed++
	c.unplaced--
	n.put(c.usage(true), 1)
	var following []*class
	for _, selector := range c.Matches {
		for _, f := range followers[selector] {
			if f.count(&n.Node) == 1 && !barred(f.class, n) {
				following = append(following, f.class)
			}
		}
	}
	slices.SortFunc(following, compareClasses)
	for _, f := range following {
		for f != c && f.Priority >= c.Priority && f.waiting() > 0 && f.fits(n) && !f.Conflict(&n.Node).Exists() {
			moves = m.place(moves, f, n, followers, barred)
		}
	}
	return moves
}
