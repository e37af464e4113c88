package memory

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/drover-project/drover/internal/kube"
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
	if !p.active() || p.Status.Phase == corev1.PodPending || len(p.budgets) == 0 {
		return nil
	}
	if len(p.budgets) > 1 {
		return apierrors.NewInternalError(errors.New("the pod has more than one PodDisruptionBudget, and so can't be evicted"))
	}
	b := p.budgets[0]
	if b.Status.DisruptionsAllowed > 0 || !p.healthy() && b.letsUnhealthyPodsGo() {
		return nil
	}
	if verdict := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition); verdict.Reason == policyv1.SyncFailedReason {
		return fmt.Errorf("%w: The disruption budget %s allows no eviction: %s", kube.ErrRefusedByBudget, b.Name, verdict.Message)
	}
	return fmt.Errorf("%w: The disruption budget %s needs %d healthy pods and has %d currently",
		kube.ErrRefusedByBudget, b.Name, b.Status.DesiredHealthy, b.Status.CurrentHealthy)
}

func (b *budget) letsUnhealthyPodsGo() bool {
	if policy := b.Spec.UnhealthyPodEvictionPolicy; policy != nil && *policy == policyv1.AlwaysAllow {
		return true
	}
	return b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}
