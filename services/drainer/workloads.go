package drainer

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// controllerLag is how long a controller gets to replace a pod, before the pod counts as no longer wanted.
	controllerLag = 15 * time.Second
	// A workload is reported once it has been short for reportShortAfter, and the report is brought up to date every recheckPause.
	reportShortAfter, recheckPause = 5 * time.Second, 15 * time.Second
	// steadyTime is how long a pod that has failed has to be ready again, so that one in a crash loop doesn't pass for recovered.
	steadyTime = time.Minute
	// cacheLag is how long the cache is waited for to show that a pod has gone.
	cacheLag          = 2 * time.Minute
	reportedWorkloads = 20
)

// replicas returns how many pods a workload wants, and whether its controller says so. For other kinds than Deployment and
// StatefulSet, the pods that exist have to tell.
func (d *drainer) replicas(workload pods.Workload, h health) (_ int, declared bool) {
	switch workload.Kind {
	case pods.DeploymentKind:
		if deployment := d.Deployments.Get(workload.Key()); deployment != nil {
			return pods.Replicas(&deployment.ObjectMeta, deployment.Spec.Replicas), true
		}
	case pods.StatefulSetKind:
		if set := d.StatefulSets.Get(workload.Key()); set != nil {
			return pods.Replicas(&set.ObjectMeta, set.Spec.Replicas), true
		}
	default:
		return h.active(), false
	}
	return 0, true
}

// noteWorkloads records how healthy the workloads are whose pods the drain is about to move. Evictions start only after that commit.
func (d *drain) noteWorkloads(onNode []*corev1.Pod) {
	if !d.g.WatchesWorkloadsOf(d.n) {
		return
	}
	noted, moving := sets.New[string](), &v1.WorkloadsMoving{}
	for _, moved := range d.g.Watch.MoveOf(d.n.Name).Workloads {
		noted.Insert(moved.GetName())
	}
	slices.SortFunc(onNode, pods.CompareNames)
	for _, pod := range onNode {
		workload, found := pods.WorkloadOf(pod)
		if !found || !serves(pod) || noted.Has(workload.String()) {
			continue
		}
		h := d.index.healthOf(workload)
		replicas, _ := d.replicas(workload, h)
		ready := min(h.ready, replicas)
		if known := d.g.Watch.Baseline(workload.String()); known == nil || ready > group.NeededReady(known, replicas) {
			ready = min(h.ready-d.readyThanksToSurge(workload), replicas)
		}
		noted.Insert(workload.String())
		moving.Workloads = append(moving.Workloads, &v1.MovedWorkload{
			Name: workload.String(), Pods: int32(max(1, d.index.readyOn(workload, d.n.Name))), Ready: int32(ready), Replicas: int32(replicas),
		})
	}
	if len(moving.GetWorkloads()) > 0 {
		d.step.Record(d.n.Name, moving)
	}
}

// readyThanksToSurge counts the pods that had no node until this change brought one. They were short of room before it, and
// will be so again after it.
func (t *turn) readyThanksToSurge(workload pods.Workload) (count int) {
	operation := t.g.OpenOperation()
	for _, name := range t.index.readyNodes(workload) {
		n := t.g.Node(name)
		if n == nil || operation == nil || n.RequestedAt.Before(operation.GetCreatedAt().AsTime()) || t.nodeOf(n) == nil {
			continue
		}
		for _, pod := range t.pods.Indexed(name) {
			if own, _ := pods.WorkloadOf(pod); own == workload && serves(pod) && pod.CreationTimestamp.Time.Before(t.nodeOf(n).CreationTimestamp.Time) {
				count++
			}
		}
	}
	return count
}

