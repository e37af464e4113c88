package packing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// filter is a set of pods that some rule speaks of: those that match all of its terms.
type filter struct {
	id    int
	terms []term
	// invalid says that a selector can't be read. Such a filter matches no pod.
	invalid bool
	// members count the pods that match for affinity and spread, and shunned count them for anti-affinity.
	members, shunned []*tally
	// enemies count the pods whose anti-affinity keeps those away.
	enemies []*tally
}

type term struct {
	namespaces        []string
	namespaceSelector labels.Selector
	selector          labels.Selector
}

// anchor is a namespace and a label that every pod of a filter has. Either is empty if there is no such.
type anchor struct{ namespace, key, value string }

// filters finds the filters that a pod matches, without trying them all.
type filters struct {
	known    map[string]*filter
	anchored map[anchor][]*filter
	keys     []string
	// wide and loose say whether any anchor lacks a namespace, or a label.
	wide, loose bool
	namespaces  map[string]labels.Set
	snapshot    *Snapshot
}

// of returns the filter for terms whose label keys have been merged into their selectors.
func (fs *filters) of(namespace string, terms ...corev1.PodAffinityTerm) *filter {
	var s signature
	terms = slices.Clone(terms)
	for i := range terms {
		t := &terms[i]
		if len(t.Namespaces) == 0 && t.NamespaceSelector == nil {
			t.Namespaces = []string{namespace}
		}
		s = s.texts(t.Namespaces).selector(t.NamespaceSelector).selector(t.LabelSelector)
	}
	return intern(fs.known, s, func() *filter {
		f := &filter{id: len(fs.known)}
		for _, t := range terms {
			selector, podsErr := metav1.LabelSelectorAsSelector(t.LabelSelector)
			namespaces, namespacesErr := metav1.LabelSelectorAsSelector(t.NamespaceSelector)
			if podsErr != nil || namespacesErr != nil {
				f.invalid = true
				return f
			}
			if t.NamespaceSelector == nil {
				namespaces = nil
			}
			f.terms = append(f.terms, term{t.Namespaces, namespaces, selector})
		}
		fs.index(f)
		return f
	})
}

// index files f under the label that it requires and that the fewest others are filed under.
func (fs *filters) index(f *filter) {
	first := f.terms[0]
	requirements, selectable := first.selector.Requirements()
	if !selectable {
		return
	}
	var at anchor
	if len(first.namespaces) == 1 && first.namespaceSelector == nil {
		at.namespace = first.namespaces[0]
	}
	values, least := []string{""}, -1
	for _, r := range requirements {
		if r.Operator() != selection.In && r.Operator() != selection.Equals {
			continue
		}
		wanted, crowd := r.Values().List(), 0
		for _, value := range wanted {
			crowd += len(fs.anchored[anchor{at.namespace, r.Key(), value}])
		}
		if least < 0 || crowd < least {
			at.key, values, least = r.Key(), wanted, crowd
		}
	}
	for _, at.value = range values {
		fs.anchored[at] = append(fs.anchored[at], f)
	}
	fs.wide = fs.wide || at.namespace == ""
	fs.loose = fs.loose || at.key == ""
	if at.key != "" && !slices.Contains(fs.keys, at.key) {
		fs.keys = append(fs.keys, at.key)
	}
}

// matching appends the filters that the pod matches to into[:0], in the order of their ids.
func (fs *filters) matching(into []*filter, pod *corev1.Pod) []*filter {
	into = into[:0]
	try := func(at anchor) {
		for _, f := range fs.anchored[at] {
			if fs.matches(f, pod) {
				into = append(into, f)
			}
		}
	}
	under := func(key, value string) {
		try(anchor{pod.Namespace, key, value})
		if fs.wide && pod.Namespace != "" {
			try(anchor{"", key, value})
		}
	}
	if fs.loose {
		under("", "")
	}
	for _, key := range fs.keys {
		if value, ok := pod.Labels[key]; ok {
			under(key, value)
		}
	}
	slices.SortFunc(into, func(a, b *filter) int { return cmp.Compare(a.id, b.id) })
	return into
}

func (fs *filters) matches(f *filter, pod *corev1.Pod) bool {
	for _, t := range f.terms {
		within := slices.Contains(t.namespaces, pod.Namespace) ||
			t.namespaceSelector != nil && t.namespaceSelector.Matches(fs.labelsOf(pod.Namespace))
		if !within || !t.selector.Matches(labels.Set(pod.Labels)) {
			return false
		}
	}
	return true
}

func (fs *filters) labelsOf(namespace string) labels.Set {
	if fs.namespaces == nil {
		fs.namespaces = make(map[string]labels.Set, len(fs.snapshot.Namespaces))
		for _, ns := range fs.snapshot.Namespaces {
			fs.namespaces[ns.Name] = ns.Labels
		}
	}
	return fs.namespaces[namespace]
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

func mergedTerms(owner *corev1.Pod, terms []corev1.PodAffinityTerm) []corev1.PodAffinityTerm {
	terms = slices.Clone(terms)
	for i := range terms {
		t := &terms[i]
		t.LabelSelector = withLabelKeys(t.LabelSelector, owner, t.MatchLabelKeys, metav1.LabelSelectorOpIn)
		t.LabelSelector = withLabelKeys(t.LabelSelector, owner, t.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	return terms
}
