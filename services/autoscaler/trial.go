package autoscaler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// trial is a group's growth for some pods that still wait, with the nodes that have come of it.
type trial struct {
	group.Trial

	group       *group.Group
	empty, busy []sample
}

// findTrials also puts the empty nodes on trial. Until it is clear whether they help, they count as on their way, and so
// no second node is added for the same pod.
func (s *clusterState) findTrials(waiting map[uint64]*waitingPods) {
	for _, g := range s.autoscaled {
		var open []group.Trial
		var earliest time.Time
		for _, t := range g.Scaling.Trials {
			if waiting[t.PodSignature] != nil {
				open, earliest = append(open, t), group.Earlier(earliest, t.Since)
			}
		}
		if len(open) == 0 {
			continue
		}
		empty, busy := s.nodesSince(g, earliest)
		for _, t := range open {
			w := waiting[t.PodSignature]
			oldest := &w.pods[0].CreationTimestamp
			found := &trial{Trial: t, group: g}
			for _, x := range empty {
				// A pod that was preempted there has a successor that is younger than the node.
				if !x.member.RequestedAt.Before(t.Since) && (!x.mature || !x.CreationTimestamp.Before(oldest)) {
					found.empty = append(found.empty, x)
					s.onTrial.Insert(x.Name)
				}
			}
			for _, x := range busy {
				if !x.member.RequestedAt.Before(t.Since) && !x.CreationTimestamp.Before(oldest) {
					found.busy = append(found.busy, x)
				}
			}
			w.trials = append(w.trials, found)
		}
	}
}

// nodesSince returns the nodes that are set up and empty, and those that other pods have got to. One that was closed after it
// had served is no proof that its like are of no use, and counts as busy. A node that has failed is in neither list.
func (s *clusterState) nodesSince(g *group.Group, since time.Time) (empty, busy []sample) {
	for _, n := range g.Nodes {
		if n.RequestedAt.Before(since) || leaving(n) || !n.Healthy() {
			continue
		}
		node := objectOf(g, n, s.objects[n.Name])
		if node == nil {
			continue
		}
		switch x, seen := (sample{node, !s.isNew(g, n), n}), s.setups[n.Name]; {
		case !s.isEmpty(n.Name):
			busy = append(busy, x)
		case g.Mixed() && n.Tie != v1.NodeRequested_OFFERING:
			// It was not chosen for pods, so it need not suit them.
		case n.Uncordoning || n.Hooks.BeforeReady || !ready(g, n, node) || s.starting(g, n, node):
		case (seen == nil || !seen.marked) && s.isClosed(g, n, node):
			busy = append(busy, x)
		default:
			empty = append(empty, x)
		}
	}
	return empty, busy
}

// helped reports whether one of the trial's nodes runs a pod like the waiting ones.
func (s *clusterState) helped(t *trial, w *waitingPods) bool {
	return slices.ContainsFunc(t.busy, func(x sample) bool { return s.runsLike(x.Name, w.pods[0], w.signature) })
}

// runsLike reports whether the node has a pod with this pod's signature.
func (s *clusterState) runsLike(node string, pod *corev1.Pod, signature uint64) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return slices.ContainsFunc(s.Pods.Indexed(node), func(other *corev1.Pod) bool {
		// The signature takes far longer than these tests.
		owner := metav1.GetControllerOfNoCopy(other)
		return other.Namespace == pod.Namespace && (owner == nil) == (controller == nil) && (owner == nil || owner.UID == controller.UID) &&
			pods.IsActive(other) && pods.Signature(other) == signature
	})
}
