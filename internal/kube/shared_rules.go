package kube

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// The rules of the caches that the drainer and the autoscaler both read, where they share informers.
var (
	SharedPodRule = CacheRule[*corev1.Pod]{Trim: trimPodForBoth, Index: PodRule.Index}
	// The autoscaler's claims have all that the drainer reads.
	SharedClaimRule = SchedulingClaimRule
)

// trimPodForBoth adds what only the drainer reads to what the autoscaler keeps.
func trimPodForBoth(pod *corev1.Pod) *corev1.Pod {
	kept := pods.TrimPod(pod)
	kept.DeletionGracePeriodSeconds = pod.DeletionGracePeriodSeconds
	kept.Spec.TerminationGracePeriodSeconds = pod.Spec.TerminationGracePeriodSeconds
	kept.Spec.PriorityClassName = pod.Spec.PriorityClassName
	return kept
}
