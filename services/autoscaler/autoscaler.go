// Package autoscaler is the service that chooses the targets of autoscaled groups, the nodes that they can do without, and
// the nodes of any group that are better swapped for others.
//
// A plan covers the whole cluster and can take a while, so inside a busy group's decision it would lose every
// compare-and-swap. So planning is a step of its own, and each group's decision records its part if that still holds.
package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/store/catalogs"
)

var errReading = errors.New("reading the cluster's pods; if that lasts, run `drover doctor`")

// New returns the autoscaler of a cluster. Config has its defaults filled in. It starts to watch pods only once a group is
// autoscaled or mixed, and calls report with an error until that watch has synced.
func New(cluster kube.Cluster, config *configv1.Cluster, offers *catalogs.Store, report func(error)) loop.Service {
	return loop.Service{Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		p := &planner{loop: l, cluster: cluster, config: config, catalogs: offers, memory: newMemory(), events: newEventWriter(ctx, l, cluster)}
		p.job = l.NewJob("plan", func() time.Duration { return p.step(ctx) })
		p.requests = newRequestWriter(ctx, l, cluster, p.job.WakeAt)
		p.watch = sync.OnceValue(func() error {
			report(errReading)
			err := p.startWatches(ctx, cluster)
			if report(err); err != nil && ctx.Err() == nil {
				l.Logger().ErrorContext(ctx, "the cluster can't be watched, so nothing is autoscaled; restart this process", "error", err)
			}
			return err
		})
		l.OnCommit(p.onCommit())
		if slices.ContainsFunc(l.Groups(), func(entry *view.Entry) bool { return entry.Group != nil && isManaged(entry.Group) }) {
			p.needed.Store(true)
			if err := p.watch(); err != nil {
				return nil, err
			}
			p.job.WakeNow()
		}
		return p.decide, nil
	}}
}

func (p *planner) decide(s *loop.Step) {
	if change := lowerTargetIfOutOfStock(s.Group, s.Now); change != nil {
		s.Record("", change)
	} else if open := p.open.Load(); open != nil && open.proposals[s.Group.ID] != nil {
		open.proposals[s.Group.ID].record(s)
	}
}

func (p *planner) startWatches(ctx context.Context, cluster kube.Cluster) (err error) {
	nodeChanged := func(name string) {
		p.memory.usage.touch(name)
		p.job.Wake()
	}
	if p.caches.nodes, err = cluster.WatchNodes(ctx, kube.OnNodeChange(nodeChanged)); err != nil {
		return err
	}
	if p.caches.budgets, err = cluster.WatchBudgets(ctx, kube.OnAnyChange[*policyv1.PodDisruptionBudget](p.job.Wake)); err != nil {
		return err
	}
	p.caches.Scheduling, err = cluster.WatchScheduling(ctx, func(before, after *corev1.Pod) {
		if pods.IsUnschedulable(after) && !pods.IsUnschedulable(before) && !pods.BelongsToNode(after) {
			p.job.WakeNow()
		} else {
			nodeChanged(cmp.Or(after, before).Spec.NodeName)
		}
	}, p.job.Wake)
	return err
}

// growthState is what a group can do for a waiting pod. Most commits leave it as it is.
type growthState struct {
	targetVersion

	autoscaled, outOfStock, failed bool
	shortages                      int
}

// onCommit returns a listener to the view.
func (p *planner) onCommit() func(*view.Entry) {
	known := map[string]growthState{}
	return func(entry *view.Entry) {
		g := entry.Group
		if g == nil || !isManaged(g) && !p.needed.Load() {
			return
		}
		p.needed.Store(true)
		if g.Deleted {
			delete(known, g.ID)
			p.job.WakeNow()
		} else if now := growthStateOf(g); now != known[g.ID] {
			known[g.ID] = now
			p.job.WakeNow()
		} else {
			p.job.Wake()
		}
	}
}

func growthStateOf(g *group.Group) growthState {
	return growthState{targetVersionOf(g), g.Autoscaled(), outOfStock(g), g.RevisionFailed(), len(g.Shortages)}
}
