package drainer

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// allowance shares out, within one decision, the disruptions that the cached budgets allow. It only saves requests
// that would be refused. The Eviction API has the last word.
type allowance struct {
	budgets *pods.Budgets
}

func newAllowance(cache kube.Cache[*policyv1.PodDisruptionBudget]) *allowance {
	return &allowance{budgets: pods.NewBudgets(cache.Indexed)}
}

type claim struct {
	// budget names the pod's budgets, and version changes when one of them does.
	budget, version string
	exhausted       bool
	budgets         []*policyv1.PodDisruptionBudget
}

func (a *allowance) claim(pod *corev1.Pod) (c claim) {
	verdict, budgets := a.budgets.Take(pod)
	c.budgets = budgets
	for i, budget := range budgets {
		if i > 0 {
			c.budget += " and "
		}
		c.budget, c.version = c.budget+budget.Namespace+"/"+budget.Name, c.version+" "+budget.ResourceVersion
	}
	// A pod with several budgets is tried all the same, so that the user sees Kubernetes' own error.
	c.exhausted = !verdict.IsEvictable() && verdict != pods.SeveralBudgets
	return c
}

func (c claim) blocker(clock pods.Clock) *v1.DrainBlocked {
	return &v1.DrainBlocked{Kind: v1.DrainBlocked_BUDGET, Budget: c.budget, Paces: len(c.budgets) == 1 && pods.Paces(c.budgets[0], clock)}
}
