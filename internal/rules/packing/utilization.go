package packing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// IsEmpty reports whether a node with these pods runs nothing but DaemonSet and mirror pods.
func IsEmpty(onNode []*corev1.Pod) bool {
	return !slices.ContainsFunc(onNode, func(pod *corev1.Pod) bool { return !pods.IsFinished(pod) && !pods.BelongsToNode(pod) })
}

// Utilization is the share of a node that its pods request, where 1 is all of it. On a node with GPUs it is the share of
// those, and elsewhere the greater of the shares of CPU and memory. DaemonSet and mirror pods count neither as
// requests nor as room.
func Utilization(node *corev1.Node, onNode []*corev1.Pod) float64 {
	var names pods.ResourceNames
	for name, q := range node.Status.Allocatable {
		if pods.IsGPU(name) && q.Sign() > 0 {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		names = pods.ResourceNames{corev1.ResourceCPU, corev1.ResourceMemory}
	}
	room, used := names.Read(nil, node.Status.Allocatable), make(pods.Amounts, len(names))
	var requests pods.Amounts
	for _, pod := range onNode {
		if pods.IsFinished(pod) {
			continue
		}
		requests = names.Read(requests, pods.Requests(pod))
		overhead := pods.BelongsToNode(pod)
		for i, n := range requests {
			if overhead {
				room[i] -= n
			} else {
				used[i] += n
			}
		}
	}
	var greatest float64
	for i := range names {
		switch {
		case room[i] > 0:
			greatest = max(greatest, float64(used[i])/float64(room[i]))
		case used[i] > 0:
			greatest = max(greatest, 1)
		}
	}
	return greatest
}
