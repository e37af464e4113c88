package pods

import (
	"maps"
	"slices"
)

// Settle starts a second view of the model, which leaves out the pods whose Usage is Moving. It shows what holds
// wherever those land. Call it once, after ClassOf and before any of them is placed.
func (m *Model) Settle() {
	for _, t := range m.allCounters {
		settled := *t
		settled.counts, settled.domainsWith = maps.Clone(t.counts), slices.Clone(t.domainsWith)
		t.settled = &settled
	}
}

// Settled returns a copy of the node that keeps the room that it has now, and sees no moving pod's devices.
func (n *Node) Settled() Node {
	settled := n.Clone(n.hostname)
	settled.name, settled.devices, settled.settled = n.name, n.devices, true
	return settled
}

// AvoidsSettled reports whether anti-affinity keeps the class off the node, wherever the moving pods land.
func (c *Class) AvoidsSettled(n *Node) bool {
	return slices.ContainsFunc(c.avoids, func(t *counter) bool { count, _ := t.settled.on(n); return count > 0 })
}

// Clashes reports whether host ports or anti-affinity keep the class off the node of a pod of the other. It also
// returns the wider keys in whose domains anti-affinity keeps them apart.
func (c *Class) Clashes(other *Class) (onNode bool, wider []*TopologyKey) {
	for _, t := range c.avoids {
		counts := func(s *Selector) bool { return slices.Contains(s.forAntiAffinity, t) }
		switch {
		case !slices.Contains(other.repels, t) && !slices.ContainsFunc(other.Matches, counts):
		case t.key.IsHostname():
			onNode = true
		case !slices.Contains(wider, t.key):
			wider = append(wider, t.key)
		}
	}
	for _, port := range c.Ports {
		onNode = onNode || slices.ContainsFunc(other.Ports, port.conflictsWith)
	}
	return onNode, wider
}

// AffinityKeys lists the keys of the class's required pod affinity.
func (c *Class) AffinityKeys() (keys []*TopologyKey) {
	for _, t := range c.affinity {
		keys = append(keys, t.key)
	}
	return keys
}

// HasAffinityTo reports whether a pod of the other class meets the class's required pod affinity.
func (c *Class) HasAffinityTo(other *Class) bool {
	return c.affinitySelector != nil && slices.Contains(other.Matches, c.affinitySelector)
}

// HasSettledAffinity reports whether pods that don't move meet the class's affinity on the node, if it has any.
func (c *Class) HasSettledAffinity(n *Node) bool {
	return !slices.ContainsFunc(c.affinity, func(t *counter) bool { count, _ := t.settled.on(n); return count == 0 })
}

// MayBeFirst reports whether the class has affinity to its own kind, of which every pod is moving.
func (c *Class) MayBeFirst() bool {
	return c.HasAffinityTo(c) && !slices.ContainsFunc(c.affinity, func(t *counter) bool { return len(t.settled.counts) > 0 })
}

// SettledSpread is one of a class's spread constraints, over the pods that don't move.
type SettledSpread struct {
	Key *TopologyKey
	// Skew is by how much a domain may exceed the emptiest, and still take a pod of the class.
	Skew int
	// Least is the count of the emptiest domain. Moving pods can only raise it.
	Least int

	spread spread
}

// SettledSpreads returns the class's constraints as they stand now.
func (c *Class) SettledSpreads() (spreads []SettledSpread) {
	for _, s := range c.spreads {
		settled := SettledSpread{Key: s.key, Skew: s.maxSkew, Least: s.settled.least(s.minDomains), spread: s}
		if settled.Counts(c) {
			settled.Skew--
		}
		spreads = append(spreads, settled)
	}
	return spreads
}

// Counts reports whether the constraint counts the class's pods.
func (s *SettledSpread) Counts(c *Class) bool { return slices.Contains(c.Matches, s.spread.selector) }

// In returns the domain's count.
func (s *SettledSpread) In(domain string) int { return s.spread.settled.counts[domain] }

// LeastOutside returns the least count among the other domains, and whether anything outside holds the minimum down.
func (s *SettledSpread) LeastOutside(domains map[string]bool) (least int, found bool) {
	if len(s.spread.eligible.nodesIn) < s.spread.minDomains {
		return 0, true
	}
	for domain := range s.spread.eligible.nodesIn {
		if !domains[domain] && (!found || s.In(domain) < least) {
			least, found = s.In(domain), true
		}
	}
	return least, found
}
