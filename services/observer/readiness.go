package observer

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
)

const nodeDeleted = "its Node was deleted"

// whyNotReady returns "" for a node that can take workloads. Node is nil if the machine has none.
// It leaves out a condition's message, which may change with every heartbeat.
func whyNotReady(g *group.Group, n *group.Node, node *corev1.Node) string {
	switch {
	case node == nil && n.Joined:
		return nodeDeleted
	case node == nil:
		return "its machine has not joined the cluster"
	}
	switch ready := kube.ReadyCondition(node); ready.Status {
	case corev1.ConditionTrue:
	case "":
		return "its kubelet has not reported"
	default:
		return fmt.Sprintf("Kubernetes says Ready=%.20s (%.100s)", ready.Status, ready.Reason)
	}
	template := g.Revision(n.Revision).GetResolved()
	for _, taint := range kube.Taints(template.GetStartupTaints()) {
		if kube.HasTaint(node.Spec.Taints, taint) {
			return "it has the startup taint " + taint.Key
		}
	}
	for _, name := range group.ReadyResources(template) {
		if amount := node.Status.Allocatable[corev1.ResourceName(name)]; amount.IsZero() {
			return "it does not advertise " + name
		}
	}
	for _, taint := range kube.SetupTaints {
		if kube.HasTaint(node.Spec.Taints, taint) {
			return "it has the taint " + taint.Key
		}
	}
	return ""
}
