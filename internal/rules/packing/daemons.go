package packing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// daemon is the pod that a DaemonSet would make. It has the DaemonSet's name.
type daemon struct {
	pod *corev1.Pod
	// name is its pods.NodePodName.
	name     string
	filter   *pods.NodeFilter
	requests corev1.ResourceList
	usage    pods.Usage
}

// nodePod is one of a group's NodePods that no DaemonSet makes.
type nodePod struct {
	name  string
	usage pods.Usage
}

// loadDaemons gives each group its daemons and node pods, and returns the daemons for nodes without a group.
func (m *model) loadDaemons(tentative bool) (daemons []daemon) {
	ask := func(d *daemon, requests corev1.ResourceList) {
		d.requests, d.usage = requests, m.UsageOf(d.pod, requests).Clone()
		d.usage.Workload, d.usage.Tentative = false, tentative
	}
	isDaemonSet := map[string]bool{}
	for _, set := range m.snapshot.DaemonSets {
		name := pods.DaemonSetName(set)
		if isDaemonSet[name] = true; set.DeletionTimestamp == nil {
			pod := pods.DaemonSetPod(set)
			d := daemon{pod: pod, name: name, filter: pods.NewNodeFilter(pod)}
			ask(&d, pods.Requests(pod))
			daemons = append(daemons, d)
		}
	}
	for _, g := range m.groups {
		g.daemons = slices.Clone(daemons)
		for i := range g.daemons {
			if requests, learnt := g.NodePods[g.daemons[i].name]; learnt {
				ask(&g.daemons[i], requests)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(g.NodePods)) {
			if !isDaemonSet[name] {
				g.nodePods = append(g.nodePods, nodePod{name, m.UsageOfNodePod(g.NodePods[name])})
			}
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
	if n.group != nil {
		daemons = n.group.daemons
	}
	for i := range daemons {
		if d := &daemons[i]; !slices.ContainsFunc(onNode, d.owns) && d.runsOn(n.Object) {
			n.put(d.usage, 1)
			if n.candidate {
				n.addStaying(d.usage)
			}
		}
	}
}

// reserveForNodePods keeps room for the group's node pods that a new or starting node lacks.
func (n *node) reserveForNodePods(onNode []*corev1.Pod) {
	for _, p := range n.group.nodePods {
		is := func(pod *corev1.Pod) bool {
			return pods.BelongsToNode(pod) && !pods.IsFinished(pod) && pods.NodePodName(pod) == p.name
		}
		if !slices.ContainsFunc(onNode, is) {
			n.put(p.usage, 1)
		}
	}
}

func (d *daemon) owns(pod *corev1.Pod) bool {
	return pod.Namespace == d.pod.Namespace && pods.DaemonSetOf(pod) == d.pod.Name && !pods.IsFinished(pod)
}
