package pods

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
)

// Verdict is what the Eviction API would answer, and why.
type Verdict int

// The verdicts up to WithinBudget allow the eviction, and the others refuse it.
const (
	Unprotected      Verdict = iota // The pod has no budget, or is pending, finished or terminating.
	UnhealthyAllowed                // The pod is not ready, and its budget is met or has the policy AlwaysAllow.
	WithinBudget                    // The eviction uses up one of the budget's disruptions.
	NoneLeft                        // The budget allows no disruption until more of its pods are healthy.
	StaleStatus                     // Kubernetes has yet to count the pods since the budget changed.
	NeverAllows                     // The budget needs all of its pods.
	SyncFailed                      // Kubernetes can't tell how many pods the budget should have.
	SeveralBudgets                  // Kubernetes evicts no pod that has more than one budget.
)

// IsEvictable reports whether the eviction would be made.
func (v Verdict) IsEvictable() bool { return v <= WithinBudget }

// IsLasting reports whether the eviction is refused until somebody changes the budget or the workload.
func (v Verdict) IsLasting() bool { return v >= NeverAllows }

// Eviction returns the verdict on a pod, given the budgets that select it.
func Eviction(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) Verdict {
	switch {
	case len(budgets) == 0 || !IsActive(pod) || pod.Status.Phase == corev1.PodPending:
		return Unprotected
	case len(budgets) > 1:
		return SeveralBudgets
	}
	budget := budgets[0]
	met := budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
	if !IsReady(pod) && (met || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow) {
		return UnhealthyAllowed
	}
	return BudgetVerdict(budget)
}

// BudgetVerdict returns the verdict on a ready pod that has only this budget.
func BudgetVerdict(budget *policyv1.PodDisruptionBudget) Verdict {
	status := &budget.Status
	stale := status.ObservedGeneration < budget.Generation
	switch condition := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition); {
	case !stale && status.DisruptionsAllowed > 0:
		return WithinBudget
	case condition != nil && condition.Reason == policyv1.SyncFailedReason:
		return SyncFailed
	case stale:
		return StaleStatus
	case status.ExpectedPods <= status.DesiredHealthy:
		return NeverAllows
	}
	return NoneLeft
}

// longestPace is the default of a Deployment's progressDeadlineSeconds.
const longestPace = 10 * time.Minute

// Paces reports whether a budget only slows a drain down: it can allow a disruption, and has not been closed for long.
func Paces(budget *policyv1.PodDisruptionBudget, clock Clock) bool {
	verdict, allowed := BudgetVerdict(budget), meta.FindStatusCondition(budget.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if verdict == NoneLeft || verdict == StaleStatus {
		return allowed != nil && clock.Before(allowed.LastTransitionTime.Add(longestPace))
	}
	return verdict == WithinBudget
}
