package packing

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// isQueued reports whether the scheduler is trying to bind the pod.
func isQueued(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0 && pods.IsActive(pod)
}

// needsNode reports whether any node that fits would do for a pending pod.
func needsNode(pod *corev1.Pod) bool {
	return isQueued(pod) && pod.Status.NominatedNodeName == "" && !pods.BelongsToNode(pod)
}

// nominatedPods lists, by node, the pending pods that are nominated to it or that a DaemonSet made for it.
func nominatedPods(pending []*corev1.Pod) map[string][]*corev1.Pod {
	nominated := map[string][]*corev1.Pod{}
	for _, pod := range pending {
		if node := cmp.Or(pod.Status.NominatedNodeName, pods.TargetNode(pod)); node != "" && isQueued(pod) {
			nominated[node] = append(nominated[node], pod)
		}
	}
	return nominated
}

// podToPlace is a pod that needs a node, or will if its own is removed.
type podToPlace struct {
	sortablePod
	// problem is why no node would help. Such a pod has no demand and no class.
	problem string
	demand  *pods.Demand
	class   *class
	// moving says that it is on its node only in the model.
	moving bool
}

// readDemand must be called for all pods to place before the nodes are loaded.
func (m *model) readDemand(pod *corev1.Pod) podToPlace {
	p := podToPlace{sortablePod: sortablePod{pod, pod.CreationTimestamp.Unix(), pod.Namespace, pod.Name}}
	if p.demand, p.problem = m.DemandOf(pod); p.problem != "" {
		p.demand = nil
	}
	return p
}

// sortablePod repeats what a pod is ordered by, so that a sort needn't fetch the pods.
type sortablePod struct {
	pod             *corev1.Pod
	created         int64
	namespace, name string
}

// olderFirst is the order within a class, so that an added node is attributed to the pods that came last.
func olderFirst(a, b *sortablePod) int {
	switch {
	case a.created != b.created:
		return cmp.Compare(a.created, b.created)
	case a.namespace != b.namespace:
		return strings.Compare(a.namespace, b.namespace)
	}
	return strings.Compare(a.name, b.name)
}
