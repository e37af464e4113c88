package view_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const patience = time.Minute

var (
	created = grouptest.Created(grouptest.Spec(1, nil))
	paused  = group.NewEvent("", &v1.RolloutPaused{})
)

type fixture struct {
	*testing.T

	ctx      context.Context
	servers  *natstest.Servers
	replicas int
	js       jetstream.JetStream
}

func newFixture(t *testing.T, replicas int) *fixture {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, servers: natstest.Start(t, replicas), replicas: replicas}
	f.js = f.servers.Connect()
	return f
}

func (f *fixture) open() *eventlog.Log {
	log, err := eventlog.Open(f.ctx, f.servers.Connect(), eventlog.Options{Installation: "test", Replicas: f.replicas})
	require.NoError(f, err)
	return log
}

// follow returns a view that follows the log until the test ends, and a function that waits for Follow's result.
func (f *fixture) follow(log view.Log) (*view.View, func() error) {
	v := view.New(log)
	var following errgroup.Group
	following.Go(func() error { return v.Follow(f.ctx) })
	f.Cleanup(func() { _ = following.Wait() })
	return v, following.Wait
}

func (f *fixture) view() *view.View {
	v, _ := f.follow(f.open())
	return v
}

func base(v *view.View, id string) *view.Entry {
	if entry := v.Get(id); entry != nil {
		return entry
	}
	return &view.Entry{Cluster: "dev", ID: id}
}

func next(entry *view.Entry, events ...*v1.Event) *v1.Commit {
	commit := entry.NextCommit("commit", time.Now(), events)
	commit.Author = &v1.Commit_User{User: "test"}
	return commit
}

func (f *fixture) write(v *view.View, id string, events ...*v1.Event) error {
	entry := base(v, id)
	return v.Write(f.ctx, entry, next(entry, events...))
}

func TestANewViewCatchesUp(t *testing.T) {
	f := newFixture(t, 1)
	writer := f.view()
	require.NoError(t, writer.Sync(f.ctx), "an empty log has nothing to wait for")
	require.NoError(t, f.write(writer, "web", created))
	for range 600 {
		require.NoError(t, f.write(writer, "web", paused))
	}
	other := &view.Entry{Cluster: "prod", ID: "other"}
	require.NoError(t, writer.Write(f.ctx, other, next(other, created)))

	late := f.view()
	require.NoError(t, late.Sync(f.ctx))
	web := late.Get("web")
	require.EqualValues(t, 601, web.Group.Version)
	require.True(t, proto.Equal(writer.Get("web").Resource(), web.Resource()))
	require.Equal(t, []*view.Entry{web}, late.InCluster("dev"))
	require.Same(t, web, late.WithNodePrefix("dev", "web-abcde"))
	require.Same(t, late.Get("other"), late.WithNodePrefix("prod", "web-abcde"))
	require.Nil(t, late.WithNodePrefix("dev", "web"))
}

func TestSyncReadsAnotherViewsWrite(t *testing.T) {
	f := newFixture(t, 3)
	views := []*view.View{f.view(), f.view(), f.view()}
	require.NoError(t, f.write(views[2], "web", created))
	for i := range 60 {
		v := views[i%len(views)]
		require.NoError(t, v.Sync(f.ctx))
		require.EqualValues(t, i+1, v.Get("web").Group.Version)
		require.Eventually(t, func() bool { return f.write(v, "web", paused) == nil }, patience, time.Millisecond)
	}
}

func TestAfterAConflictTheViewShowsWhatWon(t *testing.T) {
	f := newFixture(t, 1)
	require.NoError(t, f.write(f.view(), "web", created))
	const writers, each = 4, 20
	var racing errgroup.Group
	for range writers {
		v := f.view()
		require.NoError(t, v.Sync(f.ctx))
		racing.Go(func() error {
			for written := 0; written < each; {
				entry := v.Get("web")
				switch err := v.Write(f.ctx, entry, next(entry, paused)); {
				case err != nil && !errors.Is(err, eventlog.ErrConflict):
					return err
				case v.Get("web").Sequence <= entry.Sequence:
					return fmt.Errorf("the view has not moved after: %w", err)
				case err == nil:
					written++
				}
			}
			return nil
		})
	}
	require.NoError(t, racing.Wait())
	v := f.view()
	require.NoError(t, v.Sync(f.ctx))
	require.EqualValues(t, 1+writers*each, v.Get("web").Group.Version)
}

func TestAWritersOwnMistakeIsNotWritten(t *testing.T) {
	f := newFixture(t, 1)
	require.ErrorIs(t, f.write(f.view(), "web", paused), view.ErrUnfoldable)
	head, err := f.open().Head(f.ctx)
	require.NoError(t, err)
	require.Zero(t, head.Last)
}

