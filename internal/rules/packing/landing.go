package packing

import (
	"cmp"
	"hash/crc32"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// landing shows that the pods which a scale-in moves find room in any order, whichever nodes the others take. It sees
// the cluster without them, and may doubt a pod that is safe, but never the other way round.
type landing struct {
	sites  []*site
	movers []mover
	// width is the number of the model's resources.
	width int
	// work counts the looks at a node or a class.
	work int

	// Buffers that each trial reuses.
	open    []*site
	rivals  []rival
	contest contest
}

// site is a node that takes pods unless it is chosen.
type site struct {
	*node
	settled pods.Node
	order   uint32
}

// mover is the pods of one class that have to move.
type mover struct {
	*class
	count   int
	example *corev1.Pod
	// unsure says that they might find no room even if no node were chosen.
	unsure bool
	// wave is 0 if they may come at any time. Otherwise they are evicted only once those of all higher waves have nodes.
	wave int
}

// wave puts classes of about the same size together. A drain evicts critical pods last, whatever their size.
func (c *class) wave() int {
	if c.Priority >= pods.BuiltInPriorities["system-cluster-critical"] {
		return 1
	}
	return 2 + bits.Len64(uint64(max(0, c.size())))
}

func newLanding(nodes []*node, width int) *landing {
	l, sites := &landing{width: width}, make([]site, 0, len(nodes))
	for _, n := range nodes {
		if !n.closed {
			sites = append(sites, site{n, n.Settled(), crc32.ChecksumIEEE([]byte(n.name))})
			l.sites = append(l.sites, &sites[len(sites)-1])
		}
	}
	l.open = make([]*site, 0, len(sites))
	// Names run group by group. In this order the first few are a sample of all.
	slices.SortFunc(l.sites, func(a, b *site) int {
		if a.order != b.order {
			return cmp.Compare(a.order, b.order)
		}
		return cmp.Compare(a.name, b.name)
	})
	return l
}

func moversOf(queue []*class) []mover {
	movers := make([]mover, len(queue))
	for i, c := range queue {
		movers[i] = mover{class: c, count: len(c.pods), example: c.pods[0].pod}
	}
	return movers
}

// evictedOf is the movers of a queue, less the pods that were moving before they were put on the drained nodes.
func evictedOf(movable []podToPlace, queue []*class, largestFirst bool) []mover {
	movers := moversOf(queue)
	for i := range movers {
		if largestFirst {
			movers[i].wave = movers[i].class.wave()
		}
	}
	for _, t := range movable {
		if t.moving {
			movers[slices.Index(queue, t.class)].count--
		}
	}
	return slices.DeleteFunc(movers, func(m mover) bool { return m.count == 0 })
}

// admits reports whether a pod of the class could land on the site, if affinity and spread let it.
func (s *site) admits(c *class) bool { return c.Fits(&s.settled) && !c.AvoidsSettled(&s.settled) }

// start takes the pods that need room in any case. Those that fit no node take no part.
func (l *landing) start(waiting []mover) {
	l.movers = slices.DeleteFunc(waiting, func(m mover) bool {
		return !slices.ContainsFunc(l.sites, func(s *site) bool { return s.admits(m.class) })
	})
	for i := range l.movers {
		l.movers[i].unsure = !l.isSafe(l.movers[i].class)
	}
	l.work = 0
}

// admit adds the pods of nodes that have been closed. If some pod might then find no room, it returns that one instead.
func (l *landing) admit(nodes []*node, evicted []mover) *corev1.Pod {
	before := l.movers
	l.movers = slices.Clone(evicted)
	for _, m := range before {
		if i := slices.IndexFunc(evicted, func(e mover) bool { return e.class == m.class }); i >= 0 {
			l.movers[i].count, l.movers[i].wave = l.movers[i].count+m.count, 0
		} else {
			l.movers = append(l.movers, m)
		}
	}
	for _, m := range l.movers {
		if (!m.unsure || l.isWorse(m.class, nodes, evicted)) && !l.isSafe(m.class) {
			l.movers = before
			return m.example
		}
	}
	return nil
}

// isWorse reports whether the class could have used one of the nodes, or their evicted pods could get in the way.
func (l *landing) isWorse(c *class, nodes []*node, evicted []mover) bool {
	var open []*site
	usable := false
	for _, s := range l.sites {
		if (!s.closed || slices.Contains(nodes, s.node)) && s.admits(c) && c.mayLandOn(s, l.movers) {
			if usable = true; s.closed {
				return true
			}
			open = append(open, s)
		}
	}
	l.work += len(l.sites)
	return usable && slices.ContainsFunc(evicted, func(m mover) bool {
		return c.isTiedTo(m.class) || slices.ContainsFunc(open, func(s *site) bool { return s.admits(m.class) })
	})
}

// mayLandOn reports whether the class's affinity and spread could ever be met on the site.
func (c *class) mayLandOn(s *site, movers []mover) bool {
	if !c.HasSettledAffinity(&s.settled) && !slices.ContainsFunc(movers, func(m mover) bool { return c.HasAffinityTo(m.Class) }) {
		return false
	}
	for _, spread := range c.SettledSpreads() {
		raisesMinimum := func(m mover) bool { return spread.Counts(m.Class) && (m.class != c || m.count > 1) }
		domain, ok := s.Domain(spread.Key)
		if !ok || spread.In(domain) > spread.Least+spread.Skew && !slices.ContainsFunc(movers, raisesMinimum) {
			return false
		}
	}
	return true
}

// isTiedTo reports whether a pod of the other class can matter to the class from a node that the class can't use.
func (c *class) isTiedTo(other *class) bool {
	_, wider := c.Clashes(other.Class)
	return len(wider) > 0 || c.HasAffinityTo(other.Class) || c.ClaimsSpanNodes() && other.HasClaims() ||
		slices.ContainsFunc(c.SettledSpreads(), func(s pods.SettledSpread) bool { return s.Counts(other.Class) })
}

// isSafe reports whether a pod of the class is sure to find room. A sample of the sites usually shows it.
func (l *landing) isSafe(c *class) bool {
	anchored := l.anchoredLeaders(c)
	t := l.newTrial(c)
	open, sample := l.open[:0], 16
	for _, s := range l.sites {
		if l.work++; s.closed || !s.admits(c) {
			continue
		}
		if open = append(open, s); len(open) == sample {
			if t.safeBySettledPods(open) {
				return true
			}
			sample *= 4
		}
	}
	t.thorough = true
	return t.safeBySettledPods(open) || t.safeByFollowing(open, anchored)
}
