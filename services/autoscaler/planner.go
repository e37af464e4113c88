package autoscaler

import (
	"context"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/store/catalogs"
)

const (
	// After a plan, the next waits for shortestCooldown, or for cooldownFactor times what the plan took. So the churn of
	// a large cluster costs a twentieth of a core at most. The cooldown ends early for a pod that has begun to wait,
	// for a change in what a group can do for one, and at a deadline.
	shortestCooldown = 200 * time.Millisecond
	cooldownFactor   = 20

	retryAfterPanic = 10 * time.Second
)

// planner makes one plan at a time, and the next only once the log shows what came of it.
type planner struct {
	loop     *loop.Loop
	job      *loop.Job
	cluster  kube.Cluster
	config   *configv1.Cluster
	catalogs *catalogs.Store
	// watch fills caches on its first call, and returns the same result ever after.
	watch func() error
	// needed is set once a group is autoscaled or mixed. Until then, the cluster is spared a watch of all its pods.
	needed   atomic.Bool
	caches   caches
	memory   *memory
	events   *eventWriter
	requests *requestWriter
	// open is the plan whose proposals are on their way into the log, or nil.
	open atomic.Pointer[plan]
}

func (p *planner) step(ctx context.Context) (cooldown time.Duration) {
	if p.watch() != nil || !p.closeOpenPlan() {
		return 0
	}
	began := p.loop.Now()
	next := p.plan(ctx, began)
	p.requests.update(next.requests)
	if len(next.proposals) == 0 {
		p.tellPods(&next)
		p.job.WakeAt(next.wakeAt)
		now := p.loop.Now()
		return group.Earlier(now.Add(max(shortestCooldown, cooldownFactor*now.Sub(began))), next.wakeAt).Sub(now)
	}
	if next.movesPods {
		// A quick drain may be over before the next plan.
		p.memory.usage.movingUntil = began.Add(successorLag)
	}
	p.open.Store(&next)
	for id := range next.proposals {
		p.loop.Wake(id)
	}
	// The proposals may be void already, and then no commit follows.
	p.job.Wake()
	return 0
}

func (p *planner) plan(ctx context.Context, now time.Time) (next plan) {
	defer func() {
		if cause := recover(); cause != nil {
			p.loop.Logger().ErrorContext(ctx, "a plan failed and will be made again", "error", cause, "stack", string(debug.Stack()))
			next = plan{wakeAt: now.Add(retryAfterPanic)}
		}
	}()
	var groups []*group.Group
	for _, entry := range p.loop.Groups() {
		if entry.Broken == nil && !entry.Group.Deleted {
			groups = append(groups, entry.Group)
		}
	}
	s := newClusterState(groups, p.caches, p.config, p.catalogs.Of(p.config).Prices, p.memory, now)
	s.clusterAhead = kube.ClockAhead(p.cluster, now)
	return s.plan()
}

// closeOpenPlan reports whether every proposal of the last plan is recorded or void. It then tells the pods what came of it.
func (p *planner) closeOpenPlan() bool {
	open := p.open.Load()
	if open == nil {
		return true
	}
	for id, proposed := range open.proposals {
		if entry := p.loop.View().Get(id); entry.Broken == nil && len(proposed.remaining(entry.Group)) > 0 {
			return false
		}
	}
	p.open.Store(nil)
	for id, proposed := range open.proposals {
		if g := p.loop.View().Get(id).Group; proposed.changedTarget(g) {
			p.memory.usage.restartDelays(proposed.change.GetNodes(), p.loop.Now())
		} else {
			open.dropGrowthEvents(g.Name)
		}
	}
	p.tellPods(open)
	return true
}

func (p *planner) tellPods(done *plan) {
	if !done.void {
		p.events.update(done.podEvents)
	}
}
