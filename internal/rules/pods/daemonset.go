package pods

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const daemonSetKind = "DaemonSet"

// NodePodName returns the name that a pod which belongs to its node shares with its like on other nodes, such as
// "DaemonSet kube-system/cilium".
func NodePodName(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror || owner == nil || owner.Kind == "Node" {
		return Workload{"Pod", pod.Namespace, strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)}.String()
	}
	return Workload{owner.Kind, pod.Namespace, owner.Name}.String()
}

// DaemonSetName returns the NodePodName of the DaemonSet's pods.
func DaemonSetName(set *appsv1.DaemonSet) string {
	return Workload{daemonSetKind, set.Namespace, set.Name}.String()
}

// DaemonSetOf returns the name of the pod's DaemonSet, or "".
func DaemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == daemonSetKind {
		return owner.Name
	}
	return ""
}

// DaemonSetPod returns a pod as the DaemonSet's controller and the API server would make it, with the DaemonSet's name.
func DaemonSetPod(set *appsv1.DaemonSet) *corev1.Pod {
	pod := templatePod(set)
	tolerations := slices.Clone(pod.Spec.Tolerations)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			added := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			tolerations = append(slices.DeleteFunc(tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&added) }), added)
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if pod.Spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	pod.Spec.Tolerations = tolerations
	return pod
}

func templatePod(set *appsv1.DaemonSet) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, Labels: set.Spec.Template.Labels},
		Spec:       WithDefaultRequests(set.Spec.Template.Spec),
	}
}

// TargetNode returns the node that a DaemonSet made the pod for, which its node affinity names, or "".
func TargetNode(pod *corev1.Pod) string {
	affinity := nodeAffinity(pod)
	if !BelongsToNode(pod) || affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
