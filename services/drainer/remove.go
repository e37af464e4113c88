package drainer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// refusedEvictionPause is how often an eviction is sent that the pod's budget is going to refuse.
const refusedEvictionPause = time.Minute

// urgency ranks blockers by how much they need a user.
func urgency(blocker *v1.DrainBlocked) int {
	if blocker.GetPaces() {
		return 2
	}
	return urgencyOfKind[blocker.GetKind()]
}

var urgencyOfKind = map[v1.DrainBlocked_Kind]int{
	v1.DrainBlocked_POD_TERMINATING:  1,
	v1.DrainBlocked_JOB:              3,
	v1.DrainBlocked_NO_CONTROLLER:    4,
	v1.DrainBlocked_BUDGET:           5,
	v1.DrainBlocked_SUCCESSOR:        6,
	v1.DrainBlocked_NO_SUCCESSOR:     7,
	v1.DrainBlocked_PASSES_CORDON:    8,
	v1.DrainBlocked_DO_NOT_DISRUPT:   9,
	v1.DrainBlocked_KUBERNETES_ERROR: 10,
}

// remove evicts or deletes the pods whose turn it is, and returns the most urgent thing that blocks one, or nil.
func (d *drain) remove(onNode sortedPods) (worst *v1.DrainBlocked) {
	next := onNode.nextToGo()
	isHeld := func(pod *corev1.Pod) bool { return pods.IsActive(pod) && d.hold(pod) != nil }
	if slices.ContainsFunc(next, isHeld) && lifecycle.MakesItsOwnRoom(d.g, d.n) {
		// A pod that has its successor under way goes on, and so does one that this revision has broken.
		next = slices.DeleteFunc(slices.Clone(next), func(pod *corev1.Pod) bool {
			return !isHeld(pod) && !pods.IsReleased(pod) && (!d.g.BreaksPods(d.n) || !d.isBroken(pod))
		})
	}
	note := func(pod *corev1.Pod, blocker *v1.DrainBlocked) {
		if urgency(blocker) > urgency(worst) {
			worst, blocker.Pod = blocker, nameOf(pod)
		}
	}
	var mayComeBack []*corev1.Pod
	for _, pod := range next {
		var blocker *v1.DrainBlocked
		switch {
		case d.forced():
			blocker = d.delete(pod)
		case pod.DeletionTimestamp != nil:
		case d.isBeingEvicted(pod):
			blocker = d.evict(pod)
		case d.n.Drain.DeletesUnready && d.isBroken(pod):
			blocker = d.removeBroken(pod)
		case d.awaitsTurn(pod):
		case slices.Contains(onNode.afterCordon, pod):
			var free bool
			if blocker, free = d.removeAfterCordon(pod, onNode); free {
				mayComeBack = append(mayComeBack, pod)
			}
		default:
			if blocker = d.hold(pod); blocker == nil {
				blocker = d.awaitSuccessor(pod)
			}
			if blocker == nil {
				blocker = d.evict(pod)
			}
		}
		if blocker == nil && pod.DeletionTimestamp != nil {
			blocker = &v1.DrainBlocked{Kind: v1.DrainBlocked_POD_TERMINATING}
		}
		note(pod, blocker)
	}
	if d.n.PreemptionAnnounced() && len(onNode.ordinary) > 0 {
		for _, pod := range onNode.critical {
			d.startSuccessorEarly(pod)
		}
	}
	// While another pod holds the drain, these would be evicted each time that they are back.
	held := worst != nil
	for _, pod := range mayComeBack {
		if !held || !d.hasJustLanded(pod) {
			note(pod, d.evict(pod))
		}
	}
	return worst
}

// hold returns why the pod is left to finish its work, or nil. A Job's pod would never be seen to end without
// a kubelet, or on a revision where it can't start.
func (d *drain) hold(pod *corev1.Pod) *v1.DrainBlocked {
	hold := pods.Hold(pod, d.clock)
	if hold.GetKind() != v1.DrainBlocked_DO_NOT_DISRUPT && (!kube.KubeletReports(d.node) || d.isExpendable(pod) || d.g.BreaksPods(d.n) && d.isBroken(pod)) {
		return nil
	}
	return hold
}

// isBroken reports whether the pod serves nobody. Kubernetes may have yet to say so of one on an unreachable node.
func (d *drain) isBroken(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && (!pods.IsReady(pod) || !kube.KubeletReports(d.node))
}

// removeBroken is for a pod that budgets no longer hold. Outside a repair, what else holds a pod still does.
func (d *drain) removeBroken(pod *corev1.Pod) *v1.DrainBlocked {
	if hold := d.hold(pod); hold != nil && d.n.Health.Repair == nil {
		return hold
	}
	return d.delete(pod)
}

func (d *drain) waiveBudgets(needed bool, reason string) {
	if needed && !d.n.Drain.DeletesUnready && !d.waived {
		d.waived = true
		d.step.Record(d.n.Name, &v1.BudgetsWaived{Reason: reason})
	}
}

func evictionKey(pod *corev1.Pod) loop.Key {
	return loop.Key{Action: "evict " + nameOf(pod), Subject: string(pod.UID)}
}

