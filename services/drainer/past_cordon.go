package drainer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// evictAfterCordon is for a pod that has landed in spite of the cordon. Waiting for its work would bring more of its kind.
func (d *drain) evictAfterCordon(pod *corev1.Pod, onNode sortedPods) *v1.DrainBlocked {
	if hold := d.hold(pod); hold.GetKind() == v1.DrainBlocked_DO_NOT_DISRUPT {
		return hold
	}
	if budgets := d.allowance.budgets.Of(pod); len(budgets) == 1 && d.pausesRelay(budgets[0], onNode) {
		return &v1.DrainBlocked{Kind: v1.DrainBlocked_PASSES_CORDON, Budget: budgets[0].Namespace + "/" + budgets[0].Name}
	}
	return d.evict(pod)
}

// pausesRelay reports whether the budget has more pods on the cordoned node than it lets go at once. Each would then be evicted when
// the one before is back, without end. So they are tried once per workload_timeout, in case another node takes them by then.
func (d *drain) pausesRelay(budget *policyv1.PodDisruptionBudget, onNode sortedPods) bool {
	landed := slices.DeleteFunc(slices.Concat(onNode.afterCordon, onNode.staying), func(pod *corev1.Pod) bool {
		return !pods.IsMovable(pod) || !slices.Contains(d.allowance.budgets.Of(pod), budget)
	})
	if len(landed) < 2 {
		return false
	}
	newest := slices.MaxFunc(landed, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	ready := slices.DeleteFunc(landed, func(pod *corev1.Pod) bool { return !pods.IsReady(pod) })
	return len(ready) > int(budget.Status.DisruptionsAllowed) && d.clock.Before(newest.CreationTimestamp.Add(d.g.Strategy.WorkloadTimeout))
}

// awaitOtherTemplate is startSuccessor for a pod that names its node. A successor would land beside it or, if the node is full,
// be refused by the kubelet and made again without a pause.
func (d *drain) awaitOtherTemplate(pod *corev1.Pod) *v1.DrainBlocked {
	if d.endsWithGroup(pod) {
		return nil
	}
	return &v1.DrainBlocked{Kind: v1.DrainBlocked_PASSES_CORDON}
}

// misplacedSuccessor returns the node that is being emptied, if any, on which a pod that tolerates the cordon has its ready successor.
// That drain may be over already, or would ask for one successor after another.
func (d *drain) misplacedSuccessor(pod *corev1.Pod, workload pods.Workload) string {
	if !pods.ToleratesCordon(pod) || d.endsWithGroup(pod) {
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
