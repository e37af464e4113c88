package autoscaler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
)

// comebackTime is how long a pod that a scale-in has moved waits for the drainer to bring its node back.
const comebackTime = 2 * time.Minute

// waitingPods are the unschedulable pods with one signature, oldest first.
type waitingPods struct {
	*patience

	signature uint64
	pods      []*corev1.Pod
	trials    []*trial
}

func olderFirst(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), pods.CompareNames(a, b))
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (s *clusterState) isExpendable(pod *corev1.Pod) bool {
	return pods.IsExpendable(pod, s.config.GetAutoscaler().GetPriorityCutoff())
}

// wantsNode reports whether a node may be added for the pod.
func (s *clusterState) wantsNode(pod *corev1.Pod) bool {
	return pods.IsUnschedulable(pod) && !pods.BelongsToNode(pod) && !s.isExpendable(pod) && !s.awaitsRequest(pod) && !s.isDisplaced(pod)
}

// isDisplaced reports whether the pod takes the place of one on a node that is being scaled in. That node comes back for it.
func (s *clusterState) isDisplaced(pod *corev1.Pod) bool {
	workload, found := pods.WorkloadOf(pod)
	since, moved := s.movedWorkloads()[workload]
	created := pod.CreationTimestamp.Time
	return found && moved && !created.Before(since) && s.clock().Before(created.Add(comebackTime))
}

// readMovedWorkloads returns since when, by the cluster's clock, a scale-in has been moving each workload.
func (s *clusterState) readMovedWorkloads() map[pods.Workload]time.Time {
	moved := map[pods.Workload]time.Time{}
	for _, g := range s.managed {
		for _, n := range g.Select((*group.Node).RemovalOptional) {
			for _, name := range n.Drain.Confirmation.GetWorkloads() {
				workload := pods.ParseWorkload(name)
				moved[workload] = group.Earlier(moved[workload], s.clock().Timestamp(n.Drain.StartedAt))
			}
		}
	}
	return moved
}

// sortWaiting fills in waiting and waitingOf from the pods that have no node.
func (s *clusterState) sortWaiting(unbound []*corev1.Pod) {
	last := s.patience
	s.patience, s.waitingOf = map[uint64]*patience{}, map[*corev1.Pod]*waitingPods{}
	bySignature := map[uint64]*waitingPods{}
	wanting := slices.DeleteFunc(slices.Clone(unbound), func(pod *corev1.Pod) bool { return !s.wantsNode(pod) || pod.Status.NominatedNodeName != "" })
	slices.SortFunc(wanting, olderFirst)
	for _, pod := range wanting {
		signature := pods.Signature(pod)
		if bySignature[signature] == nil {
			bySignature[signature] = &waitingPods{patience: carry(last, s.patience, signature), signature: signature}
			s.waiting = append(s.waiting, bySignature[signature])
		}
		w := bySignature[signature]
		w.pods, s.waitingOf[pod] = append(w.pods, pod), w
	}
	s.findTrials(bySignature)
}

// pendingForGrowth leaves out the pods that no node is added for, unless they already hold room on one.
func (s *clusterState) pendingForGrowth(unbound []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(unbound), func(pod *corev1.Pod) bool {
		return s.waitingOf[pod] == nil && !pods.BelongsToNode(pod) && pod.Status.NominatedNodeName == ""
	})
}
