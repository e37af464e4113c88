package packing

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// rules are what a pod demands of the pods around it.
type rules struct {
	// near has a tally for each affinity term. All count the pods that match every term, which are the friends.
	near    []*tally
	friends *filter
	// apart count the pods that its anti-affinity names, and repels count the pod itself as their enemy.
	apart, repels []*tally
	spreads       []spread
	invalid       bool
}

type spread struct {
	*tally
	filter              *filter
	maxSkew, minDomains int
}

func minDomains(c *corev1.TopologySpreadConstraint) int {
	if c.MinDomains == nil {
		return 1
	}
	return max(1, int(*c.MinDomains))
}

func honoursAffinity(c *corev1.TopologySpreadConstraint) bool {
	return c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
}

func honoursTaints(c *corev1.TopologySpreadConstraint) bool {
	return c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
}

func (m *model) key(name string) *topologyKey {
	if m.keys[name] == nil {
		m.keys[name] = &topologyKey{name: name}
	}
	return m.keys[name]
}

func (m *model) rulesOf(pod *corev1.Pod, r *reach) rules {
	made := rules{repels: m.repelsOf(pod)}
	filterOf := func(terms ...corev1.PodAffinityTerm) *filter {
		f := m.filters.of(pod.Namespace, terms...)
		made.invalid = made.invalid || f.invalid
		m.countsPods = true
		return f
	}
	if terms := affinityTerms(pod); len(terms) > 0 {
		made.friends = filterOf(mergedTerms(pod, terms)...)
		for _, t := range terms {
			made.near = append(made.near, tallyIn(&made.friends.members, m.key(t.TopologyKey), nil))
		}
	}
	for _, t := range mergedTerms(pod, antiAffinityTerms(pod)) {
		made.apart = append(made.apart, tallyIn(&filterOf(t).shunned, m.key(t.TopologyKey), nil))
	}
	constraints := hardSpreads(pod)
	for i := range constraints {
		c := &constraints[i]
		selector := withLabelKeys(c.LabelSelector, pod, c.MatchLabelKeys, metav1.LabelSelectorOpIn)
		if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
			selector = nil // the scheduler counts no pod for an empty selector
		}
		f, l := filterOf(corev1.PodAffinityTerm{LabelSelector: selector}), m.layoutOf(pod, r, constraints, c)
		made.spreads = append(made.spreads, spread{tallyIn(&f.members, l.key, l), f, int(c.MaxSkew), minDomains(c)})
	}
	return made
}

// repelsOf returns the tallies in which a pod counts as an enemy.
func (m *model) repelsOf(pod *corev1.Pod) []*tally {
	terms := antiAffinityTerms(pod)
	if len(terms) == 0 {
		return nil
	}
	m.scratch = m.scratch[:0].podTerms(pod, terms)
	return intern(m.repels, m.scratch, func() (repels []*tally) {
		for _, t := range mergedTerms(pod, terms) {
			repels = append(repels, tallyIn(&m.filters.of(pod.Namespace, t).enemies, m.key(t.TopologyKey), nil))
		}
		return repels
	})
}

func (m *model) layoutOf(pod *corev1.Pod, r *reach, all []corev1.TopologySpreadConstraint, c *corev1.TopologySpreadConstraint) *layout {
	l := &layout{key: m.key(c.TopologyKey), reach: r, affinity: honoursAffinity(c), taints: honoursTaints(c)}
	for _, other := range all {
		l.keys = append(l.keys, other.TopologyKey)
	}
	s := signature{}.text(c.TopologyKey).texts(l.keys).flag(l.affinity).flag(l.taints)
	if l.affinity {
		s = s.nodeChoice(pod)
	}
	if l.taints {
		s = s.tolerations(pod.Spec.Tolerations)
	}
	return intern(m.knownLayouts, s, func() *layout {
		l.nodesIn = map[string]int{}
		m.layouts = append(m.layouts, l)
		return l
	})
}

// obstacle is a rule that keeps a pod off a node, as a sentence with a gap for its key. The zero value is none.
type obstacle struct {
	format string
	key    *topologyKey
	// For a spread: which one, and the count that its emptiest domain must reach for the obstacle to go.
	spread, until int
}

func (o obstacle) exists() bool { return o.key != nil }

func (o obstacle) String() string {
	if !o.exists() {
		return ""
	}
	return fmt.Sprintf(o.format, o.key.name)
}

// obstacleOn checks the class's rules on either the coarse keys or the others.
func (c *class) obstacleOn(n *node, coarse bool) obstacle {
	for _, t := range c.near {
		if t.key.coarse != coarse {
			continue
		}
		if count, ok := t.on(n); !ok {
			return obstacle{format: "a node lacks the label %s, which the pod's affinity needs", key: t.key}
		} else if count == 0 && !c.firstOfItsSet() {
			return obstacle{format: "the pod's affinity needs a pod that doesn't run in the same %s", key: t.key}
		}
	}
	for i, t := range c.avoids {
		if t.key.coarse != coarse {
			continue
		}
		if count, _ := t.on(n); count > 0 && i < len(c.apart) {
			return obstacle{format: "the pod's anti-affinity names a pod in the same %s", key: t.key}
		} else if count > 0 {
			return obstacle{format: "a pod in the same %s has anti-affinity to it", key: t.key}
		}
	}
	for i, s := range c.spreads {
		if s.key.coarse != coarse {
			continue
		}
		count, ok := s.on(n)
		if !ok {
			return obstacle{format: "a node lacks the label %s, which the pod spreads over", key: s.key}
		}
		if slices.Contains(c.matches, s.filter) {
			count++
		}
		if until := count - s.maxSkew; s.least(s.minDomains) < until {
			return obstacle{"the pod's spread over %s would be too uneven", s.key, i, until}
		}
	}
	return obstacle{}
}

func (c *class) obstacle(n *node) obstacle {
	if o := c.obstacleOn(n, true); o.exists() {
		return o
	}
	return c.obstacleOn(n, false)
}

// firstOfItsSet reports whether the pod is its own friend and has no other yet. Such a set may start anywhere.
func (c *class) firstOfItsSet() bool {
	return slices.Contains(c.matches, c.friends) && !slices.ContainsFunc(c.near, func(t *tally) bool { return len(t.counts) > 0 })
}
