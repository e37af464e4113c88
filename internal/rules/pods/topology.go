package pods

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// topologyRules are a pod's rules about other pods: affinity, anti-affinity and topology spread.
type topologyRules struct {
	// affinity has a counter for each required term. All count the pods of affinitySelector, which match every term.
	affinity         []*counter
	affinitySelector *Selector
	// antiAffinity counts the pods that its terms select. In repels the pod itself is counted, to keep those away.
	antiAffinity, repels []*counter
	spreads              []spread
	// zoneSpreads are the ScheduleAnyway constraints over zones, if the model reads them.
	zoneSpreads []spread
	preferences []preference
	invalid     bool
}

type spread struct {
	*counter
	selector            *Selector
	maxSkew, minDomains int
}

// preference gives a node its weight for each pod that is counted in the node's domain.
type preference struct {
	*counter
	weight int64
}

// spreadWeight makes a ScheduleAnyway constraint as strong as the strongest preferred anti-affinity.
const spreadWeight = -100

func affinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func antiAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// preferredTerms gives those of anti-affinity a negative weight.
func preferredTerms(pod *corev1.Pod) []corev1.WeightedPodAffinityTerm {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	terms := slices.Clone(ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution)
	for i := range terms {
		terms[i].Weight *= -1
	}
	return append(terms, ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution...)
}

func spreadConstraints(pod *corev1.Pod, when corev1.UnsatisfiableConstraintAction) []corev1.TopologySpreadConstraint {
	other := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable != when }
	all := pod.Spec.TopologySpreadConstraints
	if !slices.ContainsFunc(all, other) {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), other)
}

// SoftZoneSpreads returns the pod's ScheduleAnyway constraints over zones.
func SoftZoneSpreads(pod *corev1.Pod) (soft []corev1.TopologySpreadConstraint) {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if isSoftZoneSpread(c) {
			soft = append(soft, c)
		}
	}
	return soft
}

func isSoftZoneSpread(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.ScheduleAnyway && c.TopologyKey == corev1.LabelTopologyZone
}

func minDomains(c *corev1.TopologySpreadConstraint) int {
	return max(1, int(ptr.Deref(c.MinDomains, 1)))
}

func honoursAffinity(c *corev1.TopologySpreadConstraint) bool {
	return c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
}

func honoursTaints(c *corev1.TopologySpreadConstraint) bool {
	return c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
}

func (m *Model) rulesOf(pod *corev1.Pod, filter *NodeFilter) topologyRules {
	rules := topologyRules{repels: m.repelsOf(pod)}
	selectorOf := func(terms ...corev1.PodAffinityTerm) *Selector {
		s := m.selectors.of(pod, terms...)
		rules.invalid, m.countsPods = rules.invalid || s.invalid, true
		return s
	}
	spreadsOf := func(constraints []corev1.TopologySpreadConstraint) (spreads []spread) {
		for i := range constraints {
			c := &constraints[i]
			labels := withLabelKeys(c.LabelSelector, pod, c.MatchLabelKeys, metav1.LabelSelectorOpIn)
			if labels != nil && len(labels.MatchLabels)+len(labels.MatchExpressions) == 0 {
				labels = nil // The scheduler counts no pod for an empty selector.
			}
			s, eligible := selectorOf(corev1.PodAffinityTerm{LabelSelector: labels}), m.eligibleFor(pod, filter, constraints, c)
			spreads = append(spreads, spread{m.counterIn(&s.forAffinityAndSpread, c.TopologyKey, eligible), s, int(c.MaxSkew), minDomains(c)})
		}
		return spreads
	}
	if terms := affinityTerms(pod); len(terms) > 0 {
		rules.affinitySelector = selectorOf(terms...)
		for _, t := range terms {
			rules.affinity = append(rules.affinity, m.counterIn(&rules.affinitySelector.forAffinityAndSpread, t.TopologyKey, nil))
		}
	}
	for _, t := range antiAffinityTerms(pod) {
		rules.antiAffinity = append(rules.antiAffinity, m.counterIn(&selectorOf(t).forAntiAffinity, t.TopologyKey, nil))
	}
	rules.spreads = spreadsOf(spreadConstraints(pod, corev1.DoNotSchedule))
	if m.options.SoftZoneSpreads {
		// The scheduler binds the pod even if such a selector is not valid.
		invalid := rules.invalid
		rules.zoneSpreads = spreadsOf(SoftZoneSpreads(pod))
		rules.invalid = invalid
	}
	if m.options.Preferences {
		for _, t := range preferredTerms(pod) {
			c := m.counterIn(&selectorOf(t.PodAffinityTerm).forAffinityAndSpread, t.PodAffinityTerm.TopologyKey, nil)
			rules.preferences = append(rules.preferences, preference{c, int64(t.Weight)})
		}
		for _, s := range spreadsOf(spreadConstraints(pod, corev1.ScheduleAnyway)) {
			rules.preferences = append(rules.preferences, preference{s.counter, spreadWeight})
		}
	}
	return rules
}

// repelsOf returns the counters through which a pod's anti-affinity keeps other pods away.
func (m *Model) repelsOf(pod *corev1.Pod) []*counter {
	terms := antiAffinityTerms(pod)
	if len(terms) == 0 {
		return nil
	}
	m.scratch = m.scratch[:0].podTerms(pod, terms)
	return intern(m.knownRepels, m.scratch, func() (repels []*counter) {
		for _, t := range terms {
			repels = append(repels, m.counterIn(&m.selectors.of(pod, t).repelledBy, t.TopologyKey, nil))
		}
		return repels
	})
}

func (m *Model) eligibleFor(pod *corev1.Pod, filter *NodeFilter, all []corev1.TopologySpreadConstraint, c *corev1.TopologySpreadConstraint) *eligibleNodes {
	e := &eligibleNodes{key: m.key(c.TopologyKey), filter: filter, affinity: honoursAffinity(c), taints: honoursTaints(c)}
	for _, other := range all {
		e.keys = append(e.keys, other.TopologyKey)
	}
	s := signature{}.text(c.TopologyKey).texts(e.keys).flag(e.affinity).flag(e.taints)
	if e.affinity {
		s = s.nodeChoice(pod)
	}
	if e.taints {
		s = s.tolerations(pod.Spec.Tolerations)
	}
	return intern(m.knownEligible, s, func() *eligibleNodes {
		e.nodesIn = map[string]int{}
		m.eligible = append(m.eligible, e)
		return e
	})
}

// HasPreferences reports whether TopologyScore may tell nodes apart.
func (d *Demand) HasPreferences() bool { return len(d.preferences) > 0 }

// TopologyScore says how much the pod prefers the node for the pods around it. Higher is better.
func (d *Demand) TopologyScore(n *Node) (score int64) {
	for _, p := range d.preferences {
		count, ok := p.on(n)
		if !ok && p.eligible != nil {
			count = math.MaxInt32 // A node that lacks a spread's key comes last.
		}
		score += p.weight * int64(count)
	}
	return score
}

// SoftSkew is lower for the zones in which the pod's ScheduleAnyway constraints would rather have it.
func (d *Demand) SoftSkew(n *Node) (skew int) {
	for _, s := range d.zoneSpreads {
		count, _ := s.on(n)
		skew += count / max(1, s.maxSkew)
	}
	return skew
}
