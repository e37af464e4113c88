package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// CordonTaint is the taint that a pod must tolerate to go to a cordoned node.
var CordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// FindToleration returns the first toleration that covers the taint, or nil. It allows the operators Lt and Gt, since an
// API server admits them only where the scheduler knows them.
func FindToleration(tolerations []corev1.Toleration, taint *corev1.Taint) *corev1.Toleration {
	for i := range tolerations {
		if tolerations[i].ToleratesTaint(klog.Logger{}, taint, true) {
			return &tolerations[i]
		}
	}
	return nil
}

// NodeFilter says which nodes a pod may use, whatever runs on them.
type NodeFilter struct {
	id          int
	selector    map[string]string
	required    nodeaffinity.RequiredNodeAffinity
	preferred   *nodeaffinity.PreferredSchedulingTerms
	tolerations []corev1.Toleration
	volumes     []*volumeRule
	// refusals has the answer of each of the model's policies.
	refusals []string
	allowed  nodeCache
}

// NewNodeFilter reads a pod's node selector, node affinity and tolerations. A Model's filters also know its volumes.
func NewNodeFilter(pod *corev1.Pod) *NodeFilter {
	f := &NodeFilter{selector: pod.Spec.NodeSelector, required: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: pod.Spec.Tolerations}
	if affinity := nodeAffinity(pod); affinity != nil {
		// An invalid preference prefers no node, and rules none out.
		f.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(affinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return f
}

func nodeAffinity(pod *corev1.Pod) *corev1.NodeAffinity {
	if pod.Spec.Affinity == nil {
		return nil
	}
	return pod.Spec.Affinity.NodeAffinity
}

// Allows reports whether the node passes the whole filter.
func (f *NodeFilter) Allows(node *corev1.Node) bool {
	return (!node.Spec.Unschedulable || f.tolerates(&CordonTaint)) && f.Untolerated(node) == nil && f.Selects(node) && f.unreachableVolume(node) == nil
}

// Selects reports whether the node matches the node selector and the required node affinity.
func (f *NodeFilter) Selects(node *corev1.Node) bool {
	matches, _ := f.required.Match(node) // As in the scheduler, an invalid term matches nothing.
	return matches
}

// Untolerated returns the first taint that keeps the pod off the node, or nil.
func (f *NodeFilter) Untolerated(node *corev1.Node) *corev1.Taint {
	for i := range node.Spec.Taints {
		if taint := &node.Spec.Taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !f.tolerates(taint) {
			return taint
		}
	}
	return nil
}

// CountUntolerated counts the node's taints with this effect that the pod doesn't tolerate.
func (f *NodeFilter) CountUntolerated(node *corev1.Node, effect corev1.TaintEffect) (count int) {
	for i := range node.Spec.Taints {
		if taint := &node.Spec.Taints[i]; taint.Effect == effect && !f.tolerates(taint) {
			count++
		}
	}
	return count
}

// NodeAffinityScore sums the weights of the preferred terms that the node matches.
func (f *NodeFilter) NodeAffinityScore(node *corev1.Node) int64 {
	if f.preferred == nil {
		return 0
	}
	return f.preferred.Score(node)
}

func (f *NodeFilter) tolerates(taint *corev1.Taint) bool {
	return FindToleration(f.tolerations, taint) != nil
}

// RefusalOf returns what one of the model's policies has said of the pod, or "".
func (f *NodeFilter) RefusalOf(policy PolicyID) string {
	if policy == 0 {
		return ""
	}
	return f.refusals[policy-1]
}

func (f *NodeFilter) unreachableVolume(node *corev1.Node) *volumeRule {
	if i := slices.IndexFunc(f.volumes, func(v *volumeRule) bool { return !v.allows(node) }); i >= 0 {
		return f.volumes[i]
	}
	return nil
}
