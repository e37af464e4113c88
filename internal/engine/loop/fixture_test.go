package loop_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const patience = time.Minute

var (
	key       = loop.Key{Action: "create", Subject: "a"}
	requested = &v1.NodeRequested{Revision: 1}
)

// fixture is a real log that holds the group web, and a view of it through which the test plays the user.
type fixture struct {
	*testing.T

	log  *eventlog.Log
	user *view.View
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	log, err := eventlog.Open(t.Context(), natstest.Start(t, 1).Connect(), eventlog.Options{Installation: "test"})
	require.NoError(t, err)
	f := &fixture{T: t, log: log}
	f.user = f.follow(view.New(log))
	f.create("dev", "web")
	return f
}

func (f *fixture) follow(v *view.View) *view.View {
	var following sync.WaitGroup
	following.Go(func() { _ = v.Follow(f.Context()) })
	f.Cleanup(following.Wait)
	return v
}

func (f *fixture) create(cluster, id string) {
	entry := &view.Entry{Cluster: cluster, ID: id}
	require.NoError(f, f.user.Write(f.Context(), entry, entry.NextCommit("create-"+id, time.Now(), []*v1.Event{grouptest.Created(grouptest.Spec(1, nil))})))
}

// touch adds a commit to web that changes nothing of interest.
func (f *fixture) touch() error {
	if err := f.user.Sync(f.Context()); err != nil {
		return err
	}
	entry := f.user.Get("web")
	return f.user.Write(f.Context(), entry, entry.NextCommit("touch", time.Now(), []*v1.Event{group.NewEvent("", &v1.ThresholdsChanged{})}))
}

// running is a loop on a view of its own.
type running struct {
	*loop.Loop

	cancel func()
	wait   func() error
}

func (f *fixture) start(v *view.View, service loop.Service, started func()) *running {
	ctx, cancel := context.WithCancel(f.Context())
	var run errgroup.Group
	run.Go(func() error { return loop.Run(ctx, v, "dev", service, started) })
	f.Cleanup(func() { _ = run.Wait() })
	return &running{cancel: cancel, wait: run.Wait}
}

// run returns once the loop has started. It allows a group three effects at once.
func (f *fixture) run(decide loop.Decide) *running {
	started := make(chan *loop.Loop, 1)
	r := f.start(f.follow(view.New(f.log)), loop.Service{Name: "tester", Concurrency: 3, Start: func(_ context.Context, l *loop.Loop) (loop.Decide, error) {
		started <- l
		return decide, nil
	}}, func() {})
	r.Loop = receive(f, started)
	return r
}

func (f *fixture) eventually(condition func() bool) {
	f.Helper()
	require.Eventually(f, condition, patience, time.Millisecond)
}

// decideAgain has web decided on so many more times, as counted by the test's decision.
func (f *fixture) decideAgain(r *running, decisions *atomic.Int32, times int32) {
	goal := decisions.Load() + times
	f.eventually(func() bool {
		r.Wake("web")
		return decisions.Load() >= goal
	})
}

func (f *fixture) awaitNode(name string) {
	f.Helper()
	f.eventually(func() bool { return f.user.Get("web").Group.Node(name) != nil })
}

func receive[T any](f *fixture, from <-chan T) T {
	f.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(f, "nothing arrived")
		panic("unreachable")
	}
}
