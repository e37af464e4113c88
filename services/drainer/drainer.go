// Package drainer is the service that empties the nodes that are retired, restarting or held back.
package drainer

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/loop"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// New returns the drainer of a cluster. Config has its defaults filled in.
func New(cluster kube.Cluster, config *configv1.Cluster) loop.Service {
	return loop.Service{Name: "drainer", Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		d := &drainer{loop: l, cluster: cluster, limits: config.GetDrain()}
		return d.decide, d.watch(ctx, l, config.GetName())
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
}

// watch wakes only the groups that a change can matter to, so that the churn of pods costs a group at rest nothing.
func (d *drainer) watch(ctx context.Context, l *loop.Loop, clusterName string) (err error) {
	wakeIfDraining := func(nodeName string) {
		if entry := l.Owner(nodeName); entry != nil {
			if n := entry.Group.Node(nodeName); n != nil && n.Draining() {
				l.Wake(entry.ID)
			}
		}
	}
	wakeBusyGroups := func() {
		for _, entry := range l.View().InCluster(clusterName) {
			if entry.Group != nil && entry.Group.Reconciling {
				l.Wake(entry.ID)
			}
		}
	}
	if d.nodes, err = d.cluster.WatchNodes(ctx, kube.OnNodeChange(l.WakeOwner)); err != nil {
		return err
	}
	if d.pods, err = d.cluster.WatchPods(ctx, func(before, after *corev1.Pod) { wakeIfDraining(cmp.Or(after, before).Spec.NodeName) }); err != nil {
		return err
	}
	if d.budgets, err = d.cluster.WatchBudgets(ctx, func(_, _ *policyv1.PodDisruptionBudget) { wakeBusyGroups() }); err != nil {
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
	for _, n := range s.Group.Nodes {
		switch {
		case !n.WantedEmpty():
			d.uncordon(s, n)
		case !n.Draining():
			d.keepCordoned(s, n)
		case s.Group.BrakeHolds(n):
			// Its pods may well be serving, and their successors could start nowhere.
		case n.MachineLost():
			s.Record(n.Name, &v1.NodeDrained{Note: "its machine is stopped or gone, so nothing was waited for"})
		case !n.Drain.Started():
			s.Record(n.Name, &v1.DrainStarted{})
		default:
			started = append(started, n)
		}
	}
	// The oldest drain gets a scarce budget first, so that nodes finish one by one and not all at the end.
	slices.SortStableFunc(started, func(a, b *group.Node) int { return a.Drain.StartedAt.Compare(b.Drain.StartedAt) })
	allowance := newAllowance(d.budgets)
	for _, n := range started {
		(&drain{drainer: d, step: s, n: n, allowance: allowance}).advance()
	}
}