// checkWorkloads ends the moves whose workloads have recovered, and reports the workloads that haven't.
//
// Drains overlap, so a large workload may never be whole while a rollout runs. What it lacks is therefore charged to the latest
// moves first, and a move ends once the later ones account for all of it.
func (t *turn) checkWorkloads() {
	charged, onTheMove := map[string]int{}, sets.New[string]()
	for _, move := range slices.Backward(t.g.Watch.Moves) {
		if move.Drained() && !slices.ContainsFunc(move.Workloads, func(moved *v1.MovedWorkload) bool { return t.holds(move, moved.GetName(), charged[moved.GetName()]) }) {
			t.step.Record(move.Node, &v1.WorkloadsRecovered{})
			continue
		}
		for _, moved := range move.Workloads {
			workload := pods.ParseWorkload(moved.GetName())
			lacking := max(0, int(moved.GetPods())-t.index.readyOn(workload, move.Node))
			// A pod that fails while it waits for its turn has not been moved.
			if charged[moved.GetName()] += lacking; move.Drained() || lacking > 0 && lacking > t.index.unreadyOn(workload, move.Node) {
				onTheMove.Insert(moved.GetName())
			}
		}
	}
	var unhealthy []*v1.UnhealthyWorkload
	for _, baseline := range t.g.Watch.Baselines {
		if found := t.judge(baseline, charged[baseline.GetName()], onTheMove.Has(baseline.GetName())); found != nil {
			unhealthy = append(unhealthy, found)
		}
	}
	slices.SortStableFunc(unhealthy, func(a, b *v1.UnhealthyWorkload) int { return a.GetSince().AsTime().Compare(b.GetSince().AsTime()) })
	t.reportUnhealthy(unhealthy[:min(len(unhealthy), reportedWorkloads)])
}

// holds reports whether a workload keeps a drained node's move from ending.
func (t *turn) holds(move group.Move, name string, chargedToLater int) bool {
	workload, baseline := pods.ParseWorkload(name), t.g.Watch.Baseline(name)
	h := t.index.healthOf(workload)
	replicas, declared := t.replicas(workload, h)
	short := func(replicas int) bool { return group.NeededReady(baseline, replicas)-h.ready > chargedToLater }
	return short(replicas) ||
		!declared && short(int(baseline.GetReplicas())) && t.step.Before(move.DrainedAt.Add(controllerLag)) ||
		t.index.readyOn(workload, move.Node) > 0 && t.step.Before(move.DrainedAt.Add(cacheLag))
}

// judge returns what there is to report of a workload, or nil. Charged is how many pods the unfinished moves account for.
func (t *turn) judge(baseline *v1.MovedWorkload, charged int, onTheMove bool) *v1.UnhealthyWorkload {
	name, timeout := baseline.GetName(), t.g.Strategy.WorkloadTimeout
	workload := pods.ParseWorkload(name)
	h := t.index.healthOf(workload)
	replicas, _ := t.replicas(workload, h)
	needed, known := group.NeededReady(baseline, replicas), t.reportOf(name)
	unsteady := known != nil && t.isNew(h.recoveredOn) && t.step.Before(h.recoveredAt.Add(min(steadyTime, timeout)))
	if h.ready >= needed || t.isStopping(h) || !onTheMove && (!slices.ContainsFunc(h.unready, t.mayBeOurDoing) || !t.rolloutLasts()) {
		if !unsteady {
			return nil
		}
		return &v1.UnhealthyWorkload{Name: name, Detail: "a pod has only just turned ready again", Since: known.GetSince(), Relapsed: true}
	}
	found := &v1.UnhealthyWorkload{
		Name: name, Detail: describeHealth(h, needed), Relapsed: needed-h.ready > charged || unsteady,
		Unschedulable: len(h.unready) > 0 && !slices.ContainsFunc(h.unready, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }),
	}
	// A drain that a budget paces keeps a workload short for long, so each new pod that turns ready starts the timer again.
	since := group.Later(group.TimeOf(known.GetSince()), h.progressAt)
	if known == nil {
		if since = group.Later(h.lostAt, since); !found.GetRelapsed() && t.step.Before(since.Add(min(reportShortAfter, timeout))) {
			return nil
		}
		since = group.Later(since, t.step.Now.Add(-reportShortAfter))
	}
	// An outage is no fault of the revision, so the pods get the whole timeout once it is over.
	outage := t.g.Any(t.g.Braked)
	if t.step.Reached(since.Add(timeout)) {
		for _, n := range t.g.Nodes {
			since = group.Later(since, n.BrakeLiftedAt)
		}
	}
	found.Since = timestamppb.New(since)
	found.TimedOut = t.step.Reached(since.Add(timeout)) && !outage && (!found.GetUnschedulable() || !roomIsComing(t.g))
	return found
}

