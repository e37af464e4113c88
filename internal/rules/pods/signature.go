package pods

import (
	"encoding/binary"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// signature encodes values as bytes, for use as a map's key. Different values never get the same bytes, because
// every string and list is preceded by its length.
type signature []byte

func (s signature) number(n int64) signature { return binary.AppendVarint(s, n) }

func (s signature) count(n int) signature { return s.number(int64(n)) }

func (s signature) flag(set bool) signature {
	if set {
		return append(s, 1)
	}
	return append(s, 0)
}

func (s signature) text(text string) signature { return append(s.count(len(text)), text...) }

func (s signature) texts(texts []string) signature {
	s = s.count(len(texts))
	for _, text := range texts {
		s = s.text(text)
	}
	return s
}

func (s signature) labels(labels map[string]string) signature {
	s = s.count(len(labels))
	if len(labels) == 0 {
		return s
	}
	keys := make([]string, 0, 8)
	for key := range labels {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		s = s.text(key).text(labels[key])
	}
	return s
}

// values encodes the keys and what the labels have under them.
func (s signature) values(keys []string, labels map[string]string) signature {
	s = s.count(len(keys))
	for _, key := range keys {
		value, ok := labels[key]
		s = s.text(key).flag(ok).text(value)
	}
	return s
}

// nodeAffinity uses protobuf, in which a nil affinity is as empty as one without terms.
func (s signature) nodeAffinity(affinity *corev1.NodeAffinity) signature {
	size := affinity.Size()
	if s = s.count(size); size > 0 {
		s = slices.Grow(s, size)[:len(s)+size]
		_, _ = affinity.MarshalToSizedBuffer(s) // It fills the end of s, and can't fail.
	}
	return s
}

func (s signature) selector(selector *metav1.LabelSelector) signature {
	if s = s.flag(selector != nil); selector == nil {
		return s
	}
	s = s.labels(selector.MatchLabels).count(len(selector.MatchExpressions))
	for _, e := range selector.MatchExpressions {
		s = s.text(e.Key).text(string(e.Operator)).texts(e.Values)
	}
	return s
}

// podTerms encodes affinity terms as they apply to their pod.
func (s signature) podTerms(pod *corev1.Pod, terms []corev1.PodAffinityTerm) signature {
	s = s.count(len(terms))
	for i := range terms {
		t := &terms[i]
		s = s.text(pod.Namespace).text(t.TopologyKey).selector(t.LabelSelector).texts(t.Namespaces).selector(t.NamespaceSelector)
		s = s.values(t.MatchLabelKeys, pod.Labels).values(t.MismatchLabelKeys, pod.Labels)
	}
	return s
}

func (s signature) preferences(pod *corev1.Pod) signature {
	terms := preferredTerms(pod)
	s = s.count(len(terms))
	for _, t := range terms {
		s = s.number(int64(t.Weight)).podTerms(pod, []corev1.PodAffinityTerm{t.PodAffinityTerm})
	}
	return s.spreads(pod, spreadConstraints(pod, corev1.ScheduleAnyway))
}

func (s signature) spreads(pod *corev1.Pod, spreads []corev1.TopologySpreadConstraint) signature {
	s = s.count(len(spreads))
	for i := range spreads {
		c := &spreads[i]
		s = s.text(pod.Namespace).text(c.TopologyKey).selector(c.LabelSelector).values(c.MatchLabelKeys, pod.Labels)
		s = s.number(int64(c.MaxSkew)).count(minDomains(c)).flag(honoursAffinity(c)).flag(honoursTaints(c))
	}
	return s
}

// nodeChoice encodes a pod's node selector and node affinity.
func (s signature) nodeChoice(pod *corev1.Pod) signature {
	return s.labels(pod.Spec.NodeSelector).nodeAffinity(nodeAffinity(pod))
}

func (s signature) tolerations(tolerations []corev1.Toleration) signature {
	s = s.count(len(tolerations))
	for i := range tolerations {
		t := &tolerations[i]
		s = s.text(t.Key).text(string(t.Operator)).text(t.Value).text(string(t.Effect))
	}
	return s
}

// intern returns what the table holds under the signature, and builds it the first time.
func intern[T any](table map[string]T, s signature, build func() T) T {
	if found, ok := table[string(s)]; ok {
		return found
	}
	key := string(s) // build may reuse the bytes
	built := build()
	table[key] = built
	return built
}
