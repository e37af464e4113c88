package pods

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Shape is what a pod needs of a node, leaving the rules about other pods aside.
type Shape struct {
	*NodeFilter
	// ShapeID counts a model's shapes from 0.
	ShapeID  int
	Requests Amounts
	GPUs     int64
	Ports    []HostPort

	sharedVolumes []sharedVolume
	devices       *deviceDemand
}

// Fits reports whether the node passes the filter and has room. Class.Conflict checks the rest.
func (s *Shape) Fits(n *Node) bool {
	return n.Free.Covers(s.RequestsOn(n)) && s.allowed.get(n, func() bool { return s.RefusalOf(n.Policy) == "" && s.Allows(n.Object) }) &&
		s.takenPort(n) == nil && s.devices.whyNot(n) == ""
}

func (s *Shape) takenPort(n *Node) *HostPort {
	for i := range s.Ports {
		if slices.ContainsFunc(n.ports, s.Ports[i].conflictsWith) {
			return &s.Ports[i]
		}
	}
	return nil
}

// WhyNotNew says why the shape doesn't fit a new node, which runs only DaemonSet pods, or returns "".
func (m *Model) WhyNotNew(s *Shape, n *Node) string {
	if refusal := s.RefusalOf(n.Policy); refusal != "" {
		return refusal
	}
	for _, key := range slices.Sorted(maps.Keys(s.selector)) {
		if value, ok := n.Object.Labels[key]; !ok || value != s.selector[key] {
			return fmt.Sprintf("a node lacks the label %s=%s", key, s.selector[key])
		}
	}
	taint, volume, short, port := s.Untolerated(n.Object), s.unreachableVolume(n.Object), m.insufficient(s, n), s.takenPort(n)
	switch {
	case !s.Selects(n.Object):
		return "a node doesn't match the pod's required node affinity"
	case taint != nil:
		return fmt.Sprintf("taint %s is not tolerated", taint.Key)
	case volume != nil:
		return volume.reason
	case len(short) > 0:
		i := slices.Index(m.Resources, slices.Min(short))
		return describeShortage(m.Resources[i], s.RequestsOn(n)[i], n.Free[i], n.Object)
	case port != nil:
		return fmt.Sprintf("a DaemonSet takes host port %d/%s", port.number, port.protocol)
	}
	return s.devices.whyNot(n)
}

func describeShortage(name corev1.ResourceName, request, free int64, node *corev1.Node) string {
	if strings.HasPrefix(string(name), attachPrefix) {
		return describeAttachLimit(name, request, free)
	}
	offer, after := "no", ""
	if free < amountOf(name, node.Status.Allocatable[name]) {
		after = " after DaemonSets"
	}
	if name == corev1.ResourcePods {
		return "a node has no room for a pod" + after
	}
	if free > 0 {
		offer = formatAmount(name, free)
	}
	return fmt.Sprintf("a node offers %s %s%s, and the pod asks for %s", offer, name, after, formatAmount(name, request))
}

// SchedulerReasons says why the shape doesn't fit, in kube-scheduler's order and words, and is empty if it fits. It is for
// a model without volumes and policies, in which a cordoned node has CordonTaint.
func (m *Model) SchedulerReasons(s *Shape, n *Node) (reasons []string) {
	switch taint := s.Untolerated(n.Object); {
	case taint != nil && taint.Key == CordonTaint.Key:
		return []string{"node(s) were unschedulable"}
	case taint != nil:
		return []string{"node(s) had untolerated taint {" + taint.Key + ": " + taint.Value + "}"}
	case !s.Selects(n.Object):
		return []string{"node(s) didn't match Pod's node affinity/selector"}
	case s.takenPort(n) != nil:
		return []string{"node(s) didn't have free ports for the requested pod ports"}
	}
	for _, name := range m.insufficient(s, n) {
		if name == corev1.ResourcePods {
			reasons = append(reasons, "Too many pods")
		} else {
			reasons = append(reasons, "Insufficient "+string(name))
		}
	}
	return reasons
}

func (m *Model) insufficient(s *Shape, n *Node) (names []corev1.ResourceName) {
	requests := s.RequestsOn(n)
	for i := range requests {
		if !n.Free[i:].Covers(requests[i : i+1]) {
			names = append(names, m.Resources[i])
		}
	}
	return names
}
