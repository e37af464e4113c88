package kube

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Budgets finds the disruption budgets of pods. It reads each namespace from the cache once, so it is for one decision.
type Budgets struct {
	in          func(namespace string) []*policyv1.PodDisruptionBudget
	byNamespace map[string][]selectingBudget
}

type selectingBudget struct {
	budget   *policyv1.PodDisruptionBudget
	selector labels.Selector
}

// NewBudgets returns a Budgets that has read nothing yet.
func NewBudgets(cache Cache[*policyv1.PodDisruptionBudget]) *Budgets {
	return BudgetsFrom(cache.Indexed)
}

// BudgetsFrom is NewBudgets for budgets that are in no cache.
func BudgetsFrom(in func(namespace string) []*policyv1.PodDisruptionBudget) *Budgets {
	return &Budgets{in: in, byNamespace: map[string][]selectingBudget{}}
}

// Of returns the budgets that select the pod, in no order.
func (b *Budgets) Of(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	candidates, read := b.byNamespace[pod.Namespace]
	if !read {
		for _, budget := range b.in(pod.Namespace) {
			// Kubernetes too takes an invalid selector to match nothing.
			if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil {
				candidates = append(candidates, selectingBudget{budget, selector})
			}
		}
		b.byNamespace[pod.Namespace] = candidates
	}
	var budgets []*policyv1.PodDisruptionBudget
	for _, candidate := range candidates {
		if candidate.selector.Matches(labels.Set(pod.Labels)) {
			budgets = append(budgets, candidate.budget)
		}
	}
	return budgets
}
