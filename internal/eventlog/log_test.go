package eventlog_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/eventlog"
	"github.com/drover-project/drover/internal/natsembed/natstest"
	"github.com/drover-project/drover/internal/retry"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const patience = time.Minute

type fixture struct {
	*testing.T

	servers  *natstest.Servers
	replicas int
	js       jetstream.JetStream
	log      *eventlog.Log
}

func newFixture(t *testing.T, replicas int) *fixture {
	f := &fixture{T: t, servers: natstest.Start(t, replicas), replicas: replicas}
	f.js = f.servers.Connect()
	f.log = f.open()
	return f
}

// onOneAndThree runs a test on both, because a replicated stream answers differently.
func onOneAndThree(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) { test(newFixture(t, replicas)) })
	}
}

// open waits for the log as a process does, on a connection of its own.
func (f *fixture) open() *eventlog.Log {
	js := f.servers.Connect()
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	defer cancel()
	log, err := retry.Until(ctx, "the log", func() (*eventlog.Log, error) {
		return eventlog.Open(ctx, js, eventlog.Options{Installation: "test", Replicas: f.replicas})
	})
	assert.NoError(f, err)
	return log
}

func commit(group, id string) *v1.Commit {
	return &v1.Commit{Format: 1, Cluster: "dev", GroupId: group, Id: id}
}

// add writes the first commit of a group, once, whatever the servers are going through.
func (f *fixture) add(log *eventlog.Log, group string) {
	require.Eventually(f, func() bool {
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		_, _ = log.Append(ctx, commit(group, group), 0)
		_, _, err := log.Next(ctx, "dev", group, 0)
		return err == nil
	}, patience, 10*time.Millisecond)
}

func (f *fixture) subscribe() <-chan *message.Message {
	messages, err := f.log.Subscriber(0).Subscribe(f.Context(), eventlog.Topic)
	require.NoError(f, err)
	return messages
}

// receive returns nil once the subscription has ended.
func (f *fixture) receive(messages <-chan *message.Message) *message.Message {
	select {
	case msg := <-messages:
		return msg
	case <-time.After(patience):
		require.FailNow(f, "the subscription neither delivered nor ended")
		return nil
	}
}

func (f *fixture) expect(messages <-chan *message.Message, sequence uint64, group string) {
	f.Helper()
	msg := f.receive(messages)
	require.NotNil(f, msg, "the subscription ended")
	require.Equal(f, eventlog.Position{Cluster: "dev", GroupID: group, Sequence: sequence, Format: 1}, eventlog.PositionOf(msg))
	msg.Ack()
}

func TestOneOfRacingWritersWins(t *testing.T) {
	onOneAndThree(t, func(f *fixture) {
		writers := []*eventlog.Log{f.log, f.open(), f.open(), f.open()}
		var last uint64
		for wins := 0; wins < 25; {
			var racing sync.WaitGroup
			winners := make(chan string, len(writers))
			for i, writer := range writers {
				racing.Go(func() {
					id := fmt.Sprint(wins, "/", i)
					if _, err := writer.Append(f.Context(), commit("web", id), last); err == nil {
						winners <- id
					} else {
						assert.ErrorIs(f, err, eventlog.ErrConflict)
					}
				})
			}
			racing.Wait()
			require.False(f, f.Failed())
			// A replicated stream may refuse all while the round before is in flight.
			if len(winners) == 0 {
				continue
			}
			require.Len(f, winners, 1)
			stored, sequence, err := f.log.Next(f.Context(), "dev", "web", last)
			require.NoError(f, err)
			require.Equal(f, <-winners, stored.GetId())
			require.Equal(f, last+1, sequence)
			last, wins = sequence, wins+1
		}
	})
}

func TestARepeatedCommitIsAConflictAndIsStoredOnce(t *testing.T) {
	onOneAndThree(t, func(f *fixture) {
		_, err := f.log.Append(f.Context(), commit("web", "same"), 0)
		require.NoError(f, err)
		_, err = f.log.Append(f.Context(), commit("web", "same"), 0)
		require.ErrorIs(f, err, eventlog.ErrConflict)
		head, err := f.log.Head(f.Context())
		require.NoError(f, err)
		require.EqualValues(f, 1, head)
	})
}

func TestRacingProcessesOpenOneLogAndFollowIt(t *testing.T) {
	onOneAndThree(t, func(f *fixture) {
		require.NoError(f, f.js.DeleteStream(f.Context(), eventlog.Stream))
		logs := make([]*eventlog.Log, 4)
		var racing sync.WaitGroup
		for i := range logs {
			racing.Go(func() { logs[i] = f.open() })
		}
		racing.Wait()
		require.False(f, f.Failed())
		f.add(logs[0], "web")
		for _, f.log = range logs {
			require.Equal(f, logs[0].ID(), f.log.ID())
			f.expect(f.subscribe(), 1, "web")
		}
	})
}

func TestAnotherInstallationsLogIsRefusedForGood(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := retry.Until(ctx, "the log", func() (*eventlog.Log, error) {
		return eventlog.Open(ctx, f.js, eventlog.Options{Installation: "other"})
	})
	require.ErrorContains(t, err, `belongs to installation "test", and the configuration says "other"`)
}

func TestGroupsShareOneOrderAndDoNotConflict(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	groups, last := []string{"web", "gpu", "gpu", "web", "db", "web"}, map[string]uint64{}
	for i, group := range groups {
		var err error
		last[group], err = f.log.Append(t.Context(), commit(group, fmt.Sprint(i)), last[group])
		require.NoError(t, err)
	}
	messages := f.subscribe()
	for i, group := range groups {
		f.expect(messages, uint64(i+1), group)
	}

	var after uint64
	for _, want := range []uint64{1, 4, 6} {
		found, sequence, err := f.log.Next(t.Context(), "dev", "web", after)
		require.NoError(t, err)
		require.Equal(t, want, sequence)
		require.True(t, proto.Equal(commit("web", fmt.Sprint(want-1)), found))
		after = sequence
	}
	_, _, err := f.log.Next(t.Context(), "dev", "web", after)
	require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
}

func TestTheLogCannotBePurged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.add(f.log, "web")
	stream, err := f.js.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	require.Error(t, stream.Purge(t.Context()))
	require.Error(t, stream.DeleteMsg(t.Context(), 1))
}
