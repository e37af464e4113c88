package drainer

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
)

// podRules say which of a node's pods its drain has to see off, and in what order.
type podRules struct {
	// node is nil if the machine has none.
	node       *corev1.Node
	drain      group.Drain
	forced     bool
	stuckAfter time.Duration
}

// sortedPods are a node's pods, each list by name.
type sortedPods struct {
	// The pods of each of these lists go once those of the lists before it are gone.
	ordinary, critical, returned []*corev1.Pod
	// staying pods may run until the machine is deleted.
	staying []*corev1.Pod
	// nextRelease is when a terminating pod next stops holding the drain.
	nextRelease time.Time
}

func (p sortedPods) remaining() int { return len(p.ordinary) + len(p.critical) + len(p.returned) }

func (p sortedPods) nextToGo() []*corev1.Pod {
	switch {
	case len(p.ordinary) > 0:
		return p.ordinary
	case len(p.critical) > 0:
		return p.critical
	default:
		return p.returned
	}
}

func (r podRules) sort(pods []*corev1.Pod, now time.Time) sortedPods {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	var sorted sortedPods
	for _, pod := range pods {
		list := &sorted.ordinary
		switch {
		case kube.Finished(pod):
			continue
		case kube.BelongsToNode(pod), pod.DeletionTimestamp != nil && !now.Before(r.releaseOf(pod)):
			list = &sorted.staying
		case r.cameBack(pod) && (pod.DeletionTimestamp != nil || !kube.PodReady(pod)):
			// Waiting for these would never end. No budget counts on them.
			list = &sorted.staying
		case r.cameBack(pod):
			list = &sorted.returned
		case kube.SystemCritical(pod):
			list = &sorted.critical
		}
		*list = append(*list, pod)
		if list != &sorted.staying && pod.DeletionTimestamp != nil {
			if release := r.releaseOf(pod); sorted.nextRelease.IsZero() || release.Before(sorted.nextRelease) {
				sorted.nextRelease = release
			}
		}
	}
	return sorted
}

// unreachable reports whether no kubelet is there to stop a pod or to unmount a volume.
func (r podRules) unreachable() bool {
	return r.node == nil || kube.ReadyCondition(r.node).Status == corev1.ConditionUnknown
}

// releaseOf returns when a terminating pod no longer holds the drain.
func (r podRules) releaseOf(pod *corev1.Pod) time.Time {
	deadline := pod.DeletionTimestamp.Time
	askedAt := deadline.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	switch {
	case r.node == nil, r.unreachable() && !askedAt.Before(kube.ReadyCondition(r.node).LastTransitionTime.Time):
		// The kubelet never heard of the deletion.
		return time.Time{}
	case r.unreachable(), r.forced:
		return deadline
	default:
		return deadline.Add(r.stuckAfter)
	}
}

// cameBack reports whether the pod was put on the node despite the cordon, as the successor of each pod that tolerates
// everything may be.
func (r podRules) cameBack(pod *corev1.Pod) bool {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return pod.CreationTimestamp.After(r.drain.StartedAt) && kube.Tolerates(pod, cordon)
}