func TestAnUnfoldableCommitStopsItsGroupAloneAndIsNeverSkipped(t *testing.T) {
	encoded := func(change func(*v1.Commit)) func(*v1.Commit) []byte {
		return func(commit *v1.Commit) []byte {
			change(commit)
			data, _ := proto.Marshal(commit)
			return data
		}
	}
	for name, spoil := range map[string]func(*v1.Commit) []byte{
		"bytes that are no commit": func(*v1.Commit) []byte { return []byte("\xff\xff") },
		"a skipped version":        encoded(func(c *v1.Commit) { c.Version++ }),
		"an unknown event":         encoded(func(c *v1.Commit) { c.Events = append(c.Events, &v1.Event{}) }),
		"another group's commit":   encoded(func(c *v1.Commit) { c.GroupId = "gpu" }),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			log, v := f.open(), f.view()
			require.NoError(t, f.write(v, "web", created))
			good := v.Get("web")
			bad, err := f.js.Publish(f.ctx, "drover.log.dev.web", spoil(next(good, paused)))
			require.NoError(t, err)
			// This one would fold if the bad one were skipped.
			_, err = log.Append(f.ctx, next(good, paused), bad.Sequence)
			require.NoError(t, err)
			require.NoError(t, f.write(v, "gpu", created))

			for _, v := range []*view.View{v, f.view()} {
				require.NoError(t, v.Sync(f.ctx))
				require.ErrorContains(t, v.Get("web").Broken, "sequence 2 of the log")
				require.False(t, v.Get("web").Group.Paused)
				require.NoError(t, v.Get("gpu").Broken)
			}
			require.ErrorIs(t, f.write(v, "web", paused), v.Get("web").Broken, "a conflict would have the writer try for ever")
		})
	}
}

func TestANewerFormatHaltsTheView(t *testing.T) {
	f := newFixture(t, 1)
	log := f.open()
	v, followed := f.follow(log)
	require.NoError(t, f.write(v, "web", created))
	newer := next(base(v, "gpu"), created)
	newer.Format++
	sequence, err := log.Append(f.ctx, newer, 0)
	require.NoError(t, err)

	require.ErrorIs(t, followed(), view.ErrNewerFormat)
	require.ErrorIs(t, v.Sync(f.ctx), view.ErrNewerFormat)
	require.ErrorIs(t, f.write(v, "web", paused), view.ErrNewerFormat)
	head, err := log.Head(f.ctx)
	require.NoError(t, err)
	require.Equal(t, sequence, head.Last, "a halted view wrote")
	require.Nil(t, v.Get("gpu"))
}

func TestAReplacedLogHaltsAnIdleView(t *testing.T) {
	f := newFixture(t, 1)
	v, followed := f.follow(f.open())
	require.NoError(t, f.write(v, "web", created))
	require.NoError(t, f.js.DeleteStream(f.ctx, eventlog.Stream))
	f.open()
	require.ErrorIs(t, followed(), eventlog.ErrReplaced)
}

// oddLog lets a test falsify the sequences that a real log reports.
type oddLog struct {
	*eventlog.Log

	lagging atomic.Int32
	rewound bool
}

func (l *oddLog) Head(ctx context.Context) (eventlog.Head, error) {
	if l.lagging.Add(-1) >= 0 {
		return eventlog.Head{}, nil
	}
	return l.Log.Head(ctx)
}

func (l *oddLog) Append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error) {
	if l.rewound {
		return 1, nil
	}
	return l.Log.Append(ctx, commit, after)
}

func TestALeaderThatLagsBehindItsFollowerDoesNotHaltTheView(t *testing.T) {
	f := newFixture(t, 1)
	log := &oddLog{Log: f.open()}
	v, _ := f.follow(log)
	require.NoError(t, f.write(v, "web", created))
	log.lagging.Store(2)
	require.NoError(t, v.Sync(f.ctx))
	require.NoError(t, v.Err())
	require.Negative(t, log.lagging.Load(), "Sync believed a head that was behind the view")
}

func TestAWriteThatLandsBehindTheViewIsNoSuccess(t *testing.T) {
	f := newFixture(t, 1)
	log := &oddLog{Log: f.open()}
	v, _ := f.follow(log)
	require.NoError(t, f.write(v, "web", created))
	log.rewound = true
	require.ErrorIs(t, f.write(v, "gpu", created), eventlog.ErrReplaced)
	require.ErrorIs(t, v.Err(), eventlog.ErrReplaced)
}

func TestAViewWaitsForNATSAndStopsWithoutIt(t *testing.T) {
	f := newFixture(t, 1)
	log := f.open()
	f.servers.Stop(0)
	var stop context.CancelFunc
	f.ctx, stop = context.WithCancel(f.ctx)
	v, followed := f.follow(log)
	brief, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
	defer cancel()
	require.Error(t, v.Sync(brief))

	f.servers.Restart(0)
	require.Eventually(t, func() bool { return v.Sync(f.ctx) == nil }, patience, time.Millisecond)
	require.NoError(t, f.write(v, "web", created))
	f.servers.Stop(0)
	stop()
	require.NoError(t, followed())
}

func TestManyEventsAreSplitBelowThePayloadLimit(t *testing.T) {
	f := newFixture(t, 1)
	v := f.view()
	require.NoError(t, f.write(v, "web", created))
	var events []*v1.Event
	for i := range 3000 {
		events = append(events, group.NewEvent(fmt.Sprintf("%s%04d", strings.Repeat("n", 400), i), &v1.NodeRequested{Revision: 1}))
	}
	for done := 0; done < len(events); done = len(v.Get("web").Group.Nodes) {
		require.NoError(t, f.write(v, "web", events[done:]...))
	}
	require.EqualValues(t, 1+3, v.Get("web").Group.Version, "1.2 MiB take three commits")
}

func TestListenersHearEachChangeUntilTheyStop(t *testing.T) {
	f := newFixture(t, 1)
	v := f.view()
	var heard []uint64
	stop := v.Listen(func(entry *view.Entry) { heard = append(heard, entry.Group.Version) })
	require.NoError(t, f.write(v, "web", created))
	require.NoError(t, f.write(v, "web", paused))
	stop()
	require.NoError(t, f.write(v, "web", paused))
	require.Equal(t, []uint64{1, 2}, heard)
}
