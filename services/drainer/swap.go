package drainer

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
)

const (
	// A pod waits this long at most for the cordons of the nodes that go with its own, and workload_timeout for the larger pods.
	cordonWait = time.Minute
	// swapPoll is how often a drain looks at the nodes of other groups, whose commits don't wake it.
	swapPoll = time.Second
)

// swapOrder keeps the evictions of a swap in order. None starts until all its old nodes are cordoned, so that no pod lands on
// one of those and has to move twice. If the swap has waves, each waits until the pods of those before it have nodes.
type swapOrder struct {
	cordoning bool
	// waveOf numbers the workloads from 0, and open is the last wave whose pods may go.
	waveOf map[pods.Workload]int
	open   int
}

// awaitsTurn reports whether the pod has to wait for the rest of its scale-in or swap. No wait uses up more than half of a drain's timeout.
func (d *drain) awaitsTurn(pod *corev1.Pod) bool {
	if !d.n.RemovalOptional() || pods.IsReleased(pod) {
		return false
	}
	within := func(limit time.Duration) bool {
		if timeout := d.g.Strategy.DrainTimeout; timeout > 0 {
			limit = min(limit, timeout/2)
		}
		return d.step.Before(d.n.Drain.StartedAt.Add(limit))
	}
	waits := within(cordonWait) && d.g.Any(awaitsCordon)
	if !waits && d.g.Swap.Takes(d.n.Name) {
		if d.order == nil {
			d.order = d.readSwapOrder()
		}
		workload, _ := pods.WorkloadOf(pod)
		waits = d.order.cordoning && within(cordonWait) || d.order.waveOf[workload] > d.order.open && within(d.g.Strategy.WorkloadTimeout) ||
			within(2*d.g.Strategy.WorkloadTimeout) && d.hasEnoughOnTheMove(pod, workload)
	}
	if waits {
		d.step.WakeAt(d.step.Now.Add(swapPoll))
	}
	return waits
}

// hasEnoughOnTheMove paces a swap as a Deployment's own rollout is by default: a quarter of a workload's pods at a time.
func (d *drain) hasEnoughOnTheMove(pod *corev1.Pod, workload pods.Workload) bool {
	baseline := d.g.Watch.Baseline(workload.String())
	if baseline == nil || !serves(pod) {
		return false
	}
	h := d.index.healthOf(workload)
	replicas, _ := d.replicas(workload, h)
	needed := group.NeededReady(baseline, replicas)
	d.needsReady[pod.UID] = needed - max(1, needed/4) + 1
	return h.ready < d.needsReady[pod.UID]
}

func awaitsCordon(n *group.Node) bool {
	return n.RemovalOptional() && n.Draining() && !n.Drain.Confirmed && !n.Lost()
}

func (t *turn) readSwapOrder() *swapOrder {
	swap := t.g.Swap
	order, old := &swapOrder{waveOf: map[pods.Workload]int{}, open: len(swap.Confirmation.GetWaves())}, []string{}
	for _, entry := range t.loop.Groups() {
		g := entry.Group
		if entry.ID == t.g.ID {
			g = t.g
		}
		if entry.Broken != nil || g.Swap == nil || g.Swap.GetId() != swap.GetId() {
			continue
		}
		for _, name := range g.Swap.GetNodes() {
			if n := g.Node(name); n != nil && (g.Swap.Unconfirmed() || n.Unneeded && !n.Drain.Done) {
				old, order.cordoning = append(old, name), order.cordoning || !n.Drain.Confirmed && !n.Lost()
			}
		}
	}
	for i, wave := range slices.Backward(swap.Confirmation.GetWaves()) {
		for _, name := range wave.GetWorkloads() {
			order.waveOf[pods.ParseWorkload(name)] = i
		}
		if slices.ContainsFunc(wave.GetWorkloads(), func(name string) bool { return t.isOnTheMove(pods.ParseWorkload(name), old) }) {
			order.open = i
		}
	}
	return order
}

// isOnTheMove reports whether the workload has pods on the old nodes whose successors have yet to get a node.
func (t *turn) isOnTheMove(workload pods.Workload, old []string) bool {
	h := t.index.healthOf(workload)
	unbound := func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && !pod.CreationTimestamp.Time.Before(t.clock.Timestamp(t.g.Swap.ConfirmedAt))
	}
	replicas, _ := t.replicas(workload, h)
	// Its controller may have yet to make a successor, or wait for the old pod to stop.
	short := h.active() < replicas && (len(h.terminating)+len(h.released) > 0 || t.step.Before(h.lostAt.Add(controllerLag)))
	return short || slices.ContainsFunc(h.unready, unbound) || slices.ContainsFunc(old, func(node string) bool {
		return slices.ContainsFunc(t.pods.Indexed(node), func(pod *corev1.Pod) bool {
			own, _ := pods.WorkloadOf(pod)
			return own == workload && pods.IsMovable(pod)
		})
	})
}
