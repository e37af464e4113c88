// Package drainer is the service that empties the nodes that are retired, restarting or held back.
package drainer

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/explain/cost"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	"github.com/drover-project/drover/internal/rules/pods"
)

// New returns the drainer of a cluster. Config has its defaults filled in.
// Once the drainer has started, it gives offer, unless that is nil, what measures the groups' usage.
func New(cluster kube.Cluster, config *configv1.Cluster, offer func(measure func() cost.Report)) loop.Service {
	return loop.Service{Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		d := &drainer{loop: l, cluster: cluster, limits: config.GetDrain(), priorityCutoff: config.GetAutoscaler().GetPriorityCutoff(), index: newWorkloadIndex()}
		err := d.watch(ctx, l)
		if err == nil && offer != nil {
			offer(d.measureUsage)
		}
		return d.decide, err
	}}
}

type drainer struct {
	loop           *loop.Loop
	cluster        kube.Cluster
	limits         *configv1.Drain
	priorityCutoff int32

	kube.Workloads
	nodes       kube.Cache[*corev1.Node]
	pods        kube.Cache[*corev1.Pod]
	budgets     kube.Cache[*policyv1.PodDisruptionBudget]
	attachments kube.Cache[*storagev1.VolumeAttachment]
	claims      kube.Cache[*corev1.PersistentVolumeClaim]
	index       *workloadIndex
	volumes     volumeFinder
	requests    requestSums

	// These are the groups whose last decision rests on budgets, on the health of workloads, and on local volumes.
	onBudgets, onWorkloads, onVolumes loop.Waiters
}

// watch wakes only the groups that a change can matter to, so that the churn of pods costs a group at rest nothing.
func (d *drainer) watch(ctx context.Context, l *loop.Loop) (err error) {
	wakeIfEmptying := func(nodeName string) {
		if entry := l.Owner(nodeName); entry != nil {
			if n := entry.Group.Node(nodeName); n != nil && (n.Draining() || n.HasLeftovers()) {
				l.Wake(entry.ID)
			}
		}
	}
	volumesChanged := func() {
		d.volumes.outdate()
		d.onVolumes.Wake(l)
	}
	if d.nodes, err = d.cluster.WatchNodes(ctx, kube.OnNodeChange(func(name string) {
		volumesChanged()
		l.WakeOwner(name)
	})); err != nil {
		return err
	}
	if d.pods, err = d.cluster.WatchPods(ctx, func(before, after *corev1.Pod) {
		d.requests.update(before, after)
		if d.index.update(before, after, l.Now()) {
			d.onWorkloads.Wake(l)
		}
		if pod := cmp.Or(after, before); pods.IsReleased(pod) || before != nil && pods.IsReleased(before) {
			l.WakeOwner(pod.Spec.NodeName)
		} else {
			wakeIfEmptying(pod.Spec.NodeName)
		}
	}); err != nil {
		return err
	}
	if d.budgets, err = d.cluster.WatchBudgets(ctx, func(_, _ *policyv1.PodDisruptionBudget) { d.onBudgets.Wake(l) }); err != nil {
		return err
	}
	if d.claims, err = d.cluster.WatchClaims(ctx, func(_, _ *corev1.PersistentVolumeClaim) { d.onVolumes.Wake(l) }); err != nil {
		return err
	}
	if d.Workloads, err = d.cluster.WatchWorkloads(ctx, func() { d.onWorkloads.Wake(l) }, volumesChanged); err != nil {
		return err
	}
	d.attachments, err = d.cluster.WatchAttachments(ctx, func(before, after *storagev1.VolumeAttachment) {
		wakeIfEmptying(cmp.Or(after, before).Spec.NodeName)
	})
	return err
}

// turn is one decision about one group.
type turn struct {
	*drainer
	step      *loop.Step
	g         *group.Group
	clock     pods.Clock
	allowance *allowance
	// moving has the workloads of which this decision lets a pod go, where they may lose only one at a time.
	moving sets.Set[pods.Workload]
	// needsReady has, for such a pod, how many ready pods the decision saw in its workload.
	needsReady map[types.UID]int
	// calledOff is set once this decision has brought a node back. One may be enough for the pods of several.
	calledOff bool
	// order is nil until a drain of the group's swap has needed it.
	order *swapOrder
}

func (d *drainer) decide(s *loop.Step) {
	g := s.Group
	if g.OnHold() {
		return
	}
	// This comes before any input is read, so that no change is missed.
	draining := g.Any((*group.Node).Draining)
	d.onBudgets.Set(g.ID, draining)
	d.onWorkloads.Set(g.ID, draining || len(g.Watch.Baselines) > 0)
	d.onVolumes.Set(g.ID, g.Any(func(n *group.Node) bool { return n.Findings.Protects() || n.HasLeftovers() }))

	t := &turn{
		drainer: d, step: s, g: g, clock: kube.ClockOf(d.cluster, &s.Deadlines), allowance: newAllowance(d.budgets),
		moving: sets.New[pods.Workload](), needsReady: map[types.UID]int{},
	}
	t.takeBackPods()
	reported := t.inspect()
	var started []*drain
	for _, n := range s.Nodes() {
		if reported.Has(n.Name) {
			// What it needs next depends on those findings.
			continue
		}
		switch one := t.drainOf(n); lifecycle.ForDrain(g, n) {
		case lifecycle.Uncordon:
			one.uncordon()
		case lifecycle.KeepCordoned:
			one.keepCordoned()
		case lifecycle.RunReadyHooks:
			one.runReadyHooks()
		case lifecycle.CleanUp:
			one.cleanUp()
		case lifecycle.SkipDrain:
			one.skip()
		case lifecycle.StartDrain:
			one.start()
		case lifecycle.Evict:
			started = append(started, one)
		}
	}
	// The oldest drain gets a scarce budget first, so that nodes finish one by one and not all at the end.
	slices.SortStableFunc(started, func(a, b *drain) int { return a.n.Drain.StartedAt.Compare(b.n.Drain.StartedAt) })
	for _, one := range started {
		one.advance()
	}
	t.checkWorkloads()
	t.tellOfWaits()
}

// nodeOf returns the node's cached Node, or nil if its machine has none.
func (d *drainer) nodeOf(n *group.Node) *corev1.Node {
	return kube.Own(d.nodes.Get(n.Name), n.Identity())
}
