package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// AnnotationCordon lists what Drover set on a Node, so that it lifts nothing that an administrator set.
const (
	AnnotationCordon = "drover.dev/cordon"

	CordonUnschedulable = "unschedulable"
	CordonLoadBalancers = "load-balancers"
)

// CordonedByDrover reports whether the Node would take pods if Drover lifted its own cordon.
func CordonedByDrover(node *corev1.Node) bool {
	return node.Spec.Unschedulable && slices.Contains(strings.Fields(node.Annotations[AnnotationCordon]), CordonUnschedulable)
}

// LiftCordon undoes the parts of a cordon that are Drover's.
func LiftCordon(node *corev1.Node) {
	ours := strings.Fields(node.Annotations[AnnotationCordon])
	if slices.Contains(ours, CordonUnschedulable) {
		node.Spec.Unschedulable = false
	}
	if slices.Contains(ours, CordonLoadBalancers) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(node.Annotations, AnnotationCordon)
}

// HandOverCordon leaves the cordon for the administrator to lift. Drover still lifts the exclusion from load balancers.
func HandOverCordon(node *corev1.Node) {
	if slices.Contains(strings.Fields(node.Annotations[AnnotationCordon]), CordonLoadBalancers) {
		node.Annotations[AnnotationCordon] = CordonLoadBalancers
	} else {
		delete(node.Annotations, AnnotationCordon)
	}
}

// Cordon keeps pods off a Node, and notes that Drover did so. It leaves a cordon that was there to whoever set it.
func Cordon(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		noteCordon(node, CordonUnschedulable)
	}
}

// ExcludeFromLoadBalancers is Cordon for the traffic of load balancers.
func ExcludeFromLoadBalancers(node *corev1.Node) {
	if !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		noteCordon(node, CordonLoadBalancers)
	}
}

func noteCordon(node *corev1.Node, part string) {
	parts := sets.New(strings.Fields(node.Annotations[AnnotationCordon])...).Insert(part)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, AnnotationCordon, strings.Join(sets.List(parts), " "))
}

// mirrorTaints only repeat a Node's cordon or its readiness, a moment late.
var mirrorTaints = []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}

// ForeignTaints returns the sorted keys of the first few taints that keep pods off a Node, and that are neither Drover's nor
// from one of these specs.
func ForeignTaints(node *corev1.Node, specs ...*group.Metadata) (keys []string) {
	const most = 10
	for _, taint := range node.Spec.Taints {
		inSpec := func(spec *group.Metadata) bool {
			return slices.ContainsFunc(spec.Taints, func(own *v1.NodeTaint) bool { return own.GetKey() == taint.Key })
		}
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != LabelProject && !slices.Contains(mirrorTaints, taint.Key) && !slices.ContainsFunc(specs, inSpec) {
			keys = append(keys, taint.Key)
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	return keys[:min(len(keys), most)]
}
