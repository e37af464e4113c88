package observer

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
)

const nodeDeleted = "its Node was deleted"

// whyNotReady returns "" for a node that can take workloads. Node is nil if the machine has none.
func whyNotReady(g *group.Group, n *group.Node, node *corev1.Node) string {
	switch {
	case node == nil && n.Joined:
		return nodeDeleted
	case node == nil:
		return "its machine has not joined the cluster"
	default:
		return kube.NotReadyReason(g.Revision(n.Revision).GetResolved(), node)
	}
}
