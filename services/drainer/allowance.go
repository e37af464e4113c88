package drainer

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/drover-project/drover/internal/kube"
)

// allowance shares out, within one decision, the disruptions that the cached budgets allow. It only saves requests
// that would be refused. The Eviction API has the last word.
type allowance struct {
	budgets *kube.Budgets
	taken   map[*policyv1.PodDisruptionBudget]int32
}

func newAllowance(cache kube.Cache[*policyv1.PodDisruptionBudget]) *allowance {
	return &allowance{budgets: kube.NewBudgets(cache), taken: map[*policyv1.PodDisruptionBudget]int32{}}
}

type claim struct {
	// budget names the pod's budgets, and version changes when one of them does.
	budget, version string
	exhausted       bool
}

func (a *allowance) claim(pod *corev1.Pod) claim {
	budgets := a.budgets.Of(pod)
	var names, versions []string
	for _, budget := range budgets {
		names, versions = append(names, budget.Namespace+"/"+budget.Name), append(versions, budget.ResourceVersion)
	}
	slices.Sort(names)
	slices.Sort(versions)
	c := claim{budget: strings.Join(names, " and "), version: " " + strings.Join(versions, " ")}
	// Kubernetes has rules of its own for a pod that is not ready, and for one with several budgets.
	if len(budgets) == 1 && kube.PodReady(pod) {
		a.taken[budgets[0]]++
		c.exhausted = a.taken[budgets[0]] > budgets[0].Status.DisruptionsAllowed
	}
	return c
}
