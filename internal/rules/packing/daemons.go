package packing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// daemon is the pod that a DaemonSet would make. It has the DaemonSet's name.
type daemon struct {
	pod      *corev1.Pod
	filter   *pods.NodeFilter
	requests corev1.ResourceList
	usage    pods.Usage
}

func (m *model) daemons() (daemons []daemon) {
	for _, set := range m.snapshot.DaemonSets {
		if set.DeletionTimestamp == nil {
			pod := pods.DaemonSetPod(set)
			requests := pods.Requests(pod)
			usage := m.UsageOf(pod, requests).Clone()
			usage.Workload = false
			daemons = append(daemons, daemon{pod, pods.NewNodeFilter(pod), requests, usage})
		}
	}
	return daemons
}

// runsOn reports whether the node gets the pod. One that is too large even for the empty node stays pending, and takes nothing.
func (d *daemon) runsOn(node *corev1.Node) bool {
	name := d.pod.Spec.NodeName
	return (name == "" || name == node.Name) && pods.FitsEmptyNode(node, d.requests) && d.filter.Allows(node)
}

// reserveForDaemons keeps room for the DaemonSet pods that the node lacks. Most are made only once it is ready.
func (n *node) reserveForDaemons(daemons []daemon, onNode []*corev1.Pod) {
	for i := range daemons {
		if d := &daemons[i]; !slices.ContainsFunc(onNode, d.owns) && d.runsOn(n.Object) {
			n.put(d.usage, 1)
			if n.candidate {
				n.addStaying(d.usage)
			}
		}
	}
}

func (d *daemon) owns(pod *corev1.Pod) bool {
	return pod.Namespace == d.pod.Namespace && pods.DaemonSetOf(pod) == d.pod.Name && !pods.IsFinished(pod)
}
