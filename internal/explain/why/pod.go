package why

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// ExplainPod says what the autoscaler does for a pod, from the groups of its cluster and the cluster's priority cutoff.
func ExplainPod(pod *corev1.Pod, groups []*group.Group, cutoff int32) *v1.Explanation {
	e, name := &v1.Explanation{}, "Pod "+pod.Namespace+"/"+pod.Name
	if state := podState(pod); state != "" {
		AddToSummary(e, name+" "+state)
		return e
	}
	AddToSummary(e, name+" has no node", group.Join("The scheduler refuses it", ": ", pods.SchedulerReason(pod)))
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *group.Group) bool { return !g.Autoscaled() })
	slices.SortFunc(groups, func(a, b *group.Group) int { return cmp.Compare(a.Name, b.Name) })
	switch {
	case pods.BelongsToNode(pod):
		AddToSummary(e, "It belongs to one node, so no other node would help")
	case pods.IsExpendable(pod, cutoff):
		AddToSummary(e, fmt.Sprintf("Its priority is %d, and no group grows for a pod below %d", schedulinghelper.PodPriority(pod), cutoff))
	case len(groups) == 0:
		AddToSummary(e, "No group of the cluster is autoscaled")
	default:
		addGroups(e, pod, groups)
	}
	return e
}

// podState is empty for a pod that waits for a node to be added.
func podState(pod *corev1.Pod) string {
	switch {
	case pod.Spec.NodeName != "":
		return "is bound to node " + pod.Spec.NodeName
	case !pods.IsActive(pod):
		return "has ended or is being deleted, and needs no node"
	case len(pod.Spec.SchedulingGates) > 0:
		return "has the scheduling gate " + pod.Spec.SchedulingGates[0].Name + ", and no group grows for it until that is lifted"
	case pod.Status.NominatedNodeName != "":
		return "is nominated to node " + pod.Status.NominatedNodeName + ", and needs no other"
	case !pods.IsUnschedulable(pod):
		return "has yet to be tried by its scheduler, " + cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) + ", and a group grows only for a pod that was refused"
	default:
		return ""
	}
}

func addGroups(e *v1.Explanation, pod *corev1.Pod, groups []*group.Group) {
	signature, answered := pods.Signature(pod), len(e.GetSummarySentences())
	var silent []string
	for _, g := range groups {
		pending := g.Scaling.Pending.GetPods()
		reported := slices.IndexFunc(pending, func(p *v1.PendingPods) bool { return p.GetPodSignature() == signature })
		switch backoff, starting := g.Scaling.BackoffFor(signature), startingFor(g, signature); {
		case backoff != nil:
			AddToSummary(e, fmt.Sprintf("Group %s adds no more nodes for it, because node %s did not help", g.Name, backoff.GetNode()))
			e.WaitingFor = append(e.WaitingFor, g.BackoffWait(backoff).Proto())
		case reported >= 0:
			AddToSummary(e, fmt.Sprintf("Group %s adds no node for it: %s", g.Name, pending[reported].GetReason()))
		case len(starting) > 0:
			AddToSummary(e, fmt.Sprintf("Group %s has grown for it, and has %s on the way", g.Name, group.Plural(len(starting), "node")))
			e.WaitingFor = append(e.WaitingFor, g.NodeWait(starting[0]).Proto())
		default:
			silent = append(silent, g.Name)
		}
	}
	switch request := pod.Annotations[pods.AnnotationConsumesRequest]; {
	case len(e.GetSummarySentences()) > answered:
		if len(silent) > 0 {
			AddToSummary(e, "Nothing is done for it in "+group.SomeOf(silent, len(silent), shownNames))
		}
	case request != "":
		AddToSummary(e, "Its nodes come with ProvisioningRequest "+request+", and `kubectl describe provisioningrequest` shows how far that is")
	default:
		AddToSummary(e, "No group has reported a reason, so a node that exists or is being set up may have room for it", "`kubectl describe pod` has the autoscaler's latest word")
	}
}

// startingFor returns the nodes that are starting, if the group has grown for pods with this signature.
func startingFor(g *group.Group, signature uint64) []*group.Node {
	i := slices.IndexFunc(g.Scaling.Trials, func(t group.Trial) bool { return t.PodSignature == signature })
	if i < 0 {
		return nil
	}
	return g.Select(func(n *group.Node) bool { return n.Starting() && !n.RequestedAt.Before(g.Scaling.Trials[i].Since) })
}
