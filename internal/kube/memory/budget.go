package memory

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/drover-project/drover/internal/rules/pods"
)

const syncFailedMessage = "it selects pods whose controller has no number of replicas, and for those only a count in minAvailable works"

// budget is a PodDisruptionBudget with the totals of the pods that it selects.
type budget struct {
	*policyv1.PodDisruptionBudget
	selector      labels.Selector
	pods, healthy int
	podsOf        map[*deployment]int
	// unscalable counts the pods whose controller has no number of replicas.
	unscalable int
}

func (b *budget) count(p *pod, delta int) {
	b.pods += delta
	if p.healthy() {
		b.healthy += delta
	}
	if p.deployment != nil {
		addCount(b.podsOf, p.deployment, delta)
	} else if metav1.GetControllerOfNoCopy(p) != nil {
		b.unscalable += delta
	}
}

func (c *Cluster) budgetsOf(p *pod) []*budget {
	var selecting []*budget
	for _, b := range c.namespace(p.Namespace).budgets {
		if b.selector.Matches(labels.Set(p.Labels)) {
			selecting = append(selecting, b)
		}
	}
	return selecting
}

func (c *Cluster) applyBudget(next *policyv1.PodDisruptionBudget) string {
	outcome := created
	next.Generation = 1
	if b := c.namespace(next.Namespace).budgets[next.Name]; b != nil {
		inherit(next, b)
		next.Generation, next.Status = b.Generation, b.Status
		if equality.Semantic.DeepEqual(next, b.PodDisruptionBudget) {
			return unchanged
		}
		if !equality.Semantic.DeepEqual(next.Spec, b.Spec) {
			next.Generation++
		}
		c.untrackBudget(b)
		outcome = configured
	}
	c.budgetTable.put(next)
	c.trackBudget(next)
	return outcome
}

func (c *Cluster) deleteBudget(namespace, name string) string {
	b := c.namespace(namespace).budgets[name]
	if b == nil {
		return notFound
	}
	c.untrackBudget(b)
	c.budgetTable.remove(keyOf(b))
	return deleted
}

func (c *Cluster) trackBudget(object *policyv1.PodDisruptionBudget) {
	b := &budget{PodDisruptionBudget: object, selector: pods.ParseSelector(object.Spec.Selector), podsOf: map[*deployment]int{}}
	in := c.namespace(b.Namespace)
	in.budgets[b.Name] = b
	for p := range in.pods.backward() {
		if b.selector.Matches(labels.Set(p.Labels)) {
			p.budgets = append(p.budgets, b)
			b.count(p, +1)
		}
	}
	c.work.budgets.add(b)
}

func (c *Cluster) untrackBudget(b *budget) {
	in := c.namespace(b.Namespace)
	delete(in.budgets, b.Name)
	for p := range in.pods.backward() {
		p.budgets = slices.DeleteFunc(p.budgets, func(other *budget) bool { return other == b })
	}
	c.work.budgets.remove(b)
}

func (c *Cluster) syncBudget(b *budget) {
	if status := b.status(); !equality.Semantic.DeepEqual(&status, &b.Status) {
		next := *b.PodDisruptionBudget
		next.Status = status
		c.budgetTable.put(&next)
		b.PodDisruptionBudget = &next
	}
}

func (b *budget) status() policyv1.PodDisruptionBudgetStatus {
	condition := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
		ObservedGeneration: b.Generation, LastTransitionTime: now(),
	}
	status := b.Status
	status.Conditions, status.DisruptionsAllowed = slices.Clone(status.Conditions), 0
	if expected, desired, known := b.targets(); known {
		status.ObservedGeneration = b.Generation
		status.ExpectedPods, status.DesiredHealthy, status.CurrentHealthy = int32(expected), int32(desired), int32(b.healthy)
		if expected > 0 && b.healthy > desired {
			status.DisruptionsAllowed = int32(b.healthy - desired)
			condition.Status, condition.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
		}
	} else {
		// Kubernetes leaves the counts as they were.
		condition.Reason, condition.Message = policyv1.SyncFailedReason, syncFailedMessage
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	return status
}

// targets returns how many pods there should be and how many must be healthy. Percentages round up.
func (b *budget) targets() (expected, desired int, known bool) {
	least, most := b.Spec.MinAvailable, b.Spec.MaxUnavailable
	switch {
	case least == nil && most == nil:
		return 0, 0, true
	case least != nil && least.Type == intstr.Int:
		return b.pods, least.IntValue(), true
	case b.unscalable > 0:
		return 0, 0, false
	}
	for d := range b.podsOf {
		expected += int(*d.Spec.Replicas)
	}
	if least != nil {
		return expected, scaled(least, expected, true), true
	}
	return expected, max(expected-scaled(most, expected, true), 0), true
}