// isBeingEvicted reports whether an eviction is in flight, or has succeeded unseen by the cache. Its workload then has its one
// pod on the move.
func (d *drain) isBeingEvicted(pod *corev1.Pod) bool {
	evicted, running := loop.Recall[bool](d.step, evictionKey(pod))
	if workload, found := pods.WorkloadOf(pod); found && (running || evicted.Value) {
		d.moving.Insert(workload)
	}
	return running || evicted.Value
}

// evict asks Kubernetes where the pod's budget may say yes, and again when the budget or the pod changes.
func (d *drain) evict(pod *corev1.Pod) *v1.DrainBlocked {
	if evicted, _ := loop.Recall[bool](d.step, evictionKey(pod)); evicted.Value {
		return nil
	}
	claim := d.allowance.claim(pod)
	if claim.exhausted {
		return d.awaitBudget(pod, claim)
	}
	request := d.eviction(pod)
	// Each eviction writes its budget's status, and the API server sleeps for half a second when two such writes meet.
	evicted := loop.AwaitInQueue(d.step, claim.budget, evictionKey(pod), pod.ResourceVersion+claim.version, d.whileEvicting(), func(ctx context.Context) (bool, error) {
		err := kube.IgnoreNotFound(request(ctx))
		if errors.Is(err, kube.ErrRefusedByBudget) && claim.budget != "" {
			return false, nil
		}
		return err == nil, err
	})
	if evicted.Done && !evicted.Value {
		return claim.blocker(d.clock)
	}
	return kubernetesError("pod "+nameOf(pod)+" can't be evicted", evicted.Err)
}

func (d *drain) eviction(pod *corev1.Pod) func(context.Context) error {
	return d.letGo(pod, func(ctx context.Context) error { return d.cluster.EvictPod(ctx, pod, new(graceOf(pod))) })
}

func (d *drain) whileEvicting() loop.Guard {
	return loop.IfGroupAndNode(d.n, func(g *group.Group, latest *group.Node) bool { return lifecycle.ForDrain(g, latest) == lifecycle.Evict })
}

// awaitBudget is for a pod whose budget allows nothing now. It still asks now and then, because some operators move such a
// pod themselves when they see an eviction. Their webhooks refuse it, so the answer says nothing.
func (d *drain) awaitBudget(pod *corev1.Pod, claim claim) *v1.DrainBlocked {
	d.waiveBudgets(d.g.BreaksPods(d.n) && d.isBroken(pod), "its revision has hurt workloads, and is being taken back")
	blocker, round := claim.blocker(d.clock), d.step.Now.Sub(d.n.Drain.StartedAt).Truncate(refusedEvictionPause)
	d.step.WakeAt(d.n.Drain.StartedAt.Add(round + refusedEvictionPause))
	if (round > 0 || !blocker.GetPaces()) && !d.isBeingEvicted(pod) {
		key, request := loop.Key{Action: "ask to evict " + nameOf(pod), Subject: string(pod.UID)}, d.eviction(pod)
		loop.Do(d.step, key, fmt.Sprint(d.n.Drain.StartedAt, round), d.whileEvicting(), func(ctx context.Context) error {
			if err := request(ctx); errors.Is(err, loop.ErrOvertaken) {
				return err
			}
			return nil
		})
	}
	return blocker
}

// delete also shortens the grace of a pod that is terminating already.
func (d *drain) delete(pod *corev1.Pod) *v1.DrainBlocked {
	grace := max(1, min(graceOf(pod), d.limits.GetForcedGracePeriod().GetSeconds()))
	if pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) <= grace {
		return nil
	}
	forced := d.forced()
	stillForced := loop.IfGroupAndNode(d.n, func(g *group.Group, latest *group.Node) bool {
		return lifecycle.DeletesPods(g, latest) || !forced && latest.Drain.DeletesUnready
	})
	request := d.letGo(pod, func(ctx context.Context) error { return d.cluster.DeletePod(ctx, pod, grace) })
	deleted := loop.Do(d.step, loop.Key{Action: "delete " + nameOf(pod), Subject: string(pod.UID)}, fmt.Sprint(forced), stillForced, func(ctx context.Context) error {
		if !forced {
			// The cache may lag, and only a pod that is broken now has lost its budget's protection.
			if broken, err := d.isStillBroken(ctx, pod); err != nil || !broken {
				return cmp.Or(err, errors.New("it has just turned ready"))
			}
		}
		return kube.IgnoreNotFound(request(ctx))
	})
	return kubernetesError("pod "+nameOf(pod)+" can't be deleted", deleted.Err)
}

func (d *drain) isStillBroken(ctx context.Context, cached *corev1.Pod) (bool, error) {
	node, err := kube.ReadOwn(ctx, d.cluster, d.n.Name, d.n.Identity())
	if err != nil || !kube.KubeletReports(node) {
		return true, err
	}
	live, err := d.readLive(ctx, cached)
	return live == nil || !pods.IsReady(live), err
}

// readLive returns nil for a pod that has gone.
func (d *drainer) readLive(ctx context.Context, cached *corev1.Pod) (*corev1.Pod, error) {
	onNode, err := d.cluster.ListPods(ctx, cached.Spec.NodeName)
	if i := slices.IndexFunc(onNode, func(pod *corev1.Pod) bool { return pod.UID == cached.UID }); i >= 0 {
		return onNode[i], err
	}
	return nil, err
}

// graceOf is never zero. That would remove the pod before its kubelet has stopped it, and let it run twice.
func graceOf(pod *corev1.Pod) int64 {
	return max(1, pods.GraceSeconds(pod))
}
