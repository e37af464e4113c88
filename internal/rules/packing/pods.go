package packing

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Movable reports whether the pod will need room elsewhere if its node goes. A finished or terminating pod won't,
// nor will a DaemonSet's or a mirror pod.
func Movable(pod *corev1.Pod) bool {
	return !finished(pod) && pod.DeletionTimestamp == nil && !partOfNode(pod)
}

// Empty reports whether a node with these pods runs nothing but DaemonSet and mirror pods.
func Empty(pods []*corev1.Pod) bool {
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !finished(pod) && !partOfNode(pod) })
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func partOfNode(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || daemonSetOf(pod) != ""
}

func daemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
		return owner.Name
	}
	return ""
}

// queued reports whether the scheduler is trying to bind the pod.
func queued(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0 && pod.DeletionTimestamp == nil && !finished(pod)
}

// seeksNode reports whether any node that fits would do for a pending pod.
func seeksNode(pod *corev1.Pod) bool {
	return queued(pod) && pod.Status.NominatedNodeName == "" && !partOfNode(pod)
}

// promisedNode is the node that a pending pod is nominated to, or that its DaemonSet made it for.
func promisedNode(pod *corev1.Pod) string {
	if pod.Status.NominatedNodeName != "" {
		return pod.Status.NominatedNodeName
	}
	affinity := nodeAffinity(pod)
	if daemonSetOf(pod) == "" || affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func nodeAffinity(pod *corev1.Pod) *corev1.NodeAffinity {
	if pod.Spec.Affinity == nil {
		return nil
	}
	return pod.Spec.Affinity.NodeAffinity
}

func affinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func antiAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func hardSpreads(pod *corev1.Pod) []corev1.TopologySpreadConstraint {
	soft := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable != corev1.DoNotSchedule }
	all := pod.Spec.TopologySpreadConstraints
	if !slices.ContainsFunc(all, soft) {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), soft)
}

func comparePods(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// ticket is a pod's place among its like. It repeats what it is ordered by, so that a sort needn't fetch the pods.
type ticket struct {
	pod             *corev1.Pod
	created         int64
	namespace, name string
}

func ticketOf(pod *corev1.Pod) ticket {
	return ticket{pod, pod.CreationTimestamp.Unix(), pod.Namespace, pod.Name}
}

// compareTickets puts older pods first, so that an added node is put down to the pods that have just come.
func compareTickets(a, b *ticket) int {
	switch {
	case a.created != b.created:
		return cmp.Compare(a.created, b.created)
	case a.namespace != b.namespace:
		return strings.Compare(a.namespace, b.namespace)
	}
	return strings.Compare(a.name, b.name)
}

const anyAddress = "0.0.0.0"

type port struct {
	address  string
	protocol corev1.Protocol
	number   int32
}

func (p port) clashes(q port) bool {
	return p.number == q.number && p.protocol == q.protocol &&
		(p.address == q.address || p.address == anyAddress || q.address == anyAddress)
}

// hostPorts lists the ports of the containers that run for the pod's whole life.
func hostPorts(pod *corev1.Pod) []port {
	var ports []port
	add := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if pod.Spec.HostNetwork && p.HostPort == 0 {
				p.HostPort = p.ContainerPort
			}
			if p.HostPort > 0 {
				ports = append(ports, port{cmp.Or(p.HostIP, anyAddress), cmp.Or(p.Protocol, corev1.ProtocolTCP), p.HostPort})
			}
		}
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	return ports
}
