package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// TopologyKey is a label whose values divide nodes into domains.
type TopologyKey struct {
	name string
	// Coarse is set by a search that checks this key once for a whole domain, as is worth it for zones.
	Coarse bool
}

// IsHostname reports whether each node is a domain of its own.
func (k *TopologyKey) IsHostname() bool { return k.name == corev1.LabelHostname }

func (m *Model) key(name string) *TopologyKey {
	if m.Keys[name] == nil {
		m.Keys[name] = &TopologyKey{name: name}
	}
	return m.Keys[name]
}

// counter counts some set of pods in each domain of a key.
type counter struct {
	key *TopologyKey
	// eligible is set for a spread, which counts only on some nodes.
	eligible *eligibleNodes
	counts   map[string]int
	// domainsWith[n] is how many domains count n. No domain that has pods counts less than floor.
	domainsWith []int
	floor       int
	// flips goes up when a domain gets its first pod or loses its last, and removals when a domain loses any.
	flips, removals int
	// settled counts the same, but for moving pods. It is nil until Model.Settle.
	settled *counter
}

// counterIn returns the list's counter for the key and the nodes, and adds it if there is none.
func (m *Model) counterIn(list *[]*counter, keyName string, e *eligibleNodes) *counter {
	key := m.key(keyName)
	if i := slices.IndexFunc(*list, func(t *counter) bool { return t.key == key && t.eligible == e }); i >= 0 {
		return (*list)[i]
	}
	t := &counter{key: key, eligible: e, counts: map[string]int{}}
	*list, m.allCounters = append(*list, t), append(m.allCounters, t)
	return t
}

// add counts a pod on the node in, with 1, or out, with -1.
func (t *counter) add(n *Node, delta int, moving bool) {
	if t.settled != nil && !moving {
		t.settled.add(n, delta, false)
	}
	domain, ok := n.Domain(t.key)
	if !ok || t.eligible != nil && !t.eligible.includes(n) {
		return
	}
	before := t.counts[domain]
	after := before + delta
	if after == 0 {
		delete(t.counts, domain)
	} else {
		t.counts[domain] = after
	}
	if before == 0 || after == 0 {
		t.flips++
	}
	if delta < 0 {
		t.removals++
	}
	if t.eligible == nil {
		return
	}
	for len(t.domainsWith) <= after {
		t.domainsWith = append(t.domainsWith, 0)
	}
	t.domainsWith[before]--
	t.domainsWith[after]++
	t.floor = max(1, min(t.floor, after))
}

// on is the count in the node's domain, and whether the node has one.
func (t *counter) on(n *Node) (int, bool) {
	domain, ok := n.Domain(t.key)
	if !ok {
		return 0, false
	}
	return t.counts[domain], true
}

// least is the count of the emptiest domain, or zero while there are fewer than minDomains.
func (t *counter) least(minDomains int) int {
	if domains := len(t.eligible.nodesIn); domains < minDomains || len(t.counts) < domains {
		return 0
	}
	for t.domainsWith[t.floor] == 0 {
		t.floor++
	}
	return t.floor
}

// eligibleNodes are the nodes that a spread constraint takes into account, and their domains. Many constraints share them.
type eligibleNodes struct {
	key *TopologyKey
	// keys are those of all the pod's constraints. A node that lacks one is left out of each.
	keys   []string
	filter *NodeFilter
	// affinity and taints say which parts of the filter a node must pass.
	affinity, taints bool
	cache            nodeCache
	nodesIn          map[string]int
}

func (e *eligibleNodes) includes(n *Node) bool {
	if n.Draining && e.taints && !e.filter.tolerates(&CordonTaint) {
		return false
	}
	return e.cache.get(n, func() bool {
		lacks := func(key string) bool { _, ok := n.Object.Labels[key]; return !ok }
		return !slices.ContainsFunc(e.keys, lacks) &&
			(!e.affinity || e.filter.Selects(n.Object)) && (!e.taints || e.filter.Untolerated(n.Object) == nil)
	})
}

func (e *eligibleNodes) add(n *Node, delta int) {
	if !e.includes(n) {
		return
	}
	domain, _ := n.Domain(e.key)
	if e.nodesIn[domain] += delta; e.nodesIn[domain] == 0 {
		delete(e.nodesIn, domain)
	}
}
