package packing

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// scaleOut packs the waiting pods, as often as it takes to settle on the nodes to add.
type scaleOut struct {
	*model
	existing []*pool
	queue    []*class
	// last are the moves that the model holds.
	last []move
	// sizes says that there is a choice of sizes. Order is then the queue of the present round.
	sizes bool
	order []*class
	// equals is a buffer.
	equals []groupScore
}

// round is the outcome of packing once. Its lists of numbers and reasons follow the model's groups.
type round struct {
	moves []move
	// used is how many nodes without an object got pods, and add how many to ask for, spares included.
	used, add []int
	passed    [][]Reason
	left      []leftover
	// resized has the added nodes that count under another offering than their own.
	resized map[*node]*group
	// unordered is how many nodes got pods without being on their way, and needsMore has those pods' classes.
	unordered int
	needsMore map[*class]bool
}

type leftover struct {
	class   *class
	placed  int
	reasons []Reason
}

const maxRounds = 6

// settle packs again with the answer taken to be on its way, until the answer stays the same. The scheduler will see
// all of the new nodes, whose domains change what a spread allows, and the next call must find nothing to add.
// If it keeps changing, the first answer is used, since the later ones rely on nodes that they don't ask for.
func (so *scaleOut) settle() (r round, settled bool) {
	extra := make([]int, len(so.groups))
	first := so.attempt(extra)
	r = first
	for rounds := 1; !slices.Equal(r.add, extra); rounds++ {
		if rounds == maxRounds {
			return first, false
		}
		extra = r.add
		r = so.attempt(extra)
	}
	return r, true
}

// attempt packs in the queue's order. A pod that could go anywhere may then take the node that is on its way for a
// pod with fewer choices. So if more nodes seem needed, it tries again with the pods that needed them first.
func (so *scaleOut) attempt(extra []int) round {
	first := so.round(so.queue, extra)
	onItsWay := func(mv move) bool {
		return mv.node.stage != Existing && mv.node.serial <= mv.node.group.ordered && !first.needsMore[mv.class]
	}
	if first.unordered == 0 || !slices.ContainsFunc(first.moves, onItsWay) {
		return first
	}
	turn := func(c *class) int {
		if first.needsMore[c] {
			return 0
		}
		return 1
	}
	queue := slices.Clone(so.queue)
	slices.SortStableFunc(queue, func(a, b *class) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), turn(a)-turn(b)) })
	second := so.round(queue, extra)
	if second.unordered < first.unordered && len(second.moves) >= len(first.moves) {
		return second
	}
	return first
}

func (so *scaleOut) round(queue []*class, extra []int) round {
	if so.reset(extra); so.sizes {
		so.countUnhoused(queue)
		so.reset(extra)
	}
	so.last = so.pack(queue, so.choose, so.isOverruled)
	r := round{moves: so.last, needsMore: map[*class]bool{}, add: make([]int, len(so.groups))}
	for _, g := range so.groups {
		used := max(0, g.opened-g.starting)
		r.used, r.passed = append(r.used, used), append(r.passed, g.passed)
		r.unordered += max(0, used-g.ordered)
	}
	if so.sizes {
		r.resized = so.rightSize(r.moves)
	}
	for n, g := range r.resized {
		// An unused node that is coming may be of that offering, and then none is added for this one.
		r.used[n.group.index]--
		r.used[g.index]++
	}
	for _, o := range so.owners {
		o.toAdd(r.used, r.add)
	}
	for _, mv := range r.moves {
		if mv.node.serial > 0 && mv.node.serial > mv.node.group.ordered {
			r.needsMore[mv.class] = true
		}
	}
	for _, c := range queue {
		if c.waiting() > 0 {
			l := leftover{class: c, placed: c.placed}
			for _, o := range so.owners {
				l.reasons = append(l.reasons, Reason{o.name(), so.whyNot(o, c)})
			}
			r.left = append(r.left, l)
		}
	}
	return r
}

// countUnhoused packs onto the existing nodes alone, to see what is left for new ones.
func (so *scaleOut) countUnhoused(queue []*class) {
	so.order, so.last = queue, so.pack(queue, so.chooseExisting, so.isOverruled)
	for i, c := range queue {
		c.turn, c.unhoused = i, c.waiting()
	}
}

