package packing

import (
	"math"
	"slices"
)

// search remembers which nodes a class has passed over, so that its next pod doesn't try them again.
type search struct {
	// cursors has, for each pool, how many nodes at its start are known not to do.
	cursors []int32
	// until has, for each spread, the count of its emptiest domain at which one of those nodes may do again.
	until []int
	// stamp sums up the changes of tallies that can make any of them do again.
	stamp int
}

// resume makes the class's search ready, and starts it afresh if a node that it passed over may have come good.
func (m *model) resume(c *class) {
	stamp, stale := 0, false
	for _, t := range c.near {
		stamp += t.shifts
	}
	// A pod that leaves a hostname's domain frees only its own node, which reconsider sees to.
	shared := func(t *tally) {
		if !t.key.coarse && !t.key.isHostname() {
			stamp += t.drops
		}
	}
	for _, t := range c.avoids {
		shared(t)
	}
	if c.misfits == nil {
		c.misfits = make([]int32, m.pools)
	}
	s := &c.search
	if s.cursors == nil {
		s.cursors, s.until, stale = make([]int32, m.pools), make([]int, len(c.spreads)), true
	}
	for i, spread := range c.spreads {
		shared(spread.tally)
		stale = stale || spread.least(spread.minDomains) >= s.until[i]
	}
	if stale || stamp != s.stamp {
		s.restart()
		s.stamp = stamp
	}
}

func (s *search) restart() {
	clear(s.cursors)
	for i := range s.until {
		s.until[i] = math.MaxInt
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
	own, shared := &c.search.cursors[p.id], &c.misfits[p.id]
	*own = max(*own, *shared)
	if int(*own) >= limit || c.obstacleOn(p.nodes[0], true).exists() {
		return nil
	}
	for ; ; *own++ {
		next := p.nextWithRoom(*own, c.requests)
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
		} else if c.clearOfNeighbours(n) {
			return n
		}
	}
}

// clearOfNeighbours checks the rules on keys that aren't coarse, and notes when a spread would let the node through.
func (c *class) clearOfNeighbours(n *node) bool {
	o := c.obstacleOn(n, false)
	if o.until > 0 {
		c.search.until[o.spread] = min(c.search.until[o.spread], o.until)
	}
	return !o.exists()
}

// reconsider takes the cursors back to a node that has got room back.
func (c *class) reconsider(n *node) {
	if n.pool == nil || c.search.cursors == nil || !c.fits(n) {
		return
	}
	own, shared := &c.search.cursors[n.pool.id], &c.misfits[n.pool.id]
	*shared = min(*shared, n.slot)
	if c.clearOfNeighbours(n) {
		*own = min(*own, n.slot)
	}
}

// move is a pod put on a node.
type move struct {
	*ticket
	class *class
	node  *node
}

func placements(batches ...[]move) []Placement {
	total := 0
	for _, moves := range batches {
		total += len(moves)
	}
	all := slices.Grow([]Placement(nil), total)
	for _, moves := range batches {
		for _, mv := range moves {
			all = append(all, Placement{Pod: mv.pod, Node: mv.node.name, Group: mv.node.groupName, Stage: mv.node.stage})
		}
	}
	return all
}

func undo(moves []move) {
	for _, mv := range slices.Backward(moves) {
		mv.node.put(mv.class.footprint(), -1)
	}
}

// pack puts the classes' pods where choose says, until it finds a node for no more of them, and returns the moves.
func (m *model) pack(queue []*class, choose func(*class) *node) []move {
	pods := 0
	for _, c := range queue {
		c.placed, c.unplaced = 0, 0
		pods += len(c.pods)
	}
	for _, c := range queue {
		c.unplaced += len(c.pods)
		for _, t := range c.near {
			if t.key.isHostname() {
				t.followers = append(t.followers, c)
			}
		}
	}
	moves := make([]move, 0, pods)
	// done places what it can of a class, and reports whether there is no use in trying again.
	done := func(c *class) bool {
		for c.waiting() > 0 {
			m.resume(c)
			n := choose(c)
			if n == nil {
				return len(c.near)+len(c.spreads) == 0
			}
			moves = place(moves, c, n)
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
		for (i == len(queue)-1 || queue[i+1].priority != c.priority) && settled < len(moves) {
			settled = len(moves)
			stuck = slices.DeleteFunc(stuck, done)
		}
	}
	for _, c := range queue {
		for _, t := range c.near {
			t.followers = nil
		}
	}
	return moves
}

// place puts the class's next pod on the node. Pods that must share a node with it follow at once, while there is room.
func place(moves []move, c *class, n *node) []move {
	moves = append(moves, move{c.pods[c.placed], c, n})
	c.placed++
	c.unplaced--
	n.put(c.footprint(), 1)
	var followers []*class
	for _, f := range c.matches {
		for _, t := range f.members {
			if len(t.followers) > 0 && t.counts[n.hostname] == 1 {
				followers = append(followers, t.followers...)
			}
		}
	}
	slices.SortFunc(followers, compareClasses)
	for _, f := range followers {
		for f != c && f.priority >= c.priority && f.waiting() > 0 && f.fits(n) && !f.obstacle(n).exists() {
			moves = place(moves, f, n)
		}
	}
	return moves
}
