package drainer

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// leavingPod has been evicted, deleted or released, and the index still counts it as ready.
type leavingPod struct {
	node  string
	since time.Time
	// requests counts those that may have taken effect.
	requests int
}

// relyOn notes that the pod may go only while its workload has as many ready pods as h shows.
func (t *turn) relyOn(pod *corev1.Pod, h health) { t.needsReady[pod.UID] = h.ready }

// letGo makes an effect of a request that evicts, deletes or releases a pod. Groups are decided at the same time and the index
// lags, so the effect is dropped if the workload has lost a pod that this decision relied on.
func (t *turn) letGo(pod *corev1.Pod, request func(context.Context) error) func(context.Context) error {
	workload, found := pods.WorkloadOf(pod)
	if !found {
		return request
	}
	needsReady := t.needsReady[pod.UID]
	return func(ctx context.Context) error {
		if !t.index.markLeaving(workload, pod, needsReady, t.loop.Now()) {
			return loop.ErrOvertaken
		}
		err := request(ctx)
		if err != nil && t.hadNoEffect(ctx, pod, err) {
			t.index.unmarkLeaving(workload, pod.UID)
		}
		return err
	}
}

// hadNoEffect looks at the pod unless a budget has refused the request, because only the reply may have been lost.
func (d *drainer) hadNoEffect(ctx context.Context, pod *corev1.Pod, failure error) bool {
	if errors.Is(failure, kube.ErrRefusedByBudget) {
		return true
	}
	live, _ := d.readLive(ctx, pod)
	return serves(live)
}

// markLeaving fails if the workload has fewer than so many ready pods that aren't leaving.
func (x *workloadIndex) markLeaving(workload pods.Workload, pod *corev1.Pod, needsReady int, now time.Time) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	w := x.workloads[workload]
	if w == nil {
		return needsReady == 0
	}
	// A webhook can turn a request into one that succeeds and changes nothing.
	maps.DeleteFunc(w.leaving, func(_ types.UID, other leavingPod) bool { return now.Sub(other.since) > cacheLag })
	mark, again := w.leaving[pod.UID]
	staying := w.serving.Len() - len(w.leaving)
	if again && serves(pod) {
		// The decision has counted the pod itself.
		staying++
	}
	if staying < needsReady {
		return false
	}
	if !again {
		mark = leavingPod{node: pod.Spec.NodeName, since: now}
	}
	if mark.requests++; w.serving.Has(pod.UID) {
		w.leaving[pod.UID] = mark
	}
	return true
}

// unmarkLeaving takes back one request.
func (x *workloadIndex) unmarkLeaving(workload pods.Workload, uid types.UID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if w := x.workloads[workload]; w != nil {
		if mark := w.leaving[uid]; mark.requests > 1 {
			mark.requests--
			w.leaving[uid] = mark
		} else {
			delete(w.leaving, uid)
		}
	}
}

func (w *workloadPods) leavingOn(node string) (count int) {
	for _, pod := range w.leaving {
		if pod.node == node {
			count++
		}
	}
	return count
}
