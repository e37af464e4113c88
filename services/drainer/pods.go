package drainer

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// podRules say which of a node's pods its drain has to remove, and in what order.
type podRules struct {
	name string
	// node is nil if the machine has none.
	node       *corev1.Node
	drain      group.Drain
	forced     bool
	stuckAfter time.Duration
	// clusterAhead is how far the times in pods are ahead of the log's.
	clusterAhead time.Duration
}

// sortedPods are a node's pods, each list by name.
type sortedPods struct {
	// The pods of each of these lists go once those of the lists before it are gone.
	ordinary, critical, afterCordon []*corev1.Pod
	// staying pods may run until the machine is deleted.
	staying []*corev1.Pod
	// nextRelease is when a terminating pod next stops holding the drain.
	nextRelease time.Time
}

func (p sortedPods) remaining() int { return len(p.ordinary) + len(p.critical) + len(p.afterCordon) }

func (p sortedPods) nextToGo() []*corev1.Pod {
	switch {
	case len(p.ordinary) > 0:
		return p.ordinary
	case len(p.critical) > 0:
		return p.critical
	default:
		return p.afterCordon
	}
}

func (r podRules) sort(onNode []*corev1.Pod, now time.Time) sortedPods {
	slices.SortFunc(onNode, pods.CompareNames)
	var sorted sortedPods
	for _, pod := range onNode {
		list := &sorted.ordinary
		switch {
		case pods.IsFinished(pod):
			continue
		case pods.BelongsToNode(pod), pods.IsHookOf(pod, r.name), pod.DeletionTimestamp != nil && !now.Before(r.waitEndsAt(pod)):
			list = &sorted.staying
		case r.boundAfterCordon(pod) && (pod.DeletionTimestamp != nil || !pods.IsReady(pod)):
			// Each one that is evicted may come back again, and no budget counts it as healthy.
			list = &sorted.staying
		case r.boundAfterCordon(pod):
			list = &sorted.afterCordon
		case pods.IsCritical(pod):
			list = &sorted.critical
		}
		*list = append(*list, pod)
		if list != &sorted.staying && pod.DeletionTimestamp != nil {
			if release := r.waitEndsAt(pod); sorted.nextRelease.IsZero() || release.Before(sorted.nextRelease) {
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

// waitEndsAt returns when a terminating pod no longer holds the drain.
func (r podRules) waitEndsAt(pod *corev1.Pod) time.Time {
	deadline := pod.DeletionTimestamp.Add(-r.clusterAhead)
	switch {
	case r.node == nil, r.unreachable() && !pods.DeletedAt(pod).Before(kube.ReadyCondition(r.node).LastTransitionTime.Time):
		// The kubelet never heard of the deletion.
		return time.Time{}
	case r.unreachable(), r.forced:
		return deadline
	default:
		return deadline.Add(r.stuckAfter)
	}
}

// boundAfterCordon reports whether the pod was put on the node despite the cordon. That can happen to the replacement of
// each evicted pod that no cordon stops.
func (r podRules) boundAfterCordon(pod *corev1.Pod) bool {
	// Kubernetes keeps whole seconds.
	return !pod.CreationTimestamp.Time.Before(r.drain.StartedAt.Add(r.clusterAhead).Truncate(time.Second)) && pods.PassesCordon(pod)
}
