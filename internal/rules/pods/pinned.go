package pods

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const (
	// AnnotationDoNotDisrupt, set to "true" on a pod, holds its node's drain as a budget would.
	AnnotationDoNotDisrupt = "karpenter.sh/do-not-disrupt"
	// AnnotationSafeToEvict, set to "false" on a pod, keeps its node from a scale-in. "true" allows one although the pod
	// has no controller or has local storage.
	AnnotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// AnnotationScaleDownDisabled, set to "true" on a Node, keeps it from a scale-in.
	AnnotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// HasDoNotDisrupt reports whether the pod asks not to be evicted.
func HasDoNotDisrupt(pod *corev1.Pod) bool { return pod.Annotations[AnnotationDoNotDisrupt] == "true" }

// WhyPinned returns why a scale-in must leave a node with these pods alone, whatever their budgets say, or "".
// The pods are whole, or from TrimPod.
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
	case !IsMovable(pod):
	case HasDoNotDisrupt(pod):
		return "is annotated " + AnnotationDoNotDisrupt
	case safe == "false":
		return "is annotated as not safe to evict"
	case safe == "true":
	case ControllerKind(pod) == "":
		return "has no controller"
	case localVolume(pod) != nil:
		return "has local storage"
	}
	return ""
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
