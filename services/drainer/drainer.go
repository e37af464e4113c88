// Package drainer is the service that empties the nodes that are retired, restarting or held back.
package drainer

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// New returns the drainer of a cluster. Config has its defaults filled in.
func New(cluster kube.Cluster, config *configv1.Cluster) loop.Service {
	return loop.Service{Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		d := &drainer{loop: l, cluster: cluster, limits: config.GetDrain()}
		return d.decide, d.watch(ctx, l)
	}}
}

type drainer struct {
	loop    *loop.Loop
	cluster kube.Cluster
	limits  *configv1.Drain

	nodes       kube.Cache[*corev1.Node]
	pods        kube.Cache[*corev1.Pod]
	budgets     kube.Cache[*policyv1.PodDisruptionBudget]
	attachments kube.Cache[*storagev1.VolumeAttachment]
	claims      kube.Cache[*corev1.PersistentVolumeClaim]

	// waiting holds the ids of the groups in which a pod may be waiting for a budget to change.
	waiting sync.Map
}

// watch wakes only the groups that a change can matter to, so that the churn of pods costs a group at rest nothing.
func (d *drainer) watch(ctx context.Context, l *loop.Loop) (err error) {
	wakeIfDraining := func(nodeName string) {
		if entry := l.Owner(nodeName); entry != nil {
			if n := entry.Group.Node(nodeName); n != nil && n.Draining() {
				l.Wake(entry.ID)
			}
		}
	}
	wakeWaiting := func() {
		for id := range d.waiting.Range {
			l.Wake(id.(string))
		}
	}
	if d.nodes, err = d.cluster.WatchNodes(ctx, kube.OnNodeChange(l.WakeOwner)); err != nil {
		return err
	}
	if d.pods, err = d.cluster.WatchPods(ctx, func(before, after *corev1.Pod) { wakeIfDraining(cmp.Or(after, before).Spec.NodeName) }); err != nil {
		return err
	}
	if d.budgets, err = d.cluster.WatchBudgets(ctx, kube.OnAnyChange[*policyv1.PodDisruptionBudget](wakeWaiting)); err != nil {
		return err
	}
	if d.claims, err = d.cluster.WatchClaims(ctx, nil); err != nil {
		return err
	}
	d.attachments, err = d.cluster.WatchAttachments(ctx, func(before, after *storagev1.VolumeAttachment) {
		wakeIfDraining(cmp.Or(after, before).Spec.NodeName)
	})
	return err
}

func (d *drainer) decide(s *loop.Step) {
	if s.Group.OnHold() {
		return
	}
	var started []*group.Node
	for _, n := range s.Nodes() {
		switch lifecycle.ForDrain(s.Group, n) {
		case lifecycle.Uncordon:
			d.uncordon(s, n)
		case lifecycle.KeepCordoned:
			d.keepCordoned(s, n)
		case lifecycle.SkipDrain:
			s.Record(n.Name, &v1.NodeDrained{Note: "its machine is stopped or gone, so nothing was waited for"})
		case lifecycle.StartDrain:
			s.Record(n.Name, &v1.DrainStarted{})
		case lifecycle.Evict:
			started = append(started, n)
		}
	}
	// The oldest drain gets a scarce budget first, so that nodes finish one by one and not all at the end.
	slices.SortStableFunc(started, func(a, b *group.Node) int { return a.Drain.StartedAt.Compare(b.Drain.StartedAt) })
	// This comes before any budget is read, so that no change is missed.
	d.waiting.Store(s.Group.ID, nil)
	allowance := newAllowance(d.budgets)
	for _, n := range started {
		(&drain{drainer: d, step: s, n: n, allowance: allowance}).advance()
	}
	if !allowance.waiting {
		d.waiting.Delete(s.Group.ID)
	}
}
