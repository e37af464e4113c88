package packing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// claimant is a pod with resource claims that holds room on a node.
type claimant struct {
	pod  *corev1.Pod
	node *node
}

func (m *model) noteClaimants(n *node, onNode []*corev1.Pod) {
	if !m.TracksClaims() {
		return
	}
	for _, pod := range onNode {
		if len(pod.Spec.ResourceClaims) > 0 && !pods.IsFinished(pod) {
			m.claimants = append(m.claimants, claimant{pod, n})
		}
	}
}

// holdClaims gives the claimants their devices. They go by name, since who gets which depends on the order.
func (m *model) holdClaims() {
	slices.SortFunc(m.claimants, func(a, b claimant) int {
		return cmp.Or(pods.CompareNames(a.pod, b.pod), cmp.Compare(a.node.name, b.node.name))
	})
	for _, c := range m.claimants {
		m.HoldClaims(c.pod, &c.node.Node, false)
	}
}
