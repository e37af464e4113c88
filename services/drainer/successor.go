package drainer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// lastChance is how long a pod that has nowhere to go is waited for when its group is being emptied. An autoscaler reacts sooner.
const lastChance = 10 * time.Second

// A last pod is left its grace period before its machine is preempted, within these bounds. The upper one gives a successor
// a chance in a warning of two minutes.
const (
	leastTimeToStop = 30 * time.Second
	mostTimeToStop  = 90 * time.Second
)

// awaitSuccessor returns nil once the pod's workload can do without it. Until then it starts a successor where it may.
//
// A pod may go if its workload has a ready pod on a node that stays. Otherwise every ready pod counts as the last, so that two
// drains can't each rely on the other's. So does a system pod that a scale-in may move only with a successor.
func (d *drain) awaitSuccessor(pod *corev1.Pod) *v1.DrainBlocked {
	workload, found := pods.WorkloadOf(pod)
	if !found || !d.hasTimeForSuccessor(pod) || !pods.IsReady(pod) || pods.OptsOut(pod) || d.isExpendable(pod) && !pods.IsReleased(pod) {
		return nil
	}
	if pods.ToleratesCordon(pod) && !pods.IsReleased(pod) {
		// It may be a successor itself, and another would land in its place.
		if h := d.index.healthOf(workload); len(h.released) > 0 {
			return waitsFor(h)
		}
	}
	last, budgets := !d.index.isReadyOnAny(workload, d.stays), d.allowance.budgets.Of(pod)
	last = last || d.n.RemovalOptional() && d.scaleInRules().NeedsSuccessor(pod)
	if !last && !pods.IsReleased(pod) && !pods.IsCritical(pod) && !pods.NeedsAllReplicas(budgets) {
		return nil
	}
	h := d.index.healthOf(workload)
	replicas, declared := d.replicas(workload, h)
	switch {
	case declared && replicas == 0, d.hasNowhereToGo(h):
		return nil
	case pods.IsReleased(pod):
		return d.awaitOwnSuccessor(pod, workload, h, last)
	case (last || pods.NeedsAllReplicas(budgets)) && d.maySurge(pod):
		if pods.NamesItsNode(pod) {
			return d.awaitOtherTemplate(pod)
		}
		return d.startSuccessor(pod, workload, h)
	case !last && !pods.IsCritical(pod), d.n.Retired() && d.usesLocalVolume(pod):
		// A pod whose local volume is given up starts again only once this node is gone.
		return nil
	case d.moving.Has(workload) || d.expectsPod(h, replicas, declared):
		return waitsFor(h)
	default:
		d.moving.Insert(workload)
		d.relyOn(pod, h)
		return nil
	}
}

// hasTimeForSuccessor reports whether the pod can go on serving until its successor is ready.
func (d *drain) hasTimeForSuccessor(pod *corev1.Pod) bool {
	timeToStop := min(max(pods.Seconds(graceOf(pod)), leastTimeToStop), mostTimeToStop)
	return !d.n.Broken() && (!d.n.PreemptionAnnounced() || d.step.Before(d.n.PreemptAt.Add(-timeToStop)))
}

// startSuccessorEarly is for a pod whose machine may be preempted before its turn to leave has come.
func (d *drain) startSuccessorEarly(pod *corev1.Pod) {
	workload, found := pods.WorkloadOf(pod)
	if found && serves(pod) && !pods.IsReleased(pod) && d.maySurge(pod) && d.hold(pod) == nil && !d.index.isReadyOnAny(workload, d.stays) {
		d.awaitSuccessor(pod)
	}
}

// stays reports whether nobody is emptying a node, of any group or of none.
func (d *drainer) stays(name string) bool {
	if entry := d.loop.Owner(name); entry != nil {
		if n := entry.Group.Node(name); n != nil && n.MustBeEmpty() {
			return false
		}
	}
	node := d.nodes.Get(name)
	return node != nil && !kube.CordonedByDrover(node)
}

func (t *turn) maySurge(pod *corev1.Pod) bool {
	return pods.MaySurge(pod, t.allowance.budgets.Of(pod), t.Deployments.Get, t.claims.Get)
}

