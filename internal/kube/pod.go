package kube

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
)

// AnnotationDoNotDisrupt, set to "true" on a pod, holds its node's drain as a budget would.
const AnnotationDoNotDisrupt = "karpenter.sh/do-not-disrupt"

// Finished reports whether the pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// BelongsToNode reports whether the pod is a mirror pod or a DaemonSet's, and so can't move.
func BelongsToNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || owner != nil && owner.Kind == "DaemonSet"
}

// SystemCritical reports whether a drain leaves the pod until the others are gone.
func SystemCritical(pod *corev1.Pod) bool {
	const systemCriticalPriority = 2_000_000_000
	class := pod.Spec.PriorityClassName
	return ptr.Deref(pod.Spec.Priority, 0) >= systemCriticalPriority || class == "system-cluster-critical" || class == "system-node-critical"
}

// PodReady reports whether the pod's Ready condition is true.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Tolerates reports whether one of the pod's tolerations covers the taint.
func Tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return corehelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true)
}