// reset takes the last round back, and puts the nodes that are on their way into the cluster.
func (so *scaleOut) reset(extra []int) {
	undo(so.last)
	for _, c := range so.queue {
		c.seen = pods.SeenConflicts{}
		clear(c.cursors)
		clear(c.misfits)
		c.ranking = nil
	}
	for i, g := range so.groups {
		g.opened, g.passed = 0, nil
		if g.blank == nil {
			continue
		}
		g.ordered = g.Coming + extra[i]
		// A spare stays out until a pod needs it. As an empty domain it would draw pods that spread over hostnames, and
		// each call would order another.
		present := max(0, g.ordered-g.Spare)
		if g.Doubt > 0 {
			// So does a node that may never come. A spread would wait for it, and get no node in the other zones.
			present = 0
		}
		for g.planned() > present {
			so.dropLastNode(g)
		}
		for g.planned() < present {
			so.addNextNode(g)
		}
	}
}

// choose finds a node for the class's next pod. It opens nodes that are on their way one at a time and best group
// first, just as it adds new ones, so that a later call packs them the way that they were meant.
func (so *scaleOut) choose(c *class) *node {
	if n := so.chooseExisting(c); n != nil {
		return n
	}
	if c.ranking == nil {
		c.ranking = so.rank(c)
	}
	for ranking := c.ranking; len(ranking) > 0; {
		equal := 1
		for equal < len(ranking) && ranking[equal].Doubt == ranking[0].Doubt {
			equal++
		}
		if n := so.chooseAmong(ranking[:equal], c); n != nil {
			return n
		}
		ranking = ranking[equal:]
	}
	return nil
}

func (so *scaleOut) chooseExisting(c *class) *node {
	for _, p := range so.existing {
		if so.isOverruled(c, p.nodes[0]) {
			continue
		}
		if n := c.firstFitIn(p, len(p.nodes)); n != nil {
			return n
		}
	}
	return nil
}

// isOverruled reports whether the scheduler has had the chance to bind the class's pods to the node, and hasn't.
func (so *scaleOut) isOverruled(c *class, n *node) bool {
	return n.stage == Existing && c.RefusalOf(so.overruled) != ""
}

// chooseAmong is choose for groups that are equally in doubt.
func (so *scaleOut) chooseAmong(ranking []groupScore, c *class) *node {
	for _, o := range ranking {
		if n := c.firstFit(o.doubted); n != nil {
			return n
		}
	}
	for _, o := range ranking {
		if n := c.firstFitIn(o.pool, o.opened); n != nil {
			return n
		}
	}
	if n := so.openBest(ranking, c, so.nextOnItsWay); n != nil {
		return n
	}
	return so.openBest(ranking, c, so.nextToAdd)
}

func (so *scaleOut) nextOnItsWay(o groupScore, c *class) *node {
	// The nodes without an object are all alike, so only the first needs a try.
	if n := c.firstFitIn(o.pool, min(len(o.pool.nodes), max(o.opened, o.starting)+1)); n != nil {
		return n
	}
	if o.planned() < o.ordered && so.nextTakes(o, c) {
		return o.next()
	}
	return nil
}

func (so *scaleOut) nextToAdd(o groupScore, c *class) *node {
	if o.hasRoom(o.added) && so.nextTakes(o, c) {
		return o.next()
	}
	return nil
}

// openBest opens the next node of the best group that has one for the class.
func (so *scaleOut) openBest(ranking []groupScore, c *class, next func(groupScore, *class) *node) *node {
	equals := so.equals[:0]
	for _, o := range ranking {
		if len(equals) > 0 && (compareSuitability(o, equals[0]) != 0 || !so.sizes && equals[0].Peers == "") {
			break
		}
		if next(o, c) != nil {
			equals = append(equals, o)
		}
	}
	if so.equals = equals; len(equals) == 0 {
		return nil
	}
	best := so.pick(equals, c)
	return so.open(c, best, next(best, c))
}

// nextTakes reports whether one more node would take the pod. It wouldn't if a like node that is still empty didn't.
func (so *scaleOut) nextTakes(o groupScore, c *class) bool {
	allOpened := o.planned() <= max(0, o.opened-o.starting)
	// Since the ranking, other pods may have taken networked devices, or tied a shared claim to their node.
	return o.fits && allOpened && (!c.HasClaims() || c.fits(o.blank)) && !so.conflictOnNext(o.group, c).Exists()
}

func (so *scaleOut) open(c *class, o groupScore, n *node) *node {
	if n.serial == o.Coming+1 {
		o.passed = so.passedOver(c, o)
	}
	if n.pool == nil {
		so.addNextNode(o.group)
	}
	o.opened = int(n.slot) + 1
	return n
}
