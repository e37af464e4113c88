// Package loop is the one loop that all services share. A service supplies only its decision and its effects.
package loop

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// workers is how many groups of a cluster a service decides and commits for at once.
	workers            = 8
	defaultConcurrency = 64

	// After a turn, a group rests for restFactor times what the turn took. So the first change is acted on at once, and
	// a stream of them in batches. A rest under shortestRest is not worth its timer.
	restFactor   = 4
	shortestRest = time.Millisecond
	longestRest  = 50 * time.Millisecond
)

// Service is one job in one cluster.
type Service struct {
	Name string
	// Concurrency is the most effects that one group has in flight. Default: 64.
	Concurrency int
	// Start opens the service's inputs, which live as long as ctx, and returns its decision once they have synced.
	Start func(ctx context.Context, l *Loop) (Decide, error)
	// Meter may be nil.
	Meter Meter
}

// Decide looks at one group and says what should be recorded, done, and looked at again when. It does no I/O and reads
// no clock. It is called again after any change, and must come to the same end from wherever the group is.
type Decide func(*Step)

// Loop runs one service for one cluster.
type Loop struct {
	service Service
	view    *view.View
	cluster string
	logger  *slog.Logger
	queue   workqueue.TypedRateLimitingInterface[string]

	mu    sync.Mutex
	desks map[string]*desk
	tasks sync.WaitGroup
}

// desk is what a loop keeps of one group between decisions.
type desk struct {
	effects effects
	agenda  agenda
}

// Run catches up with the log, starts the service, calls started, and decides until ctx ends or the view halts.
// It returns the reason, once every effect has returned.
func Run(ctx context.Context, v *view.View, cluster string, service Service, started func()) error {
	if service.Concurrency <= 0 {
		service.Concurrency = defaultConcurrency
	}
	if service.Meter == nil {
		service.Meter = noMeter{}
	}
	l := &Loop{
		service: service, view: v, cluster: cluster,
		logger: slog.With("service", service.Name, "cluster", cluster),
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](5*time.Millisecond, 5*time.Second)),
		desks:  map[string]*desk{},
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer l.tasks.Wait()
	defer l.queue.ShutDown()
	defer cancel(nil)
	l.Go(func() {
		select {
		case <-v.Halted():
			// What the view shows is out of date from here on, so no effect may go on from it.
			cancel(v.Err())
		case <-ctx.Done():
		}
	})

	if _, err := retry.Until(ctx, "the log", func() (any, error) { return nil, v.Sync(ctx) }); err != nil {
		return err
	}
	decide, err := service.Start(ctx, l)
	if err != nil {
		return cmp.Or(v.Err(), err)
	}
	defer v.Listen(func(entry *view.Entry) {
		if entry.Cluster == cluster {
			l.queue.Add(entry.ID)
		}
	})()
	l.WakeAll()
	for range workers {
		l.Go(func() { l.work(ctx, decide) })
	}
	started()
	<-ctx.Done()
	return cmp.Or(v.Err(), ctx.Err())
}

// Go runs a task that ends with the context given to Start. Run waits for it.
func (l *Loop) Go(task func()) { l.tasks.Go(task) }

// Logger returns a logger that names the service and the cluster.
func (l *Loop) Logger() *slog.Logger { return l.logger }

// View returns the log as this process sees it, for an effect that has to check it once more before it acts.
func (l *Loop) View() *view.View { return l.view }

// Wake has a group decided again, because an input has changed.
func (l *Loop) Wake(groupID string) { l.queue.Add(groupID) }

// WakeAll wakes every group of the cluster, for all its nodes.
func (l *Loop) WakeAll() {
	for _, entry := range l.view.InCluster(l.cluster) {
		l.deskOf(entry.ID).agenda.stirAll()
		l.queue.Add(entry.ID)
	}
}

// Owner returns the entry of the group that a node of this name would belong to, or nil.
func (l *Loop) Owner(nodeName string) *view.Entry {
	return l.view.WithNode(l.cluster, nodeName)
}

// WakeOwner wakes the group that a node of this name would belong to, if there is one, for that node.
func (l *Loop) WakeOwner(nodeName string) {
	if entry := l.Owner(nodeName); entry != nil {
		l.deskOf(entry.ID).agenda.stir(nodeName)
		l.queue.Add(entry.ID)
	}
}

func (l *Loop) work(ctx context.Context, decide Decide) {
	for {
		id, shutDown := l.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		began := time.Now()
		err := l.turn(ctx, id, decide)
		l.service.Meter.Decided(err)
		switch {
		case err == nil:
			l.queue.Forget(id)
		case ctx.Err() != nil:
		default:
			// The commit that won a conflict wakes the group sooner. This covers a conflict that nobody won.
			l.queue.AddRateLimited(id)
			if !errors.Is(err, eventlog.ErrConflict) {
				l.logger.ErrorContext(ctx, "a decision failed and will be made again", "group", id, "error", err)
			}
		}
		if rest := min(restFactor*time.Since(began), longestRest); rest < shortestRest || err != nil {
			l.queue.Done(id)
		} else {
			time.AfterFunc(rest, func() { l.queue.Done(id) })
		}
	}
}

// turn decides once for a group, commits, and only then starts the effects: they follow intent.
func (l *Loop) turn(ctx context.Context, id string, decide Decide) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	// Results come first, so that a decision never sees an outcome with a state from before it.
	d := l.deskOf(id)
	d.effects.collect()
	step := &Step{effects: &d.effects, slots: l.service.Concurrency}
	d.agenda.open(step)
	entry := l.view.Get(id)
	if entry == nil || entry.Broken != nil || entry.Cluster != l.cluster {
		return nil
	}
	step.Group, step.Now = entry.Group, time.Now().UTC()
	d.effects.turn++
	decide(step)
	d.agenda.close(step)
	if len(step.events) > 0 {
		// After part of a decision, its effects have to wait. The commit wakes the group for the rest.
		if whole, err := l.commit(ctx, entry, step); !whole {
			return err
		}
		// The commit may have begun a trace.
		entry = l.view.Get(id)
	}
	if len(step.toStart) > 0 {
		ctx = entry.ForEffects(ctx)
	}
	l.start(ctx, id, step, d.agenda.started)
	if step.review != nil && step.review.partial && d.effects.running < l.service.Concurrency {
		l.queue.Add(id)
	}
	if !step.wakeAt.IsZero() {
		l.queue.AddAfter(id, time.Until(step.wakeAt))
	}
	return nil
}

// commit reports whether all of the step's events are in the log.
func (l *Loop) commit(ctx context.Context, entry *view.Entry, step *Step) (bool, error) {
	commit := entry.NextCommit(strings.ToLower(rand.Text()), step.Now, step.events)
	commit.Author = &v1.Commit_Service{Service: l.service.Name}
	commit.Cause = entry.Group.LastCommitID
	if op := entry.Group.OpenOperation(); op != nil {
		commit.Cause = op.GetId()
	}
	if err := l.view.Write(entry.ForCommit(ctx, commit), entry, commit); err != nil {
		return false, err
	}
	l.service.Meter.Committed(entry.Group, commit)
	l.logger.DebugContext(ctx, "committed", "group", entry.Group.Name, "version", commit.GetVersion(), "events", len(commit.GetEvents()), "cause", commit.GetCause())
	return len(commit.GetEvents()) == len(step.events), nil
}

func (l *Loop) deskOf(id string) *desk {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.desks[id] == nil {
		l.desks[id] = &desk{effects: effects{byKey: map[Key]*effect{}}}
	}
	return l.desks[id]
}
