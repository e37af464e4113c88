package eventlog_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/eventlog"
)

func TestFollowingGoesOnThroughARestart(t *testing.T) {
	onOneAndThree(t, func(f *fixture) {
		messages := f.subscribe()
		f.add(f.log, "before")
		f.expect(messages, 1, "before")
		f.servers.Restart(f.servers.LeaderOf(eventlog.Stream))
		f.add(f.log, "after")
		f.expect(messages, 2, "after")
	})
}

func TestALostConsumerSkipsAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.add(f.log, "1")
	f.add(f.log, "2")
	messages := f.subscribe()
	f.expect(messages, 1, "1")
	stream, err := f.js.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	require.NoError(t, stream.DeleteConsumer(t.Context(), <-stream.ConsumerNames(t.Context()).Name()))
	f.add(f.log, "3")
	f.expect(messages, 2, "2")
	f.expect(messages, 3, "3")
}

func TestASubscriptionWaitsForAServerThatIsAway(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.add(f.log, "web")
	f.servers.Stop(0)
	messages := f.subscribe()
	f.servers.Restart(0)
	f.expect(messages, 1, "web")
}

func TestASubscriptionEnds(t *testing.T) {
	t.Parallel()
	t.Run("when a message is refused", func(t *testing.T) {
		f := newFixture(t, 1)
		f.add(f.log, "web")
		f.add(f.log, "gpu")
		messages := f.subscribe()
		f.receive(messages).Nack()
		require.Nil(t, f.receive(messages))
	})
	t.Run("when it is closed while the server is away", func(t *testing.T) {
		f := newFixture(t, 1)
		subscriber := f.log.Subscriber(0)
		messages, err := subscriber.Subscribe(t.Context(), eventlog.Topic)
		require.NoError(t, err)
		f.servers.Stop(0)
		require.NoError(t, subscriber.Close())
		require.Nil(t, f.receive(messages))
	})
	t.Run("when its connection is closed", func(t *testing.T) {
		f := newFixture(t, 1)
		var err error
		f.log, err = eventlog.Open(t.Context(), f.js, eventlog.Options{Installation: "test"})
		require.NoError(t, err)
		messages := f.subscribe()
		f.js.Conn().Close()
		require.Nil(t, f.receive(messages))
	})
}

// requireReplaced has another process write the log past the follower's place, where a consumer would carry on as if
// nothing had happened.
func (f *fixture) requireReplaced(replace func()) {
	f.add(f.log, "old")
	messages := f.subscribe()
	held := f.receive(messages)
	replace()
	other := f.open()
	for i := range 3 {
		f.add(other, fmt.Sprint("new", i))
	}
	held.Ack()

	require.Nil(f, f.receive(messages), "a commit of the new log was delivered as if it followed the old")
	_, err := f.log.Head(f.Context())
	require.ErrorIs(f, err, eventlog.ErrReplaced)
	_, err = f.log.Append(f.Context(), commit("stale", "stale"), 0)
	require.ErrorIs(f, err, eventlog.ErrReplaced)
}

func TestALogThatWasMadeAgainIsNotFollowed(t *testing.T) {
	onOneAndThree(t, func(f *fixture) {
		f.requireReplaced(func() { require.NoError(f, f.js.DeleteStream(f.Context(), eventlog.Stream)) })
		require.NotEqual(f, f.log.ID(), f.open().ID())
	})
}

func TestALogThatWasRestoredFromABackupIsNotFollowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	backup := t.TempDir()
	f.servers.Stop(0)
	require.NoError(t, os.CopyFS(backup, os.DirFS(f.servers.Dir(0))))
	f.servers.Restart(0)
	f.requireReplaced(func() {
		f.servers.Stop(0)
		require.NoError(t, os.RemoveAll(f.servers.Dir(0)))
		require.NoError(t, os.CopyFS(f.servers.Dir(0), os.DirFS(backup)))
		f.servers.Restart(0)
	})
	require.Equal(t, f.log.ID(), f.open().ID())
}

func TestADeletedLogEndsAnIdleSubscription(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.add(f.log, "web")
	messages := f.subscribe()
	f.expect(messages, 1, "web")
	require.NoError(t, f.js.DeleteStream(t.Context(), eventlog.Stream))
	require.Nil(t, f.receive(messages))
	_, err := f.log.Head(t.Context())
	require.ErrorIs(t, err, eventlog.ErrReplaced)
}
