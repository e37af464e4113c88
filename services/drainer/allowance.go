package drainer

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// allowance shares out, within one decision, the disruptions that the cached budgets allow. It only saves requests
// that would be refused. The Eviction API has the last word.
type allowance struct {
	budgets *kube.Budgets
	shares  map[*policyv1.PodDisruptionBudget]*share
	// waiting is set once a pod has been left for a budget to change.
	waiting bool
}

type share struct {
	claim claim
	left  int32
}

func newAllowance(cache kube.Cache[*policyv1.PodDisruptionBudget]) *allowance {
	return &allowance{budgets: kube.NewBudgets(cache), shares: map[*policyv1.PodDisruptionBudget]*share{}}
}

type claim struct {
	// budget names the pod's budgets, and version changes when one of them does.
	budget, version string
	exhausted       bool
}

func (a *allowance) claim(pod *corev1.Pod) claim {
	budgets := a.budgets.Of(pod)
	if len(budgets) != 1 {
		return claimOn(budgets...)
	}
	only := a.shares[budgets[0]]
	if only == nil {
		only = &share{claim: claimOn(budgets[0]), left: budgets[0].Status.DisruptionsAllowed}
		a.shares[budgets[0]] = only
	}
	c := only.claim
	// Kubernetes has rules of its own for a pod that is not ready, and for one with several budgets.
	if kube.PodReady(pod) {
		only.left--
		c.exhausted = only.left < 0
	}
	return c
}

func claimOn(budgets ...*policyv1.PodDisruptionBudget) claim {
	var names, versions []string
	for _, budget := range budgets {
		names, versions = append(names, budget.Namespace+"/"+budget.Name), append(versions, budget.ResourceVersion)
	}
	slices.Sort(names)
	slices.Sort(versions)
	return claim{budget: strings.Join(names, " and "), version: " " + strings.Join(versions, " ")}
}

func (a *allowance) hold(c claim) *v1.DrainBlocked {
	a.waiting = true
	return &v1.DrainBlocked{Kind: v1.DrainBlocked_BUDGET, Budget: c.budget}
}
