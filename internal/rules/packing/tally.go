package packing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// topologyKey is a label whose values divide nodes into domains.
type topologyKey struct {
	name string
	// coarse says that it has few domains, as zones do. Pools are split by such keys, and judged whole.
	coarse bool
}

func (k *topologyKey) isHostname() bool { return k.name == corev1.LabelHostname }

// tally counts some set of pods in each domain of a key.
type tally struct {
	key *topologyKey
	// layout is set for a spread, which counts only on some nodes.
	layout *layout
	counts map[string]int
	// domainsWith[n] is how many domains count n, and none counts more than zero and less than floor.
	domainsWith []int
	floor       int
	// shifts goes up when a domain gets its first pod or loses its last, and drops when a domain loses any.
	shifts, drops int
	// followers wait for one of these pods to share a node with.
	followers []*class
}

// tallyIn returns the list's tally for the key and layout, and adds it if there is none.
func tallyIn(list *[]*tally, key *topologyKey, l *layout) *tally {
	if i := slices.IndexFunc(*list, func(t *tally) bool { return t.key == key && t.layout == l }); i >= 0 {
		return (*list)[i]
	}
	t := &tally{key: key, layout: l, counts: map[string]int{}}
	*list = append(*list, t)
	return t
}

// add counts a pod on the node in, with 1, or out, with -1.
func (t *tally) add(n *node, delta int) {
	domain, ok := n.domain(t.key)
	if !ok || t.layout != nil && !t.layout.includes(n) {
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
		t.shifts++
	}
	if delta < 0 {
		t.drops++
	}
	if t.layout == nil {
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
func (t *tally) on(n *node) (int, bool) {
	domain, ok := n.domain(t.key)
	if !ok {
		return 0, false
	}
	return t.counts[domain], true
}

// least is the count of the emptiest domain, or zero while there are fewer than minDomains.
func (t *tally) least(minDomains int) int {
	if domains := len(t.layout.nodesIn); domains < minDomains || len(t.counts) < domains {
		return 0
	}
	for t.domainsWith[t.floor] == 0 {
		t.floor++
	}
	return t.floor
}

// layout is the nodes that a spread constraint takes into account, and their domains. Many constraints share one.
type layout struct {
	key *topologyKey
	// keys are those of all the pod's constraints. A node that lacks one is left out of each.
	keys             []string
	reach            *reach
	affinity, taints bool
	verdicts         verdicts
	nodesIn          map[string]int
}

func (l *layout) includes(n *node) bool {
	if n.drained && l.taints && !l.reach.tolerates(&cordonTaint) {
		return false
	}
	return l.verdicts.of(n.site, func(s *site) bool {
		lacks := func(key string) bool { _, ok := s.object.Labels[key]; return !ok }
		return !slices.ContainsFunc(l.keys, lacks) &&
			(!l.affinity || l.reach.selects(s.object)) && (!l.taints || l.reach.untolerated(s.object) == nil)
	})
}

func (l *layout) add(n *node, delta int) {
	if !l.includes(n) {
		return
	}
	domain, _ := n.domain(l.key)
	if l.nodesIn[domain] += delta; l.nodesIn[domain] == 0 {
		delete(l.nodesIn, domain)
	}
}
