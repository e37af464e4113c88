package drainer

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// bindTime is how long a scale-in waits for the scheduler's word on a moved pod. It is also how long such a pod may be
// unschedulable while its predecessor stops, which anti-affinity or a volume can make it.
const bindTime = time.Minute

// workloadsToMove names the workloads whose pods a scale-in has to find other nodes for.
func (d *drain) workloadsToMove(onNode []*corev1.Pod) []string {
	names := sets.New[string]()
	for _, pod := range onNode {
		if workload, found := pods.WorkloadOf(pod); found && pods.IsActive(pod) && !d.isExpendable(pod) {
			names.Insert(workload.String())
		}
	}
	return sets.List(names)
}

// unboundSuccessors returns the workload's pods that were made during the drain, and have no node.
func (d *drain) unboundSuccessors(h health) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(h.unready), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" || pod.CreationTimestamp.Time.Before(d.clock.Timestamp(d.n.Drain.StartedAt))
	})
}

// bringBack calls a scale-in off if a pod that it has moved finds no node, and reports whether the node is to stay.
func (d *drain) bringBack() bool {
	for _, name := range d.n.Drain.Confirmation.GetWorkloads() {
		h := d.index.healthOf(pods.ParseWorkload(name))
		stopping := slices.ContainsFunc(h.terminating, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == d.n.Name })
		for _, pod := range d.unboundSuccessors(h) {
			if !pods.IsUnschedulable(pod) || pod.Status.NominatedNodeName != "" || stopping && d.clock.Before(pod.CreationTimestamp.Add(bindTime)) {
				continue
			}
			if !d.calledOff && !d.schedulerMakesRoom() {
				d.calledOff = true
				d.step.Record(d.n.Name, &v1.RemovalCalledOff{Reason: "pod " + nameOf(pod) + " finds no other node"})
			}
			return true
		}
	}
	return false
}

// schedulerMakesRoom reports whether the target has risen, and the scheduler is about to take a node back or to add one. A second
// rise would then add one too many. Without a surge it may be able to do neither.
func (d *drain) schedulerMakesRoom() bool {
	if d.g.Count((*group.Node).Active) >= d.g.Wanted() {
		return false
	}
	if surge, _ := d.g.Strategy.Limits(d.g.Target()); surge > 0 {
		return true
	}
	events, _ := rollout.Decide(d.g, d.step.Now)
	return len(events) > 0
}

// awaitsMovedPods reports whether a node that is being scaled in may yet have to come back.
func (d *drain) awaitsMovedPods() bool {
	if !d.n.RemovalOptional() {
		return false
	}
	return slices.ContainsFunc(d.n.Drain.Confirmation.GetWorkloads(), func(name string) bool {
		workload := pods.ParseWorkload(name)
		h := d.index.healthOf(workload)
		if slices.ContainsFunc(d.unboundSuccessors(h), func(pod *corev1.Pod) bool { return d.clock.Before(pod.CreationTimestamp.Add(bindTime)) }) {
			return true
		}
		// Its controller may have yet to make the successor.
		replicas, declared := d.replicas(workload, h)
		short := h.active() < replicas || !declared && len(h.unready) == 0 && !h.progressAt.After(h.lostAt)
		return short && d.step.Before(d.emptySince().Add(controllerLag))
	})
}

// emptySince returns when this process first found the drained node without pods to evict.
func (d *drain) emptySince() time.Time {
	now := d.step.Now
	found := loop.Await(d.step, loop.Key{Action: "note that it is empty", Subject: d.n.Name}, d.n.Drain.StartedAt.String(), loop.ReadOnly,
		func(context.Context) (time.Time, error) { return now, nil })
	return cmp.Or(found.Value, now)
}
