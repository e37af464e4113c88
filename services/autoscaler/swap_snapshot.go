package autoscaler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// forSwap returns the snapshot in which to try a swap of the candidates.
func (s *clusterState) forSwap(snapshot packing.Snapshot, candidates map[string]candidate, reason v1.SwapStarted_Reason) packing.Snapshot {
	snapshot = s.withoutNodes(snapshot, candidates, reason == v1.SwapStarted_BALANCE)
	spares := map[string]int{}
	for _, g := range snapshot.Groups {
		spares[g.Name] += g.Spare
	}
	for i := range snapshot.Nodes {
		switch n := &snapshot.Nodes[i]; {
		case candidates[n.Object.Name].node != nil && !packing.IsEmpty(n.Pods):
			n.Pods = slices.Clone(n.Pods)
			for j, pod := range n.Pods {
				n.Pods[j] = withPreferencesRequired(pod, n.Object)
			}
		case spares[n.Group] > 0 && !n.Leaving && packing.IsEmpty(n.Pods) && !s.isForSwap(n):
			// It still counts as a spare, and no pod counts on it.
			n.Object = withTaint(n.Object, cordonTaint)
			spares[n.Group]--
		}
	}
	return snapshot
}

func (s *clusterState) isForSwap(n *packing.Node) bool {
	node := s.groupNamed(n.Group).Node(n.Object.Name)
	return node != nil && node.ForSwap
}

// withPreferencesRequired returns a pod that insists on what it prefers of its present node, so that no swap takes that from it.
func withPreferencesRequired(pod *corev1.Pod, node *corev1.Node) *corev1.Pod {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil || len(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		return pod
	}
	insisting := *pod
	insisting.Spec.Affinity = pod.Spec.Affinity.DeepCopy()
	affinity := insisting.Spec.Affinity.NodeAffinity
	for _, preferred := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		wish := preferred.Preference
		if met, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{wish}}).Match(node); !met {
			continue
		}
		if affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
			affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
		}
		terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		for i := range terms {
			terms[i].MatchExpressions, terms[i].MatchFields = append(terms[i].MatchExpressions, wish.MatchExpressions...), append(terms[i].MatchFields, wish.MatchFields...)
		}
	}
	return &insisting
}
