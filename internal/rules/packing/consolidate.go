package packing

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Consolidation asks for the swap that saves most for the fewest evictions.
type Consolidation struct {
	// Costs has the nodes that may go, with what each costs in the unit of Group.Cost.
	Costs map[string]float64
	// MayLose says by how many nodes each group may shrink. A swap that removes more adds the group's cheapest nodes.
	MayLose map[string]int
	// MinSaving is the least share of the old nodes' cost that a swap has to save.
	MinSaving float64
	// EvictionCost is what moving a pod has to save, as a share of what room for an average pod costs.
	EvictionCost float64
	// Allows reports whether the caller could carry out a swap.
	Allows func(Swap) bool
}

const (
	// mostSwapped is the most nodes that one swap removes.
	mostSwapped = 64
	// mostTriedPods bounds a search, in pods that it packs.
	mostTriedPods = 100_000
)

// Consolidate returns the best swap that it finds and that passes WhyNot, or nil. It leaves out the nodes on their way.
func Consolidate(s Snapshot, request Consolidation) *Swap {
	if len(request.Costs) == 0 {
		return nil
	}
	search := newSwapSearch(s, request)
	search.run()
	best := search.bestThatPasses(s)
	if best == nil {
		best = search.smallerThatPasses(s)
	}
	if best == nil {
		return nil
	}
	return new(best.swap())
}

// option is a swap, with what it saves beyond the cost of its evictions.
type option struct {
	remove []*node
	add    []*group
	score  float64
}

func (o *option) swap() (swap Swap) {
	for _, n := range o.remove {
		swap.Remove = append(swap.Remove, n.name)
	}
	for _, g := range o.add {
		swap.Add = append(swap.Add, NewNode{g.Name, g.Offering})
	}
	return swap
}

type swapSearch struct {
	Consolidation

	si *scaleIn
	so *scaleOut
	// nodes are the candidates, starting with those that waste most for each pod to move.
	nodes []*node
	// eviction is the cost of one.
	eviction float64
	tried    map[string]*option
	found    []*option
	work     int
	// checksLeft counts the calls of WhyNot that it may still make.
	checksLeft int
}

func newSwapSearch(s Snapshot, request Consolidation) *swapSearch {
	s.Groups = slices.Clone(s.Groups)
	for i := range s.Groups {
		s.Groups[i].Coming = 0
	}
	names := slices.Sorted(maps.Keys(request.Costs))
	si := newScaleIn(&s, names, true)
	search := &swapSearch{Consolidation: request, si: si, so: &scaleOut{model: si.model, existing: si.destinations, sizes: si.hasChoice()}, tried: map[string]*option{}}
	waste, worth, count := map[*node]float64{}, 0.0, 0
	for _, name := range names {
		n := si.candidates[name]
		if n == nil || n.closed || n.group == nil || whyStuck([]*node{n}) != "" {
			continue
		}
		used := 0.0
		for _, t := range n.movable {
			used += si.worthOf(t.class)
		}
		search.nodes, waste[n] = append(search.nodes, n), (request.Costs[name]-used)/(float64(len(n.movable))+0.1)
		worth, count = worth+used, count+len(n.movable)
	}
	slices.SortStableFunc(search.nodes, func(a, b *node) int { return cmp.Compare(waste[b], waste[a]) })
	search.eviction = request.EvictionCost * worth / float64(max(1, count))
	return search
}

// run tries each node alone and each run of the first nodes. Then it improves the best by adding or dropping one node at a time.
func (s *swapSearch) run() {
	var best *option
	try := func(remove []*node) (better bool) {
		o := s.evaluate(remove)
		if better = o != nil && (best == nil || o.score > best.score); better {
			best = o
		}
		return better
	}
	var useful []*node
	for i, n := range s.nodes {
		if len(useful) == mostSwapped || s.work > mostTriedPods/2 {
			break
		}
		// A node whose pods can go nowhere would spoil every run that it is in.
		if try(s.nodes[i : i+1]); s.tried[n.name] != nil {
			useful = append(useful, n)
		}
	}
	for count := 2; count <= len(useful); count++ {
		try(useful[:count])
	}
	for improved := best != nil; improved; {
		improved = false
		for _, toggled := range useful {
			improved = try(slices.DeleteFunc(slices.Clone(useful), func(n *node) bool { return slices.Contains(best.remove, n) == (n == toggled) })) || improved
		}
	}
}

// evaluate returns nil unless the swap is possible and allowed. It may well save nothing.
func (s *swapSearch) evaluate(remove []*node) *option {
	key := strings.Join((&option{remove: remove}).swap().Remove, " ")
	if _, known := s.tried[key]; known || len(remove) == 0 || s.work > mostTriedPods {
		return nil
	}
	add, fits := s.newNodesFor(remove)
	if s.tried[key] = nil; !fits {
		return nil
	}
	s.tried[key] = &option{remove: remove, add: add}
	if !s.consider(s.tried[key]) {
		return nil
	}
	return s.tried[key]
}

// consider scores an option, and keeps it if it is worth while. It reports whether it is allowed.
func (s *swapSearch) consider(o *option) bool {
	if !s.Allows(o.swap()) {
		return false
	}
	if s.isWorthWhile(o) {
		s.found = append(s.found, o)
	}
	return true
}

// isWorthWhile also sets the option's score.
func (s *swapSearch) isWorthWhile(o *option) bool {
	before, after, evictions := 0.0, 0.0, 0
	for _, n := range o.remove {
		before, evictions = before+s.Costs[n.name], evictions+len(n.movable)
	}
	for _, g := range o.add {
		after += g.cost
	}
	o.score = before - after - s.eviction*float64(evictions)
	return o.score > 1e-9*before && before-after >= s.MinSaving*before
}

// newNodesFor packs the nodes' pods, and leaves the model as it was.
func (s *swapSearch) newNodesFor(remove []*node) (add []*group, fits bool) {
	so, none := s.so, make([]int, len(s.so.groups))
	movable, putBack := s.si.empty(remove)
	s.work += len(movable) + len(so.groups)
	lost := map[*owner]int{}
	leave := func(delta int) {
		for _, n := range remove {
			g := n.group
			g.countInZone(-delta)
			g.added.size, lost[g.owner] = g.added.size.Plus(g.Size, -delta), lost[g.owner]+delta
		}
	}
	leave(1)
	so.queue = enqueue(movable)
	r := so.round(so.queue, none)
	so.reset(none)
	for _, c := range so.queue {
		c.pods = c.pods[:0]
	}
	so.last, fits = nil, len(r.left) == 0
	keep := func(g *group) {
		add, lost[g.owner] = append(add, g), lost[g.owner]-1
		g.countInZone(1)
	}
	for _, g := range so.groups {
		for range r.add[g.index] {
			keep(g)
		}
	}
	for _, o := range so.owners {
		for fits && lost[o] > s.MayLose[o.name()] {
			if g := o.cheapest(); g != nil {
				keep(g)
			} else {
				fits = false
			}
		}
	}
	for _, g := range add {
		g.countInZone(-1)
	}
	leave(-1)
	putBack()
	return add, fits
}

// cheapest returns the cheapest offering in the zone with the fewest nodes, or nil if the owner can add none.
func (o *owner) cheapest() (best *group) {
	for _, g := range o.offerings {
		if g.room() > 0 && (best == nil || cmp.Or(g.Doubt-best.Doubt, o.zones[g.Zone]-o.zones[best.Zone], cmp.Compare(g.cost, best.cost)) < 0) {
			best = g
		}
	}
	return best
}
