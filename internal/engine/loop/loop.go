// Package loop is the reconcile loop that all services share. A service supplies only its decision and its effects.
package loop

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/platform/retry"
)

const (
	// concurrentTurns is how many groups of a cluster a service decides and commits for at once.
	concurrentTurns    = 8
	defaultConcurrency = 64
)

// Service is one service in one cluster.
type Service struct {
	Name string
	// ClusterUID is that of the Kubernetes cluster that it works with, if any. It leaves the groups of another alone.
	ClusterUID string
	// Concurrency is the most effects that one group has in flight. Default: 64.
	Concurrency int
	// Start opens the service's inputs, which live as long as ctx, and returns its decision once they have synced.
	Start func(ctx context.Context, l *Loop) (Decide, error)
	// Meter may be nil.
	Meter   Meter
	Runtime Runtime
}

// Decide looks at one group and says what to record, what to do, and when to look again. It does no I/O and reads no
// clock. It is called again after any change, and must reach the same end from whatever state the group is in.
type Decide func(*Step)

// Loop runs one service for one cluster.
type Loop struct {
	ctx     context.Context
	service Service
	view    *view.View
	cluster string
	logger  *slog.Logger
	// starting ends when Start has returned decide. No job runs before.
	starting  context.Context
	decide    Decide
	turnSlots chan struct{}

	workersMu sync.Mutex
	// workers has a deleted group only while something is left to do for it.
	workers map[string]*groupWorker

	mu      sync.Mutex
	stopped bool
	steps   sync.WaitGroup
}

// Run catches up with the log, starts the service, calls started, and decides until ctx ends or the view halts.
// It returns the reason, once every step has returned.
func Run(ctx context.Context, v *view.View, cluster string, service Service, started func()) error {
	service.Concurrency = cmp.Or(service.Concurrency, defaultConcurrency)
	service.Meter = cmp.Or[Meter](service.Meter, noMeter{})
	service.Runtime = service.Runtime.withDefaults()
	ctx, cancel := context.WithCancelCause(ctx)
	starting, endStart := context.WithCancel(ctx)
	l := &Loop{
		ctx: ctx, starting: starting, service: service, view: v, cluster: cluster, logger: slog.With("service", service.Name, "cluster", cluster),
		turnSlots: make(chan struct{}, concurrentTurns), workers: map[string]*groupWorker{},
	}
	defer endStart()
	defer l.stop()
	defer cancel(nil)
	go func() {
		select {
		case <-v.Halted():
			// The view is out of date from here on, so no effect may continue.
			cancel(v.Err())
		case <-ctx.Done():
		}
	}()

	if _, err := retry.Until(ctx, "the log", func() (any, error) { return nil, v.Sync(ctx) }); err != nil {
		return err
	}
	var err error
	if l.decide, err = service.Start(ctx, l); err != nil {
		return cmp.Or(v.Err(), err)
	}
	l.OnCommit(func(entry *view.Entry) { l.Wake(entry.ID) })
	l.WakeAll()
	endStart()
	started()
	<-ctx.Done()
	return cmp.Or(v.Err(), ctx.Err())
}

func (l *Loop) stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.steps.Wait()
}

// Go starts a step that ends no later than the context that Start was given. Run waits for it.
func (l *Loop) Go(name string, step func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	l.steps.Add(1)
	l.service.Runtime.Execute(name, func() {
		defer l.steps.Done()
		step()
	})
}

// Now is the log's clock, for effects and jobs. A decision has Step.Now.
func (l *Loop) Now() time.Time { return l.view.Now() }

// NewID returns the id for a commit.
func (l *Loop) NewID() string { return l.service.Runtime.NewID() }

// Logger returns a logger that names the service and the cluster.
func (l *Loop) Logger() *slog.Logger { return l.logger }

// View returns the log as this process sees it.
func (l *Loop) View() *view.View { return l.view }

// Groups returns the entries of the cluster's groups. A deleted one is among them only while it has strays.
func (l *Loop) Groups() []*view.Entry { return l.view.InCluster(l.cluster) }

// OnCommit calls changed after each commit in the cluster, until the loop ends. It must not block or call the view.
func (l *Loop) OnCommit(changed func(*view.Entry)) {
	context.AfterFunc(l.ctx, l.view.Listen(func(entry *view.Entry) {
		if entry.Cluster == l.cluster {
			changed(entry)
		}
	}))
}

// Wake has a group decided again, because an input has changed. It works for a deleted group too.
func (l *Loop) Wake(groupID string) { l.wake(groupID, func(*dirtyNodes) {}) }

// WakeAll wakes every group of the cluster, and has each look at all its nodes. Of the deleted groups, it wakes those that
// have strays or unfinished work.
func (l *Loop) WakeAll() {
	l.workersMu.Lock()
	ids := sets.KeySet(l.workers)
	l.workersMu.Unlock()
	for _, entry := range l.Groups() {
		ids.Insert(entry.ID)
	}
	for _, id := range sets.List(ids) {
		l.wake(id, (*dirtyNodes).addAll)
	}
}

// Owner returns the entry of the group that a node of this name would belong to, or nil.
func (l *Loop) Owner(nodeName string) *view.Entry { return l.view.WithNode(l.cluster, nodeName) }

// WakeOwner wakes the group that a node of this name would belong to, if there is one, and has it look at that node.
func (l *Loop) WakeOwner(nodeName string) {
	if entry := l.Owner(nodeName); entry != nil {
		l.wake(entry.ID, func(d *dirtyNodes) { d.add(nodeName) })
	}
}

func (l *Loop) wake(groupID string, mark func(*dirtyNodes)) {
	l.workersMu.Lock()
	defer l.workersMu.Unlock()
	w := l.workers[groupID]
	if w == nil {
		w = &groupWorker{Loop: l, groupID: groupID, effects: effects{byKey: map[Key]*effect{}}}
		w.job, l.workers[groupID] = l.NewJob("turn of "+groupID, w.run), w
	}
	mark(&w.dirty)
	w.job.Wake()
}

// dropIfIdle frees the worker of a group that is deleted or unknown, unless it has work left.
func (l *Loop) dropIfIdle(w *groupWorker) {
	if w.effects.running > 0 || !l.view.IsDeleted(w.groupID) && l.view.Get(w.groupID) != nil {
		return
	}
	l.workersMu.Lock()
	defer l.workersMu.Unlock()
	if l.workers[w.groupID] == w && w.job.closeIfIdle() {
		delete(l.workers, w.groupID)
	}
}