func (d *drain) usesLocalVolume(pod *corev1.Pod) bool {
	return d.n.Findings.LocalVolume != nil &&
		slices.ContainsFunc(d.localVolumes(d.n, d.node), func(volume *v1.LocalVolume) bool { return usesClaim(pod, volume.GetClaim()) })
}

// expectsPod reports whether the workload has just lost a pod, and is about to have another ready.
func (d *drain) expectsPod(h health, replicas int, declared bool) bool {
	starting := func(pod *corev1.Pod) bool {
		return d.clock.Before(pod.CreationTimestamp.Add(d.g.Strategy.WorkloadTimeout))
	}
	// An operator doesn't say how many pods it wants, and may make the next only once the old one has gone.
	short := h.active() < replicas || !declared && !h.progressAt.After(h.lostAt)
	return slices.ContainsFunc(h.unready, starting) || short && (slices.ContainsFunc(h.terminating, d.isWithinGrace) || d.step.Before(h.lostAt.Add(controllerLag)))
}

// hasNowhereToGo reports whether the group is being emptied, and no other node takes the workload's pods. Waiting would
// then only keep a user's order from being carried out.
func (d *drain) hasNowhereToGo(h health) bool {
	if d.g.Target() > 0 || d.g.Deletion.GetAbandon() || len(h.unready) == 0 || slices.ContainsFunc(h.unready, func(pod *corev1.Pod) bool { return !pods.IsUnschedulable(pod) }) {
		return false
	}
	first := slices.MinFunc(h.unready, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if d.clock.Before(first.CreationTimestamp.Add(lastChance)) {
		return false
	}
	grows := func(entry *view.Entry) bool { return entry.Broken == nil && entry.Group.Any((*group.Node).Starting) }
	if slices.ContainsFunc(d.loop.Groups(), grows) && d.clock.Before(first.CreationTimestamp.Add(d.g.Strategy.WorkloadTimeout)) {
		d.step.WakeAt(d.step.Now.Add(lastChance))
		return false
	}
	return true
}

func releaseKey(pod *corev1.Pod) loop.Key {
	return loop.Key{Action: "release or take back " + nameOf(pod), Subject: string(pod.UID)}
}

// startSuccessor releases one pod of a Deployment at a time, which any surge allows.
func (d *drain) startSuccessor(pod *corev1.Pod, workload pods.Workload, h health) *v1.DrainBlocked {
	if until := d.n.Drain.NextSuccessorAt; d.step.Before(until) {
		return &v1.DrainBlocked{Kind: v1.DrainBlocked_NO_SUCCESSOR, Until: timestamppb.New(until)}
	}
	if len(h.released) > 0 || d.moving.Has(workload) {
		return waitsFor(h)
	}
	d.moving.Insert(workload)
	d.relyOn(pod, h)
	release := d.letGo(pod, func(ctx context.Context) error {
		return d.editPod(ctx, pod, func(pod *corev1.Pod) { pods.Release(pod, d.cluster.Now()) })
	})
	stillWanted := loop.IfGroup(func(g *group.Group) bool { return wantsSuccessors(g, d.n.Name, d.loop.Now()) })
	released := loop.Do(d.step, releaseKey(pod), "release "+pod.ResourceVersion, stillWanted, func(ctx context.Context) error { return ignoreChanged(release(ctx)) })
	return cmp.Or(kubernetesError("pod "+nameOf(pod)+" can't be given a successor", released.Err), waitsFor(h))
}

// awaitOwnSuccessor is awaitSuccessor for a pod that is released.
func (d *drain) awaitOwnSuccessor(pod *corev1.Pod, workload pods.Workload, h health, last bool) *v1.DrainBlocked {
	if until := d.n.Drain.NextSuccessorAt; d.step.Before(until) {
		return &v1.DrainBlocked{Kind: v1.DrainBlocked_NO_SUCCESSOR, Until: timestamppb.New(until)}
	}
	releasedAt, timeout := pods.ReleasedAt(pod), d.g.Strategy.WorkloadTimeout
	// A successor counts even on a node that is being drained by now, where it is the last pod in its turn.
	misplacedOn := d.misplacedSuccessor(pod, workload)
	succeeded := misplacedOn == "" && (!last || h.ready > 0 && !h.newestReady.Before(releasedAt))
	if succeeded && pods.Eviction(pod, d.allowance.budgets.Of(pod)).IsEvictable() {
		if deployment := d.Deployments.Get(workload.Key()); deployment != nil && d.step.Before(h.progressAt.Add(pods.Seconds(int64(deployment.Spec.MinReadySeconds)))) {
			return waitsFor(h)
		}
		d.relyOn(pod, h)
		return nil
	}
	// A watched workload that doesn't recover halts the rollout, which calls the drain off.
	watched := d.g.WatchesWorkloadsOf(d.n) && d.g.Halt == nil && d.g.Watch.Baseline(workload.String()) != nil && len(h.unready) > 0
	blocker := waitsFor(h)
	if misplacedOn != "" && len(h.unready) == 0 {
		blocker.Detail, blocker.Paces = "it has landed on "+misplacedOn+" in spite of the cordon", false
	}
	switch {
	case watched || d.clock.Before(releasedAt.Add(timeout)) || d.gaveUp:
	case d.n.RemovalOptional():
		d.gaveUp = true
		d.step.Record(d.n.Name, &v1.RemovalCalledOff{Reason: "pod " + nameOf(pod) + " got no ready successor"})
	default:
		d.gaveUp = true
		d.step.Record(d.n.Name, &v1.DrainBlocked{
			Kind: v1.DrainBlocked_NO_SUCCESSOR, Pod: nameOf(pod), Detail: blocker.GetDetail(), Until: timestamppb.New(d.step.Now.Add(timeout)),
		})
	}
	return blocker
}

func waitsFor(h health) *v1.DrainBlocked {
	blocker := &v1.DrainBlocked{Kind: v1.DrainBlocked_SUCCESSOR, Paces: true}
	if i := slices.IndexFunc(h.unready, pods.IsUnschedulable); i >= 0 {
		blocker.Detail, blocker.Paces = "pod "+h.unready[i].Name+" is unschedulable", false
	} else if len(h.unready) > 0 {
		blocker.Detail = describeUnready(h.unready[0])
	}
	return blocker
}

// wantsSuccessors reports whether pods on a node of this name may be released. That is for as long as they are being evicted,
// or are about to end with their machine.
func wantsSuccessors(g *group.Group, name string, now time.Time) bool {
	n := g.Node(name)
	if n == nil {
		return false
	}
	return n.Retired() && (n.MachineLost() || n.Drain.Done) || lifecycle.ForDrain(g, n) == lifecycle.Evict && !now.Before(n.Drain.NextSuccessorAt)
}

// takeBackPods returns to their ReplicaSets the released pods that no drain is about to evict. It goes by the pods' own marks,
// so it finds them after any crash, and after their node has left the group.
func (t *turn) takeBackPods() {
	for _, pod := range t.index.releasedPods() {
		name := pod.Spec.NodeName
		if owner := t.loop.Owner(name); owner == nil || owner.ID != t.g.ID || wantsSuccessors(t.g, name, t.step.Now) {
			continue
		}
		unwanted := loop.IfGroup(func(g *group.Group) bool { return !wantsSuccessors(g, name, t.loop.Now()) })
		loop.Do(t.step, releaseKey(pod), "take back "+pod.ResourceVersion, unwanted, func(ctx context.Context) error {
			return ignoreChanged(t.editPod(ctx, pod, pods.TakeBack))
		})
	}
}

func (d *drainer) editPod(ctx context.Context, pod *corev1.Pod, edit func(*corev1.Pod)) error {
	edited := pod.DeepCopy()
	edit(edited)
	return d.cluster.PatchPod(ctx, pod, edited)
}

// ignoreChanged takes it for no error that a pod has changed or gone, since the next decision sees that.
func ignoreChanged(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return kube.IgnoreNotFound(err)
}
