package memory

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// EvictPod implements kube.Cluster.
func (c *Cluster) EvictPod(ctx context.Context, pod *corev1.Pod, graceSeconds *int64) error {
	return c.call(ctx, func() error {
		p, err := c.findSamePod(pod)
		if err != nil {
			return err
		}
		if err := checkBudgets(p); err != nil {
			return err
		}
		if !p.terminating() {
			c.evictions++
		}
		c.deletePod(p, graceSeconds)
		return nil
	})
}

// Evictions returns how many pods have been evicted, over all runs on one state file.
func (c *Cluster) Evictions() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.evictions
}

func checkBudgets(p *pod) error {
	var budgets []*policyv1.PodDisruptionBudget
	for _, b := range p.budgets {
		budgets = append(budgets, b.PodDisruptionBudget)
	}
	switch verdict := pods.Eviction(p.Pod, budgets); {
	case verdict.IsEvictable():
		return nil
	case verdict == pods.SeveralBudgets:
		return apierrors.NewInternalError(errors.New("the pod has more than one PodDisruptionBudget, and so can't be evicted"))
	case verdict == pods.SyncFailed:
		return fmt.Errorf("%w: The disruption budget %s allows no eviction: %s", kube.ErrRefusedByBudget, budgets[0].Name, syncFailedMessage)
	}
	return fmt.Errorf("%w: The disruption budget %s needs %d healthy pods and has %d currently",
		kube.ErrRefusedByBudget, budgets[0].Name, budgets[0].Status.DesiredHealthy, budgets[0].Status.CurrentHealthy)
}
