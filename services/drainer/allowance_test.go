package drainer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
)

type oneBudget struct {
	kube.Cache[*policyv1.PodDisruptionBudget]
	budget *policyv1.PodDisruptionBudget
}

func (c oneBudget) Indexed(string) []*policyv1.PodDisruptionBudget {
	return []*policyv1.PodDisruptionBudget{c.budget}
}

func TestNoEvictionIsTriedThatTheCachedBudgetRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		ready      corev1.ConditionStatus
		healthy    int32
		generation int64
		refused    bool
	}{
		"one to spare":            {corev1.ConditionTrue, 3, 0, false},
		"none to spare":           {corev1.ConditionTrue, 2, 0, true},
		"a stale status":          {corev1.ConditionTrue, 3, 1, true},
		"unready under a met one": {corev1.ConditionFalse, 2, 0, false},
		"unready under one unmet": {corev1.ConditionFalse, 1, 0, true},
	} {
		budget := &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "guard", Generation: c.generation},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, CurrentHealthy: c.healthy, DesiredHealthy: 2, DisruptionsAllowed: max(0, c.healthy-2)},
		}
		pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: c.ready}}}}

		claimed := newAllowance(oneBudget{budget: budget}).claim(pod)

		assert.Equal(t, c.refused, claimed.exhausted, name)
		assert.Equal(t, "shop/guard", claimed.budget, name)
	}
}
