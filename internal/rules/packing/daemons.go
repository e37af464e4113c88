package packing

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// daemonTolerations are those that the DaemonSet controller gives to each of its pods.
var daemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeDiskPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodePIDPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

var hostNetworkToleration = corev1.Toleration{
	Key: corev1.TaintNodeNetworkUnavailable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
}

// daemon is the pod that a DaemonSet would make. It has the DaemonSet's name.
type daemon struct {
	pod       *corev1.Pod
	reach     *reach
	requests  corev1.ResourceList
	footprint footprint
}

func (m *model) daemons() []daemon {
	var daemons []daemon
	for _, set := range m.snapshot.DaemonSets {
		if set.DeletionTimestamp != nil {
			continue
		}
		pod := daemonPod(set)
		pod.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, daemonTolerations)
		if pod.Spec.HostNetwork {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, hostNetworkToleration)
		}
		requests := effectiveRequests(pod)
		f := m.footprintOf(pod, requests)
		f.requests, f.matches, f.workload = slices.Clone(f.requests), slices.Clone(f.matches), false
		daemons = append(daemons, daemon{pod, newReach(pod), requests, f})
	}
	return daemons
}

// runsOn reports whether the node gets the pod. One that is too large even for the bare node stays pending, and takes nothing.
func (d *daemon) runsOn(node *corev1.Node) bool {
	if name := d.pod.Spec.NodeName; name != "" && name != node.Name {
		return false
	}
	for name, q := range d.requests {
		if amountOf(name, q) > amountOf(name, node.Status.Allocatable[name]) {
			return false
		}
	}
	return d.reach.selects(node) && d.reach.untolerated(node) == nil
}

// expect keeps room for the DaemonSet pods that the node lacks. Most are made only once it is ready.
func (n *node) expect(daemons []daemon, object *corev1.Node, pods []*corev1.Pod) {
	for i := range daemons {
		if d := &daemons[i]; !slices.ContainsFunc(pods, d.made) && d.runsOn(object) {
			n.put(d.footprint, 1)
			if n.candidate {
				n.fix(d.footprint)
			}
		}
	}
}

func (d *daemon) made(pod *corev1.Pod) bool {
	return pod.Namespace == d.pod.Namespace && daemonSetOf(pod) == d.pod.Name && !finished(pod)
}

// daemonPod fills in the requests that the API server derives from limits, which it does for pods and not for templates.
func daemonPod(set *appsv1.DaemonSet) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, Labels: set.Spec.Template.Labels},
		Spec:       set.Spec.Template.Spec,
	}
	for _, containers := range []*[]corev1.Container{&pod.Spec.InitContainers, &pod.Spec.Containers} {
		*containers = slices.Clone(*containers)
		for i := range *containers {
			if r := &(*containers)[i].Resources; len(r.Limits) > 0 {
				requests := maps.Clone(r.Limits)
				maps.Copy(requests, r.Requests)
				r.Requests = requests
			}
		}
	}
	if whole := pod.Spec.Resources; whole != nil && len(whole.Limits) > 0 {
		// The pod's limit of CPU or memory stands in only where no container asks for that resource.
		requests, ofContainers := maps.Clone(whole.Limits), resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if q, ok := ofContainers[name]; ok {
				requests[name] = q
			}
		}
		maps.Copy(requests, whole.Requests)
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: requests}
	}
	return pod
}
