package kube

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Budgets finds the disruption budgets of pods. It reads each namespace from the cache once, so it is for one decision.
type Budgets struct {
	cache       Cache[*policyv1.PodDisruptionBudget]
	byNamespace map[string][]selectingBudget
}

type selectingBudget struct {
	budget   *policyv1.PodDisruptionBudget
	selector labels.Selector
}

// NewBudgets returns a Budgets that has read nothing yet.
func NewBudgets(cache Cache[*policyv1.PodDisruptionBudget]) *Budgets {
	return &Budgets{cache: cache, byNamespace: map[string][]selectingBudget{}}
}

// Of returns the budgets that select the pod, in no order.
func (b *Budgets) Of(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	candidates, read := b.byNamespace[pod.Namespace]
	if !read {
		for _, budget := range b.cache.Indexed(pod.Namespace) {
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
