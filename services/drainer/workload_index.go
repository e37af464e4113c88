package drainer

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
)

// workloadIndex counts the pods of each workload as they change, so that a decision need not go through them.
// It is safe for concurrent use.
type workloadIndex struct {
	mu        sync.Mutex
	workloads map[pods.Workload]*workloadPods
	released  map[types.UID]*corev1.Pod
}

type workloadPods struct {
	podTimes
	// serving has the ready pods, and readyOn counts them by node. Leaving are those among them that this process has asked to go.
	serving sets.Set[types.UID]
	readyOn map[string]int
	leaving map[types.UID]leavingPod
	// others are the pods that aren't ready, are terminating or are released. Fallen are those among them that have been ready.
	others map[types.UID]*corev1.Pod
	fallen sets.Set[types.UID]
}

// podTimes leave out released pods. They are the log's, and zero if this process has not seen such a thing.
type podTimes struct {
	// progressAt is when a pod last turned ready for the first time, recoveredAt when one last did so again, and lostAt when
	// one last stopped being ready or left.
	progressAt, recoveredAt, lostAt time.Time
	recoveredOn                     string
	// newestReady is the latest creation time of a pod that has been ready, by the cluster's clock.
	newestReady time.Time
}

// health is one workload at one moment. Its lists are by name.
type health struct {
	podTimes
	// ready leaves out released pods.
	ready                          int
	unready, terminating, released []*corev1.Pod
}

func (h health) active() int { return h.ready + len(h.unready) }

func newWorkloadIndex() *workloadIndex {
	return &workloadIndex{workloads: map[pods.Workload]*workloadPods{}, released: map[types.UID]*corev1.Pod{}}
}

func serves(pod *corev1.Pod) bool {
	return pod != nil && pods.IsActive(pod) && pods.IsReady(pod) && !pods.IsReleased(pod)
}

// update takes a change of a pod, and reports whether a decision could tell the difference.
func (x *workloadIndex) update(before, after *corev1.Pod, now time.Time) (changed bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	left, joined := x.count(before, -1), x.count(after, +1)
	if left == nil && joined == nil {
		return false
	}
	switch {
	case joined != nil && serves(after) && !serves(before):
		joined.turnedReady(before, after, now)
	case left != nil && !serves(after) && (serves(before) || after == nil):
		if left.lostAt = now; left == joined && pods.IsActive(after) && !pods.IsReleased(after) {
			left.fallen.Insert(after.UID)
		}
	}
	if left != nil && !left.serving.Has(before.UID) {
		delete(left.leaving, before.UID)
	}
	if left != nil && left != joined {
		if left.fallen.Delete(before.UID); left.serving.Len()+len(left.others) == 0 {
			workload, _ := pods.WorkloadOf(before)
			delete(x.workloads, workload)
		}
	}
	return left != joined || serves(before) != serves(after) || pods.IsUnschedulable(before) != pods.IsUnschedulable(after) ||
		before.Spec.NodeName != after.Spec.NodeName || before.Status.NominatedNodeName != after.Status.NominatedNodeName
}

func (w *workloadPods) turnedReady(before, after *corev1.Pod, now time.Time) {
	switch w.newestReady = group.Later(w.newestReady, after.CreationTimestamp.Time); {
	case w.fallen.Has(after.UID):
		w.recoveredAt, w.recoveredOn = now, after.Spec.NodeName
		w.fallen.Delete(after.UID)
	case before != nil && !pods.IsReleased(before):
		w.progressAt = now
	}
}

// count adds a pod, which may be nil, or takes it out. It returns the workload that the pod counts for, or nil.
func (x *workloadIndex) count(pod *corev1.Pod, delta int) *workloadPods {
	if pod == nil || pods.IsFinished(pod) {
		return nil
	}
	if delete(x.released, pod.UID); delta > 0 && pods.IsReleased(pod) && pods.IsActive(pod) {
		x.released[pod.UID] = pod
	}
	workload, found := pods.WorkloadOf(pod)
	if !found {
		return nil
	}
	w := x.workloads[workload]
	if w == nil {
		w = &workloadPods{
			serving: sets.New[types.UID](), readyOn: map[string]int{}, leaving: map[types.UID]leavingPod{},
			others: map[types.UID]*corev1.Pod{}, fallen: sets.New[types.UID](),
		}
		x.workloads[workload] = w
	}
	switch node := pod.Spec.NodeName; {
	case serves(pod):
		if w.serving.Delete(pod.UID); delta > 0 {
			w.serving.Insert(pod.UID)
		}
		if w.readyOn[node] += delta; w.readyOn[node] == 0 {
			delete(w.readyOn, node)
		}
	case delta > 0:
		w.others[pod.UID] = pod
	default:
		delete(w.others, pod.UID)
	}
	return w
}

func (x *workloadIndex) healthOf(workload pods.Workload) (h health) {
	x.mu.Lock()
	defer x.mu.Unlock()
	w := x.workloads[workload]
	if w == nil {
		return h
	}
	h.podTimes, h.ready = w.podTimes, w.serving.Len()
	for _, pod := range slices.SortedFunc(maps.Values(w.others), pods.CompareNames) {
		switch {
		case pod.DeletionTimestamp != nil:
			h.terminating = append(h.terminating, pod)
		case pods.IsReleased(pod):
			h.released = append(h.released, pod)
		default:
			h.unready = append(h.unready, pod)
		}
	}
	return h
}

func (x *workloadIndex) readyOn(workload pods.Workload, node string) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	if w := x.workloads[workload]; w != nil {
		return w.readyOn[node]
	}
	return 0
}

func (x *workloadIndex) unreadyOn(workload pods.Workload, node string) (count int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if w := x.workloads[workload]; w != nil {
		for _, pod := range w.others {
			if pod.Spec.NodeName == node && pod.DeletionTimestamp == nil && !pods.IsReleased(pod) {
				count++
			}
		}
	}
	return count
}

func (x *workloadIndex) readyNodes(workload pods.Workload) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	if w := x.workloads[workload]; w != nil {
		return slices.Collect(maps.Keys(w.readyOn))
	}
	return nil
}

// isReadyOnAny reports whether the workload has a ready pod that isn't leaving on a node that matches. Match must not call the index.
func (x *workloadIndex) isReadyOnAny(workload pods.Workload, match func(node string) bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if w := x.workloads[workload]; w != nil {
		for node, ready := range w.readyOn {
			if match(node) && ready > w.leavingOn(node) {
				return true
			}
		}
	}
	return false
}

func (x *workloadIndex) releasedPods() []*corev1.Pod {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.SortedFunc(maps.Values(x.released), pods.CompareNames)
}
