package drainer

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// urgency ranks blockers by how much they need a user.
func urgency(blocker *v1.DrainBlocked) int {
	if blocker.GetPaces() {
		return 2
	}
	return urgencyOfKind[blocker.GetKind()]
}

var urgencyOfKind = map[v1.DrainBlocked_Kind]int{
	v1.DrainBlocked_POD_TERMINATING:  1,
	v1.DrainBlocked_BUDGET:           3,
	v1.DrainBlocked_DO_NOT_DISRUPT:   4,
	v1.DrainBlocked_KUBERNETES_ERROR: 5,
}

// remove evicts or deletes the pods, and returns the most urgent thing that blocks one, or nil.
func (d *drain) remove(toRemove []*corev1.Pod) (worst *v1.DrainBlocked) {
	for _, pod := range toRemove {
		var blocker *v1.DrainBlocked
		switch {
		case d.forced():
			blocker = d.delete(pod)
		case pod.DeletionTimestamp != nil:
		case pods.HasDoNotDisrupt(pod):
			blocker = &v1.DrainBlocked{Kind: v1.DrainBlocked_DO_NOT_DISRUPT}
		default:
			blocker = d.evict(pod)
		}
		if blocker == nil && pod.DeletionTimestamp != nil {
			blocker = &v1.DrainBlocked{Kind: v1.DrainBlocked_POD_TERMINATING}
		}
		if urgency(blocker) > urgency(worst) {
			worst, blocker.Pod = blocker, nameOf(pod)
		}
	}
	return worst
}

// evict asks Kubernetes only where the pod's budget may say yes, and again when the budget or the pod changes.
func (d *drain) evict(pod *corev1.Pod) *v1.DrainBlocked {
	key := loop.Key{Action: "evict " + nameOf(pod), Subject: string(pod.UID)}
	if evicted, _ := loop.Recall[bool](d.step, key); evicted.Value {
		return nil
	}
	claim := d.allowance.claim(pod)
	if claim.exhausted {
		return d.hold(claim)
	}
	stillDraining := loop.IfGroupAndNode(d.n, func(g *group.Group, latest *group.Node) bool { return lifecycle.ForDrain(g, latest) == lifecycle.Evict })
	// Each eviction writes its budget's status, and the API server sleeps for half a second when two such writes meet.
	evicted := loop.AwaitInQueue(d.step, claim.budget, key, pod.ResourceVersion+claim.version, stillDraining, func(ctx context.Context) (bool, error) {
		err := kube.IgnoreNotFound(d.cluster.EvictPod(ctx, pod, new(graceOf(pod))))
		if errors.Is(err, kube.ErrRefusedByBudget) && claim.budget != "" {
			return false, nil
		}
		return err == nil, err
	})
	switch {
	case evicted.Done && !evicted.Value:
		return d.hold(claim)
	case evicted.Err != nil:
		d.allowance.waiting = true
		return kubernetesError("pod "+nameOf(pod)+" can't be evicted", evicted.Err)
	default:
		return nil
	}
}

// hold asks about the budget by the cluster's clock, which its times are from.
func (d *drain) hold(c claim) *v1.DrainBlocked {
	ahead := kube.ClockAhead(d.cluster, d.step.Now)
	clock := &group.Deadlines{Now: d.step.Now.Add(ahead)}
	blocker := d.allowance.hold(c, clock)
	if !clock.Next.IsZero() {
		d.step.WakeAt(clock.Next.Add(-ahead))
	}
	return blocker
}

// delete also shortens the grace of a pod that is terminating already.
func (d *drain) delete(pod *corev1.Pod) *v1.DrainBlocked {
	grace := max(1, min(graceOf(pod), d.limits.GetForcedGracePeriod().GetSeconds()))
	if pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) <= grace {
		return nil
	}
	stillForced := loop.IfGroupAndNode(d.n, lifecycle.DeletesPods)
	deleted := loop.Do(d.step, loop.Key{Action: "delete " + nameOf(pod), Subject: string(pod.UID)}, "", stillForced, func(ctx context.Context) error {
		return kube.IgnoreNotFound(d.cluster.DeletePod(ctx, pod, grace))
	})
	return kubernetesError("pod "+nameOf(pod)+" can't be deleted", deleted.Err)
}

// graceOf is never zero. That would remove the pod before its kubelet has stopped it, and let it run twice.
func graceOf(pod *corev1.Pod) int64 {
	return max(1, pods.GraceSeconds(pod))
}
