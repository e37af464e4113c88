package autoscaler

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// settleTime is how long a node may falter, or carry a taint that its template doesn't know, before pods stop waiting for it.
const settleTime = 2 * time.Minute

// starting reports whether a Node can't take its pods yet, and is expected to.
func (s *clusterState) starting(g *group.Group, n *group.Node, node *corev1.Node) bool {
	// The log's times, since the Node's own are by another clock.
	lastChange := group.Later(n.ReadySince, n.NotReadySince)
	switch seen := s.setups[n.Name]; {
	case isOfFailingRevision(g, n) && !n.Ready, g.Braked(n):
		return false
	case n.EverAvailable && !n.Ready && !n.Rebooting() && s.zoneTroubles()[n.Offering.Zone] != "":
		// It went down with its zone. If it counted, a spread would keep its pods from the other zones.
		return false
	case seen != nil && seen.marked && s.isNew(g, n):
		return true
	case !ready(g, n, node):
		// While the log calls it ready, either the log or the cache is behind.
		return !n.EverAvailable || n.Ready || n.Rebooting() || s.Before(lastChange.Add(settleTime))
	case s.isNew(g, n) && s.lacksDevices(g, n, node):
		return true
	case isManaged(g) && s.inSetup(g, n) && s.isMarked(g, n, node):
		// The cache has changed since watchSetups.
		return true
	case node.Spec.Unschedulable:
		return false
	case len(s.foreignTaints(g, n, node)) > 0:
		// Kubernetes lifts the taint of a cordon a moment after the cordon.
		return !n.Ready || kube.HasTaint(node.Spec.Taints, cordonTaint) || s.Before(lastChange.Add(min(settleTime, g.Strategy.StartupTimeout)))
	default:
		return false
	}
}

var (
	notReadyTaint = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	cordonTaint   = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
)

// ready judges the cached Node that the plan uses, because the log may describe an older or newer version of it.
func ready(g *group.Group, n *group.Node, node *corev1.Node) bool {
	return kube.NotReadyReason(g.Revision(n.Revision).GetResolved(), node) == ""
}

// lacksDevices reports whether a Node has yet to advertise what others of its revision do, or else its preset's GPUs.
// Where an operator installs the drivers, no readiness rule waits for them.
func (s *clusterState) lacksDevices(g *group.Group, n *group.Node, node *corev1.Node) bool {
	v := variantOf(g, n)
	e, measured := s.expect(g, v), s.known(g, v).GetAllocatable()
	for name, expected := range e.allocatable {
		if !isDevice(name) {
			continue
		}
		offered := node.Status.Allocatable[name]
		if _, seen := measured[string(name)]; seen && offered.Cmp(expected) < 0 {
			return true
		}
		// GPUs may come under another name, or as resource slices.
		if name == group.GPUResource && pods.CountGPUs(node.Status.Allocatable) == 0 && len(s.ResourceSlices.Indexed(n.Name)) == 0 {
			return true
		}
	}
	return false
}