func (t *turn) reportOf(name string) *v1.UnhealthyWorkload {
	if i := slices.IndexFunc(t.g.Watch.Unhealthy, func(u *v1.UnhealthyWorkload) bool { return u.GetName() == name }); i >= 0 {
		return t.g.Watch.Unhealthy[i]
	}
	return nil
}

// isStopping reports whether a workload only waits for pods that are within their grace. A StatefulSet starts no successor sooner.
func (t *turn) isStopping(h health) bool {
	return len(h.unready) == 0 && slices.ContainsFunc(h.terminating, t.isWithinGrace)
}

func (t *turn) isWithinGrace(terminating *corev1.Pod) bool {
	return t.clock.Before(terminating.DeletionTimestamp.Add(controllerLag))
}

func (t *turn) mayBeOurDoing(unready *corev1.Pod) bool {
	return unready.Spec.NodeName == "" || t.isNew(unready.Spec.NodeName)
}

// isNew reports whether the group has a node of this name at its current revision.
func (t *turn) isNew(name string) bool {
	n := t.g.Node(name)
	return n != nil && !t.g.Outdated(n)
}

// rolloutLasts is false once only nodes remain that are kept, perhaps for months. A pod that fails then must not undo the rest.
func (t *turn) rolloutLasts() bool {
	return t.g.Halt != nil || t.g.Any(func(n *group.Node) bool { return n.Replaced() || t.g.Stale(n) && !t.g.Keeps(n) })
}

// roomIsComing reports whether the group is about to get a node, however long machines and hooks take.
func roomIsComing(g *group.Group) bool {
	return g.Any(func(n *group.Node) bool { return n.Starting() || n.ReadyToDelete() || n.Hooks.BeforeDelete }) ||
		g.Count((*group.Node).Active) < g.Target() && !g.Any((*group.Node).Draining)
}

func describeHealth(h health, needed int) string {
	text := fmt.Sprintf("%d of %s ready", h.ready, group.Plural(needed, "pod"))
	if len(h.released) > 0 {
		text = "its old pod still runs"
	}
	if len(h.unready) == 0 {
		return text + ", and its controller makes no more"
	}
	return text + ", and " + describeUnready(h.unready[0])
}

func describeUnready(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		return "pod " + pod.Name + " has no node"
	}
	return fmt.Sprintf("pod %s is not ready on %s", pod.Name, pod.Spec.NodeName)
}

// reportUnhealthy records within a second what the scheduler acts on, and the rest now and then. A halted rollout waits for a user, so
// only a full recovery is news to it.
func (t *turn) reportUnhealthy(unhealthy []*v1.UnhealthyWorkload) {
	known := t.g.Watch.Unhealthy
	if slices.EqualFunc(unhealthy, known, func(a, b *v1.UnhealthyWorkload) bool { return proto.Equal(a, b) }) || t.g.Halt != nil && len(unhealthy) > 0 && len(known) > 0 {
		return
	}
	differ := func(has func(*v1.UnhealthyWorkload) bool) bool {
		return slices.ContainsFunc(unhealthy, has) != slices.ContainsFunc(known, has)
	}
	pause := recheckPause
	if (len(unhealthy) == 0) != (len(known) == 0) || differ((*v1.UnhealthyWorkload).GetRelapsed) || differ((*v1.UnhealthyWorkload).GetTimedOut) {
		pause = time.Second
	}
	if !t.step.Before(t.g.Watch.CheckedAt.Add(pause)) {
		t.step.Record("", &v1.WorkloadsChecked{Unhealthy: unhealthy})
	}
}
