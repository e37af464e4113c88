package packing

import corev1 "k8s.io/api/core/v1"

// Utilization is the share of a node that its pods request, where 1 is all of it. On a node with GPUs it is the share of
// those, and elsewhere the greater of the shares of CPU and memory. DaemonSet and mirror pods count neither as
// requests nor as room.
func Utilization(node *corev1.Node, pods []*corev1.Pod) float64 {
	var judged resources
	for name, q := range node.Status.Allocatable {
		if isGPU(name) && q.Sign() > 0 {
			judged = append(judged, name)
		}
	}
	if len(judged) == 0 {
		judged = resources{corev1.ResourceCPU, corev1.ResourceMemory}
	}
	room, used := judged.read(nil, node.Status.Allocatable), make(amounts, len(judged))
	var requests amounts
	for _, pod := range pods {
		if finished(pod) {
			continue
		}
		requests = judged.read(requests, effectiveRequests(pod))
		overhead := partOfNode(pod)
		for i, n := range requests {
			if overhead {
				room[i] -= n
			} else {
				used[i] += n
			}
		}
	}
	var greatest float64
	for i := range judged {
		switch {
		case room[i] > 0:
			greatest = max(greatest, float64(used[i])/float64(room[i]))
		case used[i] > 0:
			greatest = max(greatest, 1)
		}
	}
	return greatest
}
