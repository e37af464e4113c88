package pods

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// AnnotationDoNotDisrupt, set to "true" or a duration, holds a drain on a pod, and keeps one from starting on a Node.
	AnnotationDoNotDisrupt = group.AnnotationDoNotDisrupt
	// AnnotationSafeToEvict, set to "false" on a pod, keeps its node from a scale-in. "true" lets a pod go although it is
	// a Job's, has no controller, or has local storage.
	AnnotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// AnnotationSafeToEvictVolumes lists, between commas, the pod's local volumes whose data it can do without.
	AnnotationSafeToEvictVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	// AnnotationScaleDownDisabled, set to "true" on a Node, keeps it from a scale-in.
	AnnotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// WhyPinned returns why a scale-in must leave a node with these pods alone, whatever their budgets say, or "".
// The pods are whole, or from TrimPod.
func WhyPinned(node *corev1.Node, pods []*corev1.Pod, clock Clock) string {
	if node.Annotations[AnnotationScaleDownDisabled] == "true" {
		return "it is annotated " + AnnotationScaleDownDisabled
	}
	if NodeHold(node, clock) != nil {
		return "it is annotated " + AnnotationDoNotDisrupt
	}
	for _, pod := range pods {
		if reason := whyPins(pod, clock); reason != "" && !IsHookOf(pod, node.Name) {
			return fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, reason)
		}
	}
	return ""
}

func whyPins(pod *corev1.Pod, clock Clock) string {
	if !IsMovable(pod) {
		return ""
	}
	switch safe, hold := pod.Annotations[AnnotationSafeToEvict], Hold(pod, clock).GetKind(); {
	case hold == v1.DrainBlocked_DO_NOT_DISRUPT:
		return "is annotated " + AnnotationDoNotDisrupt
	case safe == "false":
		return "is annotated as not safe to evict"
	case NamesItsNode(pod) && HasFixedTemplate(pod):
		return "has a template that sets nodeName, and could run nowhere else"
	case safe == "true":
	case hold == v1.DrainBlocked_NO_CONTROLLER:
		return "has no controller"
	case hold == v1.DrainBlocked_JOB:
		return "is a running Job's"
	case localVolume(pod) != nil:
		return "has local storage"
	case ToleratesCordon(pod):
		return "tolerates a cordon, so its successor could land on the same node"
	}
	return ""
}

// ToleratesCordon reports whether the pod can be scheduled on a cordoned node.
func ToleratesCordon(pod *corev1.Pod) bool {
	return FindToleration(pod.Spec.Tolerations, &CordonTaint) != nil
}

// localVolume returns the pod's first volume whose data would be lost with the node's disk, and be missed, or nil.
func localVolume(pod *corev1.Pod) *corev1.Volume {
	safe := strings.FieldsFunc(pod.Annotations[AnnotationSafeToEvictVolumes], func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i, volume := range pod.Spec.Volumes {
		onDisk := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		if onDisk && !slices.Contains(safe, volume.Name) {
			return &pod.Spec.Volumes[i]
		}
	}
	return nil
}
