package autoscaler

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
)

const (
	// After a plan, changes that are not urgent wait for shortestRest, or for restFactor times what the plan took.
	// So the churn of a large cluster costs a twentieth of a core at most.
	shortestRest = 200 * time.Millisecond
	restFactor   = 20

	retryAfterPanic = 10 * time.Second
)

// signal remembers that something has happened, however often.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) lower() {
	select {
	case <-s:
	default:
	}
}

// alarm never rings for the zero time.
func alarm(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}

// planner makes one plan at a time, and the next only once the log shows what came of it.
type planner struct {
	loop      *loop.Loop
	config    *configv1.Cluster
	caches    caches
	usage     *usage
	announcer *announcer

	// urgent is for a pod that has begun to wait, and for a group whose stance has changed. stirred is for all else.
	urgent, stirred, committed signal
	// proposals has the open ones, by group id.
	proposals sync.Map
}

func (p *planner) run(ctx context.Context) {
	for ctx.Err() == nil {
		p.urgent.lower()
		p.stirred.lower()
		began := time.Now()
		next := p.plan(ctx, began)
		rested := time.Now().Add(max(shortestRest, restFactor*time.Since(began)))
		if p.carryOut(ctx, next) {
			p.wait(ctx, next.wakeAt, rested)
		}
	}
}

func (p *planner) plan(ctx context.Context, now time.Time) (next plan) {
	defer func() {
		if cause := recover(); cause != nil {
			p.loop.Logger().ErrorContext(ctx, "a plan failed and will be made again", "error", cause, "stack", string(debug.Stack()))
			next = plan{wakeAt: now.Add(retryAfterPanic)}
		}
	}()
	var groups []*group.Group
	for _, entry := range p.loop.View().InCluster(p.config.GetName()) {
		if entry.Broken == nil && !entry.Group.Deleted {
			groups = append(groups, entry.Group)
		}
	}
	s := newSurvey(groups, p.caches, p.config.GetSystemNamespaces(), now)
	return s.plan(p.usage.update(s))
}

// carryOut returns once each proposal is recorded or void. It reports whether there was none, and so nothing has changed.
func (p *planner) carryOut(ctx context.Context, next plan) (unchanged bool) {
	for id, proposed := range next.proposals {
		p.proposals.Store(id, proposed)
		p.loop.Wake(id)
	}
	defer p.proposals.Clear()
	for id, proposed := range next.proposals {
		g := p.awaitOutcome(ctx, id, proposed)
		if proposed.changedTarget(g) {
			p.usage.named(proposed.change.GetNodes(), time.Now())
		} else {
			next.dropNotesOfGrowth(g.Name)
		}
	}
	p.announcer.update(next.notes)
	return len(next.proposals) == 0
}

func (p *planner) awaitOutcome(ctx context.Context, id string, proposed *proposal) *group.Group {
	for {
		entry := p.loop.View().Get(id)
		if entry.Broken != nil || len(proposed.remaining(entry.Group)) == 0 {
			return entry.Group
		}
		select {
		case <-p.committed:
		case <-ctx.Done():
			return entry.Group
		}
	}
}

func (p *planner) wait(ctx context.Context, deadline, rested time.Time) {
	for stirred := p.stirred; ; stirred = nil {
		select {
		case <-stirred:
			deadline = group.Earlier(deadline, rested)
			continue
		case <-p.urgent:
		case <-alarm(deadline):
		case <-ctx.Done():
		}
		return
	}
}
