package drainer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// misplacedSuccessor returns the node that is being emptied, if any, on which a pod that no cordon stops has its ready successor.
// That drain may be over already, or would ask for one successor after another.
func (d *drain) misplacedSuccessor(pod *corev1.Pod, workload pods.Workload) string {
	if !pods.PassesCordon(pod) || d.endsWithGroup(pod) {
		return ""
	}
	isSuccessor := func(other *corev1.Pod) bool {
		own, _ := pods.WorkloadOf(other)
		return own == workload && serves(other) && !other.CreationTimestamp.Time.Before(pods.ReleasedAt(pod))
	}
	for _, name := range slices.Sorted(slices.Values(d.index.readyNodes(workload))) {
		if !d.stays(name) && slices.ContainsFunc(d.pods.Indexed(name), isSuccessor) {
			return name
		}
	}
	return ""
}

// endsWithGroup reports whether the group is being emptied, and a pod that no cordon stops could run nowhere else.
func (d *drain) endsWithGroup(pod *corev1.Pod) bool {
	if d.g.Target() > 0 || pods.NamesItsNode(pod) {
		return d.g.Target() == 0
	}
	filter := pods.NewNodeFilter(pod)
	return !slices.ContainsFunc(d.nodes.All(), func(node *corev1.Node) bool {
		return d.g.Node(node.Name) == nil && d.stays(node.Name) && kube.ReadyCondition(node).Status == corev1.ConditionTrue && filter.Allows(node)
	})
}
