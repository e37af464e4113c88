package drainer

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/rules/pods"
)

// leavingPod has been evicted or released, and the index still counts it as ready.
type leavingPod struct {
	workload pods.Workload
	since    time.Time
}

// relyOn notes that the pod may go only while its workload has as many ready pods as h shows.
func (t *turn) relyOn(pod *corev1.Pod, h health) { t.needsReady[pod.UID] = h.ready }

// letGo makes an effect of a request that evicts or releases a pod. Groups are decided at the same time and the index lags,
// so the effect is dropped if the workload has lost a pod that this decision relied on.
func (t *turn) letGo(pod *corev1.Pod, request func(context.Context) error) func(context.Context) error {
	needsReady := t.needsReady[pod.UID]
	return func(ctx context.Context) error {
		if !t.index.markLeaving(pod, needsReady, t.loop.Now()) {
			return loop.ErrOvertaken
		}
		err := request(ctx)
		if err != nil {
			t.index.unmarkLeaving(pod.UID)
		}
		return err
	}
}

// markLeaving fails if the pod's workload has fewer than so many ready pods that aren't leaving.
func (x *workloadIndex) markLeaving(pod *corev1.Pod, needsReady int, now time.Time) bool {
	workload, found := pods.WorkloadOf(pod)
	if !found {
		return true
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	// A webhook can turn a request into one that succeeds and changes nothing.
	maps.DeleteFunc(x.leaving, func(_ types.UID, other leavingPod) bool { return now.Sub(other.since) > cacheLag })
	if needsReady > 0 && x.readyAndStaying(workload) < needsReady {
		return false
	}
	if serves(pod) {
		x.leaving[pod.UID] = leavingPod{workload, now}
	}
	return true
}

func (x *workloadIndex) readyAndStaying(workload pods.Workload) (count int) {
	if w := x.workloads[workload]; w != nil {
		count = w.ready
	}
	for _, pod := range x.leaving {
		if pod.workload == workload {
			count--
		}
	}
	return count
}

func (x *workloadIndex) unmarkLeaving(uid types.UID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.leaving, uid)
}
