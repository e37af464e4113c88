// Package logtest is the contract suite of the log. Run is for every log, and RunOnNATS adds what only one in NATS promises.
package logtest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	timeout = time.Minute
	tick    = 10 * time.Millisecond
	cluster = "dev"
)

// Run checks the contract of view.Log. Each case calls empty for a new log, and then what that returns for each process
// that opens it. The cases run one after the other.
func Run(t *testing.T, empty func(*testing.T) (open func() view.Log)) {
	for _, c := range []struct {
		name string
		test func(t *testing.T, open func() view.Log)
	}{
		{"one of racing writers wins", oneOfRacingWritersWins},
		{"a repeated commit is a conflict and is stored once", aRepeatedCommitIsStoredOnce},
		{"groups share one order and do not conflict", groupsShareOneOrder},
		{"a subscription starts after its sequence and follows", aSubscriptionStartsAfterItsSequence},
		{"a refused message ends the subscription", aRefusedMessageEndsTheSubscription},
		{"closing a subscriber ends its subscription", closingEndsTheSubscription},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, empty(t)) })
	}
}

func oneOfRacingWritersWins(t *testing.T, open func() view.Log) {
	writers := []view.Log{open(), open(), open(), open()}
	var last uint64
	for wins := 0; wins < 25; {
		var racing sync.WaitGroup
		winners := make(chan string, len(writers))
		for i, writer := range writers {
			racing.Go(func() {
				id := fmt.Sprint(wins, "/", i)
				if _, err := writer.Append(t.Context(), commit("web", id), last); err == nil {
					winners <- id
				} else {
					assert.ErrorIs(t, err, eventlog.ErrConflict)
				}
			})
		}
		racing.Wait()
		require.False(t, t.Failed())
		// A replicated stream may refuse all while the round before is in flight.
		if len(winners) == 0 {
			continue
		}
		require.Len(t, winners, 1)
		stored, sequence, err := writers[0].Next(t.Context(), cluster, "web", last)
		require.NoError(t, err)
		require.Equal(t, <-winners, stored.GetId())
		require.Equal(t, last+1, sequence)
		last, wins = sequence, wins+1
	}
}

func aRepeatedCommitIsStoredOnce(t *testing.T, open func() view.Log) {
	log := open()
	_, err := log.Append(t.Context(), commit("web", "same"), 0)
	require.NoError(t, err)
	_, err = log.Append(t.Context(), commit("web", "same"), 0)
	require.ErrorIs(t, err, eventlog.ErrConflict)
	head, err := log.Head(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1, head.Last)
}

func groupsShareOneOrder(t *testing.T, open func() view.Log) {
	log := open()
	groups, last := []string{"web", "gpu", "gpu", "web", "db", "web"}, map[string]uint64{}
	for i, group := range groups {
		sequence, err := log.Append(t.Context(), commit(group, fmt.Sprint(i)), last[group])
		require.NoError(t, err)
		last[group] = sequence
	}
	messages := subscribe(t, log.Subscriber(0))
	for i, group := range groups {
		expect(t, messages, uint64(i+1), group)
	}

	var after uint64
	for _, want := range []uint64{1, 4, 6} {
		found, sequence, err := log.Next(t.Context(), cluster, "web", after)
		require.NoError(t, err)
		require.Equal(t, want, sequence)
		require.True(t, proto.Equal(commit("web", fmt.Sprint(want-1)), found))
		after = sequence
	}
	_, _, err := log.Next(t.Context(), cluster, "web", after)
	require.Error(t, err)
}

func aSubscriptionStartsAfterItsSequence(t *testing.T, open func() view.Log) {
	writer := open()
	add(t, writer, "web", "gpu")
	messages := subscribe(t, open().Subscriber(1))
	expect(t, messages, 2, "gpu")
	add(t, writer, "db")
	expect(t, messages, 3, "db")
}

func aRefusedMessageEndsTheSubscription(t *testing.T, open func() view.Log) {
	log := open()
	add(t, log, "web", "gpu")
	messages := subscribe(t, log.Subscriber(0))
	receive(t, messages).Nack()
	require.Nil(t, receive(t, messages))
}

func closingEndsTheSubscription(t *testing.T, open func() view.Log) {
	log := open()
	add(t, log, "web")
	subscriber := log.Subscriber(0)
	messages := subscribe(t, subscriber)
	expect(t, messages, 1, "web")
	require.NoError(t, subscriber.Close())
	require.Nil(t, receive(t, messages))
}

func commit(group, id string) *v1.Commit {
	return &v1.Commit{Format: 1, Cluster: cluster, GroupId: group, Id: id}
}

// add writes the first commit of each group, once, whatever the servers are going through.
func add(t *testing.T, log view.Log, groups ...string) {
	t.Helper()
	for _, group := range groups {
		require.Eventually(t, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = log.Append(ctx, commit(group, group), 0)
			_, _, err := log.Next(ctx, cluster, group, 0)
			return err == nil
		}, timeout, tick)
	}
}

func subscribe(t *testing.T, subscriber message.Subscriber) <-chan *message.Message {
	t.Helper()
	messages, err := subscriber.Subscribe(t.Context(), eventlog.Topic)
	require.NoError(t, err)
	return messages
}

// receive returns nil once the subscription has ended.
func receive(t *testing.T, messages <-chan *message.Message) *message.Message {
	t.Helper()
	select {
	case msg := <-messages:
		return msg
	case <-time.After(timeout):
		require.FailNow(t, "the subscription neither delivered nor ended")
		return nil
	}
}

func expect(t *testing.T, messages <-chan *message.Message, sequence uint64, group string) {
	t.Helper()
	msg := receive(t, messages)
	require.NotNil(t, msg, "the subscription ended")
	require.Equal(t, eventlog.Position{Cluster: cluster, GroupID: group, Sequence: sequence, Format: 1}, eventlog.PositionOf(msg))
	delivered := &v1.Commit{}
	require.NoError(t, proto.Unmarshal(msg.Payload, delivered))
	require.Equal(t, group, delivered.GetGroupId())
	msg.Ack()
}
