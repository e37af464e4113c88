package drainer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// passesCordon reports whether the pod's replacement can land on a cordoned node.
func (d *drainer) passesCordon(pod *corev1.Pod) bool {
	return pods.ToleratesCordon(pod) || d.namesItsNode(pod)
}

// namesItsNode reports whether the pod's template sets nodeName, which no scheduler looks at.
func (d *drainer) namesItsNode(pod *corev1.Pod) bool {
	switch workload, _ := pods.WorkloadOf(pod); workload.Kind {
	case pods.DeploymentKind:
		deployment := d.Deployments.Get(workload.Key())
		return deployment != nil && deployment.Spec.Template.Spec.NodeName == pod.Spec.NodeName
	case pods.StatefulSetKind:
		set := d.StatefulSets.Get(workload.Key())
		return set != nil && set.Spec.Template.Spec.NodeName == pod.Spec.NodeName
	default:
		return false
	}
}

// misplacedSuccessor returns the node that is being emptied, if any, on which a pod that no cordon stops has its ready successor.
// That drain may be over already, or would ask for one successor after another.
func (d *drain) misplacedSuccessor(pod *corev1.Pod, workload pods.Workload) string {
	if !d.passesCordon(pod) || d.endsWithGroup(pod) {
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
	if d.g.Target() > 0 || d.namesItsNode(pod) {
		return d.g.Target() == 0
	}
	filter := pods.NewNodeFilter(pod)
	return !slices.ContainsFunc(d.nodes.All(), func(node *corev1.Node) bool {
		return d.g.Node(node.Name) == nil && d.stays(node.Name) && kube.ReadyCondition(node).Status == corev1.ConditionTrue && filter.Allows(node)
	})
}
