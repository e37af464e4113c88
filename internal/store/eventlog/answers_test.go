package eventlog_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func open(t *testing.T, js jetstream.JetStream) *eventlog.Log {
	log, err := eventlog.Open(t.Context(), js, eventlog.Options{Installation: "test", Replicas: 1})
	require.NoError(t, err)
	return log
}

// inFlight refuses some appends as a replicated stream now and then does, just after it has acknowledged the last.
type inFlight struct {
	jetstream.JetStream

	refusals int
}

func (f *inFlight) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if f.refusals--; f.refusals >= 0 {
		return nil, &jetstream.APIError{Code: 400, ErrorCode: 10164}
	}
	return f.JetStream.PublishMsg(ctx, msg, opts...)
}

func TestAWriteInFlightIsAConflictOnlyIfItLandsOrLasts(t *testing.T) {
	t.Parallel()
	js := &inFlight{JetStream: natstest.Start(t, 1).Connect(), refusals: 2}
	log, commit := open(t, js), &v1.Commit{Cluster: "dev", GroupId: "web"}
	last, err := log.Append(t.Context(), commit, 0)
	require.NoError(t, err)

	js.refusals = 2
	_, err = log.Append(t.Context(), commit, 0)
	require.ErrorIs(t, err, eventlog.ErrConflict)
	js.refusals = 1000
	_, err = log.Append(t.Context(), commit, last)
	require.ErrorIs(t, err, eventlog.ErrConflict)
}

// unansweredUpdates is NATS while it elects the server that changes streams.
type unansweredUpdates struct {
	jetstream.JetStream

	waiting atomic.Int32
}

func (u *unansweredUpdates) UpdateStream(ctx context.Context, _ jetstream.StreamConfig) (jetstream.Stream, error) {
	u.waiting.Add(1)
	defer u.waiting.Add(-1)
	<-ctx.Done()
	return nil, ctx.Err()
}

// A guard takes the head for fresh when it gets it.
func TestTheHeadDoesNotWaitForALimitToBeLifted(t *testing.T) {
	t.Parallel()
	js := &unansweredUpdates{JetStream: natstest.Start(t, 1).Connect()}
	log := open(t, js)
	stream, err := js.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	config := stream.CachedInfo().Config
	config.MaxMsgs, config.Metadata["drover.trimming_since"] = 100, time.Now().Add(-time.Hour).Format(time.RFC3339Nano)
	_, err = js.JetStream.UpdateStream(t.Context(), config)
	require.NoError(t, err)

	lifts := func() int32 {
		_, err := log.Head(t.Context())
		assert.NoError(t, err)
		return js.waiting.Load()
	}
	require.Eventually(t, func() bool { return lifts() > 0 }, 20*time.Second, 10*time.Millisecond)
	for range 10 {
		assert.LessOrEqual(t, lifts(), int32(1))
	}
}
