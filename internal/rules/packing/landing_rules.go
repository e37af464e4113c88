package packing

import (
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// trial asks whether the other movers, its rivals, can leave one pod without room. One runs at a time.
type trial struct {
	*landing
	class   *class
	spreads []pods.SettledSpread
	// sharesClaim says that a rival's landing ties one of the pod's resource claims to a node.
	sharesClaim bool
	// thorough allows the costly steps, which aren't worth it on a sample.
	thorough bool
}

// rival is a mover, and what one of its pods does to the pod on trial.
type rival struct {
	*class
	count int
	// takes is what it takes of a node's room.
	takes pods.Amounts
	// devices is the most that it takes, and alike says that it asks for the same ones.
	devices int
	alike   bool
	// clashes says that it closes its node, and wider has the keys whose whole domain it closes.
	clashes bool
	wider   []*pods.TopologyKey
}

func (l *landing) newTrial(c *class) *trial {
	l.rivals = l.rivals[:0]
	t := &trial{landing: l, class: c, spreads: c.SettledSpreads()}
	l.work += len(l.movers)
	wave := l.movers[slices.IndexFunc(l.movers, func(m mover) bool { return m.class == c })].wave
	for _, m := range l.movers {
		if 0 < m.wave && m.wave < wave {
			continue
		}
		r := rival{class: m.class, count: m.count, takes: m.RequestsBeside(c.Shape)}
		if m.class == c {
			r.count--
		}
		if r.count > 0 {
			r.devices, r.alike = m.DevicesBeside(c.Shape)
			r.clashes, r.wider = c.Clashes(m.Class)
			t.rivals, t.sharesClaim = append(t.rivals, r), t.sharesClaim || c.SharesClaimWith(m.Shape)
		}
	}
	return t
}

func only(sites []*site, keep func(*site) bool) []*site {
	return slices.DeleteFunc(slices.Clone(sites), func(s *site) bool { return !keep(s) })
}

// safeBySettledPods tries the sites on which the pod needs no rival to come first.
func (t *trial) safeBySettledPods(open []*site) bool {
	if len(t.class.AffinityKeys()) > 0 {
		open = only(open, func(s *site) bool { return t.class.HasSettledAffinity(&s.settled) })
	}
	return !t.sharesClaim && t.safeWithSpread(open)
}

// safeByFollowing is for a pod that goes where the first of some rivals lands, because of its affinity or a shared
// resource claim. It must then be safe beside every site that such a leader could take.
func (t *trial) safeByFollowing(open []*site, anchored []*class) bool {
	c, keys := t.class, t.class.AffinityKeys()
	leads := func(r rival) bool { return c.HasAffinityTo(r.Class) }
	// A leader with affinity of its own may be waiting too.
	sure := func(r rival) bool {
		return leads(r) && (len(r.AffinityKeys()) == 0 || slices.Contains(anchored, r.class)) && !t.isUnsure(r.class)
	}
	place := func(s *site) string { return string(domainsOf(nil, s.node, keys)) }
	switch {
	case t.sharesClaim:
		open = only(open, func(s *site) bool { return c.HasSettledAffinity(&s.settled) })
		leads, place = func(r rival) bool { return c.SharesClaimWith(r.Shape) }, func(s *site) string { return s.name }
	case c.MayBeFirst() || slices.ContainsFunc(t.rivals, sure):
		open = only(open, func(s *site) bool {
			return !slices.ContainsFunc(keys, func(key *pods.TopologyKey) bool { _, ok := s.Domain(key); return !ok })
		})
	default:
		return false
	}
	if !t.safeWithSpread(open) {
		return false
	}
	beside, shown := map[string][]*site{}, map[string]bool{}
	for _, s := range open {
		beside[place(s)] = append(beside[place(s)], s)
	}
	leaders := slices.DeleteFunc(slices.Clone(t.rivals), func(r rival) bool { return !leads(r) })
	for _, s := range t.sites {
		t.work += len(leaders)
		if s.closed || !slices.ContainsFunc(leaders, func(r rival) bool { return s.admits(r.class) }) || shown[place(s)] {
			continue
		}
		if shown[place(s)] = true; !t.safeWithSpread(beside[place(s)]) {
			return false
		}
	}
	return true
}

// anchoredLeaders returns the movers that the class follows, and that have affinity which pods that stay are sure to meet.
func (l *landing) anchoredLeaders(c *class) (anchored []*class) {
	for _, m := range l.movers {
		if m.class == c || len(m.AffinityKeys()) == 0 || !c.HasAffinityTo(m.Class) {
			continue
		}
		l.work += len(l.sites)
		if l.newTrial(m.class).safeBySettledPods(only(l.sites, func(s *site) bool { return !s.closed && s.admits(m.class) })) {
			anchored = append(anchored, m.class)
		}
	}
	return anchored
}

func (l *landing) isUnsure(c *class) bool {
	return slices.ContainsFunc(l.movers, func(m mover) bool { return m.class == c && m.unsure })
}

// safeWithSpread first takes each spread's minimum to stay where it is. Failing that, it lets one of them rise.
func (t *trial) safeWithSpread(open []*site) bool {
	if t.hasRoom(open, t.spreads) {
		return true
	}
	for i := range t.spreads {
		if (t.thorough || !t.spreads[i].Key.IsHostname()) && t.safeAsMinimumRises(open, i) {
			return true
		}
	}
	return false
}

// safeAsMinimumRises finds the domains that are sure to have room. A spread always allows its emptiest domain, so the
// pod is stuck only if the rivals fill each of those beyond the skew over some domain that isn't among them.
func (t *trial) safeAsMinimumRises(open []*site, i int) bool {
	spread, others := &t.spreads[i], slices.Delete(slices.Clone(t.spreads), i, i+1)
	within, roomy := map[string][]*site{}, map[string]bool{}
	for _, s := range open {
		if domain, ok := s.Domain(spread.Key); ok {
			within[domain] = append(within[domain], s)
		}
	}
	for domain, sites := range within {
		if t.hasRoom(sites, others) {
			roomy[domain] = true
		}
	}
	least, held := spread.LeastOutside(roomy)
	if !held {
		return len(roomy) > 0
	}
	needed := 0
	for domain := range roomy {
		needed += max(0, least+spread.Skew+1-spread.In(domain))
	}
	return needed > t.countRivals(func(r *rival) bool { return spread.Counts(r.Class) })
}

func (t *trial) countRivals(counts func(*rival) bool) (count int) {
	for i := range t.rivals {
		if counts(&t.rivals[i]) {
			count += t.rivals[i].count
		}
	}
	return count
}
