package pods

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// ScaleInRules say which pods keep their node from a scale-in. DeploymentOf and ClaimOf are those of MaySurge.
type ScaleInRules struct {
	Clock          Clock
	PriorityCutoff int32
	Budgets        *Budgets
	DeploymentOf   func(key string) *appsv1.Deployment
	ClaimOf        func(key string) *corev1.PersistentVolumeClaim
}

// WhyPinned returns why a scale-in must leave a node with these pods alone, whatever their budgets allow, or "".
// The pods are whole, or from TrimPod. Of several, the first by name is given.
func (r ScaleInRules) WhyPinned(node *corev1.Node, pods []*corev1.Pod) (reason string) {
	if node.Annotations[AnnotationScaleDownDisabled] == "true" {
		return "it is annotated " + AnnotationScaleDownDisabled
	}
	if NodeHold(node, r.Clock) != nil {
		return "it is annotated " + AnnotationDoNotDisrupt
	}
	var first *corev1.Pod
	for _, pod := range pods {
		if text := r.whyPins(pod); text != "" && !IsHookOf(pod, node.Name) && (first == nil || CompareNames(pod, first) < 0) {
			first, reason = pod, fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, text)
		}
	}
	return reason
}

func (r ScaleInRules) whyPins(pod *corev1.Pod) string {
	if !IsMovable(pod) {
		return ""
	}
	switch safe, hold := pod.Annotations[AnnotationSafeToEvict], Hold(pod, r.Clock).GetKind(); {
	case hold == v1.DrainBlocked_DO_NOT_DISRUPT:
		return "is annotated " + AnnotationDoNotDisrupt
	case safe == "false":
		return "is annotated as not safe to evict"
	case NamesItsNode(pod) && HasFixedTemplate(pod):
		return "has a template that sets nodeName, and could run nowhere else"
	case safe == "true", IsExpendable(pod, r.PriorityCutoff):
	case hold == v1.DrainBlocked_NO_CONTROLLER:
		return "has no controller"
	case hold == v1.DrainBlocked_JOB:
		return "is a running Job's"
	case localVolume(pod) != nil:
		return "has local storage"
	case ToleratesCordon(pod):
		return "tolerates a cordon, so its successor could land on the same node"
	case r.NeedsSuccessor(pod) && !MaySurge(pod, nil, r.DeploymentOf, r.ClaimOf):
		return "is a system pod without a disruption budget, and can't be started elsewhere first"
	}
	return ""
}

// NeedsSuccessor reports whether a scale-in may move the pod only once another runs in its place. The cluster depends on the
// pods of kube-system, and without a budget nothing says how many it can spare.
func (r ScaleInRules) NeedsSuccessor(pod *corev1.Pod) bool {
	return pod.Namespace == metav1.NamespaceSystem && pod.Annotations[AnnotationSafeToEvict] != "true" &&
		!IsExpendable(pod, r.PriorityCutoff) && len(r.Budgets.Of(pod)) == 0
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
