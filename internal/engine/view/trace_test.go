package view_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func recording(ctx context.Context) (context.Context, *tracetest.SpanRecorder) {
	recorder := tracetest.NewSpanRecorder()
	return spans.With(ctx, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test")), recorder
}

func about(node string, payloads ...proto.Message) (events []*v1.Event) {
	for _, payload := range payloads {
		events = append(events, group.NewEvent(node, payload))
	}
	return events
}

func TestATraceLastsAsLongAsItsWork(t *testing.T) {
	f := newFixture(t, 1)
	v, now := f.view(), time.Now()
	ctx, recorder := recording(f.ctx)
	const user, service = true, false
	born := []proto.Message{&v1.NodeRequested{Revision: 1}, &v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeReady{}}
	update := &v1.NodeGroupUpdated{Spec: grouptest.Spec(2, nil), Revision: grouptest.Revision(2)}
	traces := map[string]trace.TraceID{}
	for i, c := range []struct {
		after  time.Duration
		byUser bool
		events []*v1.Event
		// trace is the one that the commit is in, and effects whether they then have one.
		trace   string
		effects bool
	}{
		{0, user, []*v1.Event{created}, "create", true},
		{0, service, about("a", born...), "create", true},
		{3 * time.Hour, service, about("a", &v1.NodeAvailable{}), "create", true},
		{0, service, about("", &v1.NodeGroupConverged{}), "create", false},

		{0, service, about("a", &v1.RepairDue{}), "repair", true},
		{0, service, about("b", append(born, &v1.NodeAvailable{})...), "repair", true},
		{0, user, about("", update), "update", true},
		{0, user, []*v1.Event{paused}, "pause", true},
		{0, service, about("a", &v1.MachineLost{}), "update", true},
		{0, service, about("a", &v1.NodeRetired{Reason: v1.NodeRetired_REPAIR}, &v1.NodeDrained{}, &v1.MachineDeleted{}, &v1.NodeDeleted{}), "update", false},
		{0, service, about("b", &v1.NodeOutdated{}), "update", false},

		{0, service, about("b", &v1.RepairDue{}), "repair in a pause", true},
		{2 * time.Hour, service, about("b", &v1.MachineLost{}), "loss while stuck", true},
	} {
		now = now.Add(c.after)
		entry, parent := base(v, "web"), ctx
		commit := entry.NextCommit(string(rune('a'+i)), now, c.events)
		if commit.Author = (&v1.Commit_User{User: "test"}); !c.byUser {
			commit.Author, parent = &v1.Commit_Service{Service: "tester"}, entry.ForCommit(ctx, commit)
		}
		require.NoError(t, v.Write(parent, entry, commit), i)

		id := recorder.Ended()[i].SpanContext().TraceID()
		if _, known := traces[c.trace]; !known {
			assert.False(t, recorder.Ended()[i].Parent().IsValid(), "commit %d begins %s", i, c.trace)
			traces[c.trace] = id
		}
		assert.Equal(t, traces[c.trace], id, "commit %d is in %s", i, c.trace)
		assert.Equal(t, c.effects, trace.SpanContextFromContext(v.Get("web").ForEffects(ctx)).IsValid(), "effects after commit %d", i)
	}
}

func TestAProcessWithoutATracerPassesATraceOn(t *testing.T) {
	f := newFixture(t, 1)
	v := f.view()
	ctx, recorder := recording(f.ctx)
	entry := base(v, "web")
	require.NoError(t, v.Write(ctx, entry, next(entry, created)))

	entry = v.Get("web")
	commit := next(entry, about("a", &v1.NodeRequested{Revision: 1})...)
	commit.Author = &v1.Commit_Service{Service: "scheduler"}
	require.NoError(t, v.Write(entry.ForCommit(f.ctx, commit), entry, commit))

	assert.Equal(t, recorder.Ended()[0].SpanContext().SpanID(), v.Get("web").Trace.SpanID())
}

func TestALostRaceAndAFoldOfHistoryHaveNoSpan(t *testing.T) {
	f := newFixture(t, 1)
	writer := f.view()
	writing, written := recording(f.ctx)
	write := func(id string) {
		entry := &view.Entry{Cluster: "dev", ID: id}
		require.NoError(t, writer.Write(writing, entry, next(entry, created)))
	}
	write("old")
	following, folded := recording(f.ctx)
	late := view.New(f.open())
	stale := base(late, "old")
	var follower errgroup.Group
	t.Cleanup(func() { _ = follower.Wait() })
	follower.Go(func() error { return late.Follow(following) })
	require.NoError(t, late.Sync(f.ctx))

	require.ErrorIs(t, view.New(losing{}).Write(writing, stale, next(stale, created)), eventlog.ErrConflict)
	write("new")

	require.Eventually(t, func() bool { return len(folded.Ended()) > 0 }, patience, time.Millisecond)
	require.Len(t, written.Ended(), 2)
	assert.Equal(t, written.Ended()[1].SpanContext().SpanID(), folded.Ended()[0].Parent().SpanID())
}

// losing is a log on which every append loses, and that has nothing to catch up with.
type losing struct{ view.Log }

func (losing) Append(context.Context, *v1.Commit, uint64) (uint64, error) {
	return 0, eventlog.ErrConflict
}

func (losing) Head(context.Context) (eventlog.Head, error) { return eventlog.Head{}, nil }
