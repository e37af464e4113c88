package drainer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// removeAfterCordon is for a pod that has landed in spite of the cordon. Waiting for its work would bring more of its kind.
// It leaves the eviction to the caller, and returns free, if nothing keeps the pod from going together with the others.
func (d *drain) removeAfterCordon(pod *corev1.Pod, onNode sortedPods) (blocker *v1.DrainBlocked, free bool) {
	if hold := d.hold(pod); hold.GetKind() == v1.DrainBlocked_DO_NOT_DISRUPT {
		return hold, false
	}
	if d.maySurge(pod) && !d.endsWithGroup(pod) {
		if blocker := d.awaitSuccessor(pod); blocker != nil {
			return blocker, false
		}
	}
	budgets := d.allowance.budgets.Of(pod)
	if pods.IsReleased(pod) || len(budgets) > 1 {
		return d.evict(pod), false
	}
	if len(budgets) == 0 {
		return nil, true
	}
	switch landed, ready := d.countLanded(budgets[0], onNode); {
	case ready <= budgets[0].Status.DisruptionsAllowed:
		return nil, true
	case landed > 1 && d.hasJustLanded(pod):
		// Each would be evicted when the one before is back, without end.
		return &v1.DrainBlocked{Kind: v1.DrainBlocked_PASSES_CORDON, Budget: budgets[0].Namespace + "/" + budgets[0].Name}, false
	default:
		return d.evict(pod), false
	}
}

// countLanded counts the budget's pods that have landed on the node in spite of the cordon.
func (d *drain) countLanded(budget *policyv1.PodDisruptionBudget, onNode sortedPods) (landed, ready int32) {
	for _, pod := range slices.Concat(onNode.afterCordon, onNode.staying) {
		if pods.IsMovable(pod) && slices.Contains(d.allowance.budgets.Of(pod), budget) {
			if landed++; pods.IsReady(pod) {
				ready++
			}
		}
	}
	return landed, ready
}

// hasJustLanded paces the evictions that can't end the drain. They are still worth a try, since another node may take the pod by then.
func (d *drain) hasJustLanded(pod *corev1.Pod) bool {
	return d.clock.Before(pod.CreationTimestamp.Add(d.g.Strategy.WorkloadTimeout))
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
