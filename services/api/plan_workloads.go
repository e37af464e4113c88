package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/explain/plan"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// survey turns one reading of a cluster into the workloads of some of its groups.
type survey struct {
	// owners has the group of each Node that is planned for.
	owners map[string]*planned
	// open has the Nodes that take pods.
	open     []*corev1.Node
	selector *kube.Budgets
	budgets  map[*policyv1.PodDisruptionBudget]*plan.Budget
	// roaming remembers the answer for pods that ask the same of a node.
	roaming map[string]bool
}

func readWorkloads(ctx context.Context, cluster kube.Lister, plans []*planned) error {
	s := &survey{owners: map[string]*planned{}, budgets: map[*policyv1.PodDisruptionBudget]*plan.Budget{}, roaming: map[string]bool{}}
	byNode := map[string]*planned{}
	for _, p := range plans {
		p.Workloads = &plan.Workloads{Hosts: map[string]plan.Host{}}
		for _, n := range p.After.Nodes {
			byNode[n.Name] = p
		}
	}
	if err := cluster.EachNode(ctx, func(node *corev1.Node) { s.addNode(node, byNode[node.Name]) }); err != nil {
		return fmt.Errorf("list the Nodes: %w", err)
	}
	byNamespace := map[string][]*policyv1.PodDisruptionBudget{}
	if err := cluster.EachBudget(ctx, func(b *policyv1.PodDisruptionBudget) {
		byNamespace[b.Namespace], s.budgets[b] = append(byNamespace[b.Namespace], b), budgetOf(b)
	}); err != nil {
		return fmt.Errorf("list the disruption budgets: %w", err)
	}
	s.selector = kube.BudgetsFrom(func(namespace string) []*policyv1.PodDisruptionBudget { return byNamespace[namespace] })

	var unbound []*corev1.Pod
	if err := cluster.EachPod(ctx, func(pod *corev1.Pod) {
		switch owner := s.owners[pod.Spec.NodeName]; {
		case ctx.Err() != nil, kube.Finished(pod):
		case owner != nil:
			s.addPod(pod, owner)
		case pod.Spec.NodeName == "" && !kube.BelongsToNode(pod) && len(s.selector.Of(pod)) == 1:
			unbound = append(unbound, pod)
		}
	}); err != nil || ctx.Err() != nil {
		return fmt.Errorf("list the pods: %w", cmp.Or(err, ctx.Err()))
	}
	for _, p := range plans {
		s.addSuccessors(unbound, p)
	}
	return nil
}

func (s *survey) addNode(node *corev1.Node, owner *planned) {
	if !node.Spec.Unschedulable && kube.ReadyCondition(node).Status == corev1.ConditionTrue {
		s.open = append(s.open, kube.NodeRule.Trim(node))
	}
	if owner == nil {
		return
	}
	if n := owner.After.Node(node.Name); n != nil && kube.Own(node, n.Identity()) != nil {
		s.owners[node.Name] = owner
		owner.Workloads.Hosts[node.Name] = plan.Host{Allocatable: resourcesOf(node.Status.Allocatable), Cordoned: node.Spec.Unschedulable && !kube.CordonedByDrover(node)}
	}
}

// addSuccessors adds the pods that a drain in flight may have left without a node, and that the group's budgets wait for.
func (s *survey) addSuccessors(unbound []*corev1.Pod, owner *planned) {
	if owner.Before == nil || !owner.Before.Reconciling {
		return
	}
	waitedFor := map[*plan.Budget]bool{}
	for _, pod := range owner.Workloads.Pods {
		for _, b := range pod.Budgets {
			waitedFor[b] = true
		}
	}
	for _, pod := range unbound {
		if waitedFor[s.budgets[s.selector.Of(pod)[0]]] {
			s.addPod(pod, owner)
		}
	}
}

