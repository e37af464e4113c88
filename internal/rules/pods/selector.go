package pods

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selector is a set of pods that some rule speaks of: those that match all of its terms.
type Selector struct {
	id    int
	terms []term
	// invalid says that a label selector can't be read. No pod matches then.
	invalid bool
	// These count the pods that match.
	forAffinityAndSpread, forAntiAffinity []*counter
	// repelledBy counts the pods that have anti-affinity to those that match.
	repelledBy []*counter
}

type term struct {
	namespaces        []string
	namespaceSelector labels.Selector
	selector          labels.Selector
}

// indexKey is a namespace and a label that every pod of a selector has. Either is empty if the selector requires none.
type indexKey struct{ namespace, key, value string }

// selectorIndex finds the selectors that a pod matches, without trying them all.
type selectorIndex struct {
	known   map[string]*Selector
	byLabel map[indexKey][]*Selector
	keys    []string
	// anyNamespace and anyLabel say whether some index key lacks a namespace, or a label.
	anyNamespace, anyLabel bool
	namespaces             []*corev1.Namespace
	namespaceLabels        map[string]labels.Set
}

// of returns the selector for some terms of the owner.
func (x *selectorIndex) of(owner *corev1.Pod, terms ...corev1.PodAffinityTerm) *Selector {
	var key signature
	terms = slices.Clone(terms)
	for i := range terms {
		t := &terms[i]
		if len(t.Namespaces) == 0 && t.NamespaceSelector == nil {
			t.Namespaces = []string{owner.Namespace}
		}
		t.LabelSelector = withLabelKeys(t.LabelSelector, owner, t.MatchLabelKeys, metav1.LabelSelectorOpIn)
		t.LabelSelector = withLabelKeys(t.LabelSelector, owner, t.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
		key = key.texts(t.Namespaces).selector(t.NamespaceSelector).selector(t.LabelSelector)
	}
	return intern(x.known, key, func() *Selector {
		s := &Selector{id: len(x.known)}
		for _, t := range terms {
			selector, podsErr := metav1.LabelSelectorAsSelector(t.LabelSelector)
			namespaces, namespacesErr := metav1.LabelSelectorAsSelector(t.NamespaceSelector)
			if podsErr != nil || namespacesErr != nil {
				s.invalid = true
				return s
			}
			if t.NamespaceSelector == nil {
				namespaces = nil
			}
			s.terms = append(s.terms, term{t.Namespaces, namespaces, selector})
		}
		x.index(s)
		return s
	})
}

// index files s under the label that it requires and that the fewest others are filed under.
func (x *selectorIndex) index(s *Selector) {
	first := s.terms[0]
	requirements, selectable := first.selector.Requirements()
	if !selectable {
		return
	}
	var at indexKey
	if len(first.namespaces) == 1 && first.namespaceSelector == nil {
		at.namespace = first.namespaces[0]
	}
	values, least := []string{""}, -1
	for _, r := range requirements {
		if r.Operator() != selection.In && r.Operator() != selection.Equals {
			continue
		}
		wanted, others := r.Values().List(), 0
		for _, value := range wanted {
			others += len(x.byLabel[indexKey{at.namespace, r.Key(), value}])
		}
		if least < 0 || others < least {
			at.key, values, least = r.Key(), wanted, others
		}
	}
	for _, at.value = range values {
		x.byLabel[at] = append(x.byLabel[at], s)
	}
	x.anyNamespace = x.anyNamespace || at.namespace == ""
	x.anyLabel = x.anyLabel || at.key == ""
	if at.key != "" && !slices.Contains(x.keys, at.key) {
		x.keys = append(x.keys, at.key)
	}
}

// matching appends the selectors that the pod matches to into[:0], in the order of their ids.
func (x *selectorIndex) matching(into []*Selector, pod *corev1.Pod) []*Selector {
	into = into[:0]
	try := func(at indexKey) {
		for _, s := range x.byLabel[at] {
			if x.matches(s, pod) {
				into = append(into, s)
			}
		}
	}
	under := func(key, value string) {
		try(indexKey{pod.Namespace, key, value})
		if x.anyNamespace && pod.Namespace != "" {
			try(indexKey{"", key, value})
		}
	}
	if x.anyLabel {
		under("", "")
	}
	for _, key := range x.keys {
		if value, ok := pod.Labels[key]; ok {
			under(key, value)
		}
	}
	slices.SortFunc(into, func(a, b *Selector) int { return cmp.Compare(a.id, b.id) })
	return into
}

func (x *selectorIndex) matches(s *Selector, pod *corev1.Pod) bool {
	for _, t := range s.terms {
		within := slices.Contains(t.namespaces, pod.Namespace) ||
			t.namespaceSelector != nil && t.namespaceSelector.Matches(x.labelsOf(pod.Namespace))
		if !within || !t.selector.Matches(labels.Set(pod.Labels)) {
			return false
		}
	}
	return true
}

func (x *selectorIndex) labelsOf(namespace string) labels.Set {
	if x.namespaceLabels == nil {
		x.namespaceLabels = make(map[string]labels.Set, len(x.namespaces))
		for _, ns := range x.namespaces {
			x.namespaceLabels[ns.Name] = ns.Labels
		}
	}
	if set, listed := x.namespaceLabels[namespace]; listed {
		return set
	}
	return labels.Set{corev1.LabelMetadataName: namespace}
}

// withLabelKeys narrows a selector to the pods that have, or don't have, the owner's values of the keys. The API server
// does this when it creates a pod, and a key that it has merged keeps its value even if the pod's label has changed.
func withLabelKeys(selector *metav1.LabelSelector, owner *corev1.Pod, keys []string, op metav1.LabelSelectorOperator) *metav1.LabelSelector {
	for _, key := range keys {
		value, ok := owner.Labels[key]
		merged := func(e metav1.LabelSelectorRequirement) bool {
			return e.Key == key && e.Operator == op && len(e.Values) == 1
		}
		if ok && selector != nil && !slices.ContainsFunc(selector.MatchExpressions, merged) {
			selector = selector.DeepCopy()
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: op, Values: []string{value}})
		}
	}
	return selector
}
