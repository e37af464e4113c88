package kube

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/rules/packing"
)

const (
	// AnnotationSafeToEvict, set to "false" on a pod, keeps its node from a scale-in. "true" allows one although the pod
	// has no controller or has local storage.
	AnnotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// AnnotationScaleDownDisabled, set to "true" on a Node, keeps it from a scale-in.
	AnnotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// WhyPinned returns why a scale-in must leave a node with these pods alone, whatever their budgets say, or "".
// The pods are whole, or from Scheduling.
func WhyPinned(node *corev1.Node, pods []*corev1.Pod) string {
	if node.Annotations[AnnotationScaleDownDisabled] == "true" {
		return "it is annotated " + AnnotationScaleDownDisabled
	}
	for _, pod := range pods {
		if reason := whyPins(pod); reason != "" {
			return fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, reason)
		}
	}
	return ""
}

func whyPins(pod *corev1.Pod) string {
	switch safe := pod.Annotations[AnnotationSafeToEvict]; {
	case !packing.Movable(pod):
		return ""
	case pod.Annotations[AnnotationDoNotDisrupt] == "true":
		return "is annotated " + AnnotationDoNotDisrupt
	case safe == "false":
		return "is annotated as not safe to evict"
	case safe == "true":
		return ""
	case metav1.GetControllerOfNoCopy(pod) == nil:
		return "has no controller"
	case localVolume(pod) != nil:
		return "has local storage"
	default:
		return ""
	}
}

// localVolume returns the pod's first volume whose data would be lost with the node's disk, or nil.
func localVolume(pod *corev1.Pod) *corev1.Volume {
	for i, volume := range pod.Spec.Volumes {
		if volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory {
			return &pod.Spec.Volumes[i]
		}
	}
	return nil
}

// Disruptions keeps count of the evictions that a scale-in has planned against each budget.
type Disruptions struct {
	budgets *Budgets
	planned map[*policyv1.PodDisruptionBudget]int32
}

// NewDisruptions starts with none planned.
func NewDisruptions(budgets *Budgets) *Disruptions {
	return &Disruptions{budgets: budgets, planned: map[*policyv1.PodDisruptionBudget]int32{}}
}

// Plan counts the eviction of a node's pods.
func (d *Disruptions) Plan(pods []*corev1.Pod) {
	for _, pod := range evictedByBudget(pods) {
		for _, budget := range d.budgets.Of(pod) {
			d.planned[budget]++
		}
	}
}

// WhyHeld returns which budget holds one of a node's pods, or "". A node that has a budget to itself needs only one
// disruption, since its pods can go in turn. Nodes that share one must fit into it together.
func (d *Disruptions) WhyHeld(pods []*corev1.Pod) string {
	needed := map[*policyv1.PodDisruptionBudget]int32{}
	for _, pod := range evictedByBudget(pods) {
		budgets := d.budgets.Of(pod)
		if len(budgets) == 0 {
			continue
		}
		budget := slices.MinFunc(budgets, func(a, b *policyv1.PodDisruptionBudget) int { return strings.Compare(a.Name, b.Name) })
		needed[budget]++
		shared := d.planned[budget] > 0 && d.planned[budget]+needed[budget] > budget.Status.DisruptionsAllowed
		// The Eviction API refuses every pod that has several budgets.
		if len(budgets) > 1 || shared || !AllowsEviction(budget, pod) {
			return fmt.Sprintf("pod %s/%s is held by disruption budget %s", pod.Namespace, pod.Name, budget.Name)
		}
	}
	return ""
}

// evictedByBudget leaves out the pods that stay, and those that have yet to start, which no budget protects.
func evictedByBudget(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !packing.Movable(pod) || pod.Status.Phase == corev1.PodPending
	})
}

// AllowsEviction reports whether a running pod that has only this budget may be evicted now.
func AllowsEviction(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	status := &budget.Status
	if !PodReady(pod) {
		intact := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
		if intact || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow {
			return true
		}
	}
	return status.ObservedGeneration >= budget.Generation && status.DisruptionsAllowed > 0
}