func (s *survey) addPod(pod *corev1.Pod, owner *planned) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	p := &plan.Pod{
		Name: pod.Namespace + "/" + pod.Name, Node: pod.Spec.NodeName, Requests: resourcesOf(requests), CreatedAt: pod.CreationTimestamp.Time,
		Grace:        graceOf(cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds)),
		DoNotDisrupt: pod.Annotations[kube.AnnotationDoNotDisrupt] == "true", Critical: kube.SystemCritical(pod),
		Starting: pod.Status.Phase == corev1.PodPending,
		BoundAt:  cmp.Or(trueSince(pod, corev1.PodScheduled), pod.CreationTimestamp.Time), ReadyAt: trueSince(pod, corev1.PodReady),
	}
	p.Requests[plan.Pods] = 1
	if kube.BelongsToNode(pod) {
		host := owner.Workloads.Hosts[p.Node]
		for i, amount := range p.Requests {
			host.Resident[i] += amount
		}
		owner.Workloads.Hosts[p.Node] = host
		return
	}
	if pod.DeletionTimestamp != nil {
		p.DeletedAt = pod.DeletionTimestamp.Add(-p.Grace)
	}
	if controller := metav1.GetControllerOfNoCopy(pod); controller == nil {
		p.Succession = plan.Never
	} else if controller.Kind == "StatefulSet" {
		p.Succession = plan.OnceGone
	}
	for _, b := range s.selector.Of(pod) {
		p.Budgets, p.Dispensable = append(p.Budgets, s.budgets[b]), !kube.PodReady(pod) && kube.AllowsEviction(b, pod)
	}
	slices.SortFunc(p.Budgets, func(a, b *plan.Budget) int { return strings.Compare(a.Name, b.Name) })
	p.Roams, p.Grows = s.roams(pod, p.Requests, owner.After), mayGrow(owner.After)
	owner.Workloads.Pods = append(owner.Workloads.Pods, p)
}

func mayGrow(g *group.Group) bool {
	a := g.Spec.GetAutoscaling()
	return g.Autoscaled() && a.GetMode() != v1.NodeGroupAutoscalingSpec_OFF && int64(g.Target()) < a.GetMaxNodeCount()
}

// roams reports whether a Node outside the group suits the pod, however full that Node is.
func (s *survey) roams(pod *corev1.Pod, requests plan.Resources, g *group.Group) bool {
	demand := corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}
	if affinity := pod.Spec.Affinity; affinity != nil {
		demand.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	encoded, _ := demand.Marshal()
	key := fmt.Sprint(g.ID, requests) + string(encoded)
	roams, known := s.roaming[key]
	if !known {
		required := nodeaffinity.GetRequiredNodeAffinity(pod)
		roams = slices.ContainsFunc(s.open, func(node *corev1.Node) bool {
			if kube.GroupPrefix(node) == g.NodePrefix || g.Node(node.Name) != nil {
				return false
			}
			selected, _ := required.Match(node)
			return selected && resourcesOf(node.Status.Allocatable).Cover(requests) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
				return t.Effect != corev1.TaintEffectPreferNoSchedule && !kube.Tolerates(pod, t)
			})
		})
		s.roaming[key] = roams
	}
	return roams
}

func budgetOf(b *policyv1.PodDisruptionBudget) *plan.Budget {
	status := b.Status
	verdict := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition)
	budget := &plan.Budget{
		Name: b.Namespace + "/" + b.Name, Broken: verdict != nil && verdict.Reason == policyv1.SyncFailedReason,
		Expected: int(status.ExpectedPods), Healthy: int(status.CurrentHealthy), Needed: int(status.DesiredHealthy),
		Stale: status.ObservedGeneration < b.Generation,
	}
	if !budget.Stale {
		budget.Allowed = int(status.DisruptionsAllowed)
	}
	return budget
}

func resourcesOf(list corev1.ResourceList) plan.Resources {
	gpus := list[group.GPUResource]
	return plan.Resources{plan.CPU: list.Cpu().MilliValue(), plan.Memory: list.Memory().Value(), plan.Pods: list.Pods().Value(), plan.GPUs: gpus.Value()}
}

// graceOf is bounded, because a manifest may hold any number.
func graceOf(seconds *int64) time.Duration {
	const year = 365 * 24 * 60 * 60
	return time.Duration(min(max(ptr.Deref(seconds, corev1.DefaultTerminationGracePeriodSeconds), 0), year)) * time.Second
}

func trueSince(pod *corev1.Pod, kind corev1.PodConditionType) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind && c.Status == corev1.ConditionTrue {
			return cmp.Or(c.LastTransitionTime.Time, pod.CreationTimestamp.Time)
		}
	}
	return time.Time{}
}
