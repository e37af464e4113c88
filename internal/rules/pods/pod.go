// Package pods is Drover's one model of Kubernetes' rules for pods: what a pod is to a drain, what the Eviction API
// answers, and whether a pod fits a node. It does no I/O, reads no clock and changes none of the objects that it is given.
//
// The model of fit leaves out preemption, storage capacity, DeviceTaintRules and extended resources that DRA provides.
package pods

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/drover-project/drover/internal/group"
)

// BuiltInPriorities has the priority of each PriorityClass that every cluster has.
var BuiltInPriorities = map[string]int32{"": 0, "system-cluster-critical": systemCritical, "system-node-critical": systemCritical + 1000}

// AnnotationHookOf is on the pods of a hook's Job, with the name of the node that the hook is for.
const AnnotationHookOf = "drover.dev/hook-of"

// IsHookOf reports whether the pod runs a hook for the node of this name.
func IsHookOf(pod *corev1.Pod, node string) bool {
	name, found := pod.Annotations[AnnotationHookOf]
	return found && name == node
}

const systemCritical = 2_000_000_000

// IsFinished reports whether the pod's containers have ended for good.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsActive reports whether the pod is neither finished nor terminating.
func IsActive(pod *corev1.Pod) bool { return !IsFinished(pod) && pod.DeletionTimestamp == nil }

// IsReady reports whether the pod's Ready condition is true.
func IsReady(pod *corev1.Pod) bool {
	return Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// IsCritical reports whether the pod has a system priority. A drain evicts such pods last.
func IsCritical(pod *corev1.Pod) bool {
	return max(schedulinghelper.PodPriority(pod), BuiltInPriorities[pod.Spec.PriorityClassName]) >= systemCritical
}

// AnnotationDaemonSetPod, set to "true", marks a pod of a controller that works like a DaemonSet.
const AnnotationDaemonSetPod = "cluster-autoscaler.kubernetes.io/daemonset-pod"

// BelongsToNode reports whether the pod is a mirror pod, a DaemonSet's or like one, and so can't move. Other makers have
// kinds such as ExtendedDaemonSetReplicaSet.
func BelongsToNode(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || strings.Contains(ControllerKind(pod), daemonSetKind) || pod.Annotations[AnnotationDaemonSetPod] == "true"
}

// IsExpendable reports whether the pod's priority is too low for it to get a node or to keep one.
func IsExpendable(pod *corev1.Pod, cutoff int32) bool {
	return schedulinghelper.PodPriority(pod) < cutoff && !BelongsToNode(pod)
}

// MayPreempt reports whether the pod may take the place of pods with a lower priority.
func MayPreempt(pod *corev1.Pod) bool {
	return pod.Spec.PreemptionPolicy == nil || *pod.Spec.PreemptionPolicy != corev1.PreemptNever
}

// AnnotationConsumesRequest names the ProvisioningRequest, in the pod's namespace, that its room was asked for with.
const AnnotationConsumesRequest = "autoscaling.x-k8s.io/consume-provisioning-request"

// AnnotationDefaultClass, set to "true", marks the StorageClass of the claims that name none.
const AnnotationDefaultClass = "storageclass.kubernetes.io/is-default-class"

// IsMovable reports whether the pod will need room elsewhere if its node goes. A released pod has its successor for that.
func IsMovable(pod *corev1.Pod) bool { return IsActive(pod) && !BelongsToNode(pod) && !IsReleased(pod) }

// IsUnschedulable reports whether Kubernetes has found no node for the pod, which may be nil.
func IsUnschedulable(pod *corev1.Pod) bool {
	if pod == nil || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		return false
	}
	scheduled := Condition(pod, corev1.PodScheduled)
	return scheduled.Status == corev1.ConditionFalse && scheduled.Reason == corev1.PodReasonUnschedulable
}

// RefusedAt returns when a scheduler last gave a new reason for not binding the pod, by the cluster's clock. kube-scheduler
// leaves the condition's times alone when only the message changes, but the managed fields show that write.
func RefusedAt(pod *corev1.Pod) time.Time {
	scheduled := Condition(pod, corev1.PodScheduled)
	at := group.Later(scheduled.LastProbeTime.Time, scheduled.LastTransitionTime.Time)
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == "status" && entry.Time != nil {
			at = group.Later(at, entry.Time.Time)
		}
	}
	return at
}

// Condition returns the pod's condition of this type, or the zero value.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// GraceSeconds is the time to stop that the pod's spec asks for.
func GraceSeconds(pod *corev1.Pod) int64 {
	return *cmp.Or(pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
}

// DeletionGraceSeconds is the time to stop that a terminating pod was given. For any other it is GraceSeconds.
func DeletionGraceSeconds(pod *corev1.Pod) int64 {
	return *cmp.Or(pod.DeletionGracePeriodSeconds, new(GraceSeconds(pod)))
}

// DeletedAt is when a terminating pod's deletion was asked for. Its deletion timestamp is the end of its grace period.
func DeletedAt(pod *corev1.Pod) time.Time {
	return pod.DeletionTimestamp.Add(-Seconds(DeletionGraceSeconds(pod)))
}

// Seconds converts a number from a pod's spec, which may be any number, without overflow.
func Seconds(count int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(max(count, 0), century)) * time.Second
}

// CompareNames orders pods by namespace and name.
func CompareNames(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// ControllerKind is the kind of the pod's controller, or "" if it has none.
func ControllerKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind
	}
	return ""
}
