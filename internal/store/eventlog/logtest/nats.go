package logtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// Servers is one JetStream server, or a cluster of them, numbered from 0.
type Servers interface {
	// Connect opens a connection that outlives any restart.
	Connect() jetstream.JetStream
	// Stop stops one server, and keeps its data.
	Stop(i int)
	// Restart stops one server if it runs, and starts it on the same address and data.
	Restart(i int)
	// Dir returns the folder that holds one server's data.
	Dir(i int) string
	// LeaderOf returns the server that leads a stream.
	LeaderOf(stream string) int
}

// RunOnNATS checks a log with one replica on each of so many servers. Run it on one and on three, because a replicated
// stream answers differently. The cases share the servers, and each begins by deleting the log.
func RunOnNATS(t *testing.T, servers Servers, replicas int) {
	Run(t, func(t *testing.T) func() view.Log {
		f := newFixture(t, servers, replicas)
		return func() view.Log { return f.mustOpen() }
	})

	run := func(name string, test func(*fixture)) {
		t.Run(name, func(t *testing.T) { test(newFixture(t, servers, replicas)) })
	}
	run("racing processes open one log and follow it", racingProcessesOpenOneLog)
	run("another installation's log is refused for good", anotherInstallationIsRefused)
	run("the log cannot be purged", theLogCannotBePurged)
	run("closing the connection ends a subscription", closingTheConnectionEndsASubscription)
	run("a log that was made again is not followed", aLogMadeAgainIsNotFollowed)
	// These take the whole log away, or wait for missed heartbeats, and replicas add nothing to them.
	if replicas == 1 {
		run("a lost consumer skips and repeats nothing", aLostConsumerSkipsNothing)
		run("a deleted log ends an idle subscription", aDeletedLogEndsAnIdleSubscription)
		run("a subscription waits for a server that is away, unless it is closed", aSubscriptionWaitsForItsServer)
		run("a log that was restored from a backup is not followed", aRestoredLogIsNotFollowed)
	}
	// This comes last, so that no other case meets a server that is still catching up.
	run("following goes on through a restart", followingGoesOnThroughARestart)
}

// fixture is servers that have no log.
type fixture struct {
	*testing.T

	servers Servers
	options eventlog.Options
	js      jetstream.JetStream
	// deleted is the id of the log of the case before, for which a server that lags may still answer.
	deleted string
}

func newFixture(t *testing.T, servers Servers, replicas int) *fixture {
	f := &fixture{T: t, servers: servers, options: eventlog.Options{Installation: "test", Replicas: replicas}}
	f.js = f.connect()
	if log, err := eventlog.Find(t.Context(), f.js, f.options.Installation); err == nil {
		f.deleted = log.ID()
	}
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := f.js.DeleteStream(ctx, eventlog.Stream)
		return errors.Is(err, jetstream.ErrStreamNotFound)
	}, timeout, tick, "the log of the case before is still there, or the servers have no leader")
	f.awaitRemoval()
	return f
}

func (f *fixture) deleteLog() {
	require.NoError(f, f.js.DeleteStream(f.Context(), eventlog.Stream))
	f.awaitRemoval()
}

// awaitRemoval waits for the folder that a deleted stream is moved to. While it is there, a lone server would leave the
// messages of the next deleted log to the one after it.
func (f *fixture) awaitRemoval() {
	movedAside := filepath.Join(f.servers.Dir(0), "jetstream", "$G", "streams", "."+eventlog.Stream)
	require.Eventually(f, func() bool {
		_, err := os.Stat(movedAside)
		return f.options.Replicas > 1 || errors.Is(err, os.ErrNotExist)
	}, timeout, tick)
}

func (f *fixture) connect() jetstream.JetStream {
	js := f.servers.Connect()
	f.Cleanup(js.Conn().Close)
	return js
}

// open waits for the log as a process does.
func (f *fixture) open(js jetstream.JetStream, options eventlog.Options) (*eventlog.Log, error) {
	ctx, cancel := context.WithTimeout(f.Context(), timeout)
	defer cancel()
	return retry.Until(ctx, "the log", func() (*eventlog.Log, error) {
		log, err := eventlog.Open(ctx, js, options)
		if err == nil && log.ID() == f.deleted {
			return nil, eventlog.ErrReplaced
		}
		return log, err
	})
}

// mustOpen opens the log on a connection of its own.
func (f *fixture) mustOpen() *eventlog.Log {
	log, err := f.open(f.connect(), f.options)
	require.NoError(f, err)
	return log
}

func (f *fixture) stream() jetstream.Stream {
	stream, err := f.js.Stream(f.Context(), eventlog.Stream)
	require.NoError(f, err)
	return stream
}

func racingProcessesOpenOneLog(f *fixture) {
	logs := make([]*eventlog.Log, 4)
	var racing sync.WaitGroup
	for i := range logs {
		js := f.connect()
		racing.Go(func() {
			var err error
			logs[i], err = f.open(js, f.options)
			assert.NoError(f, err)
		})
	}
	racing.Wait()
	require.False(f, f.Failed())
	add(f.T, logs[0], "web")
	for _, log := range logs {
		require.Equal(f, logs[0].ID(), log.ID())
		expect(f.T, subscribe(f.T, log.Subscriber(0)), 1, "web")
	}
	require.Equal(f, f.options.Replicas, f.stream().CachedInfo().Config.Replicas)
}

func anotherInstallationIsRefused(f *fixture) {
	f.mustOpen()
	_, err := f.open(f.js, eventlog.Options{Installation: "other", Replicas: f.options.Replicas})
	require.ErrorContains(f, err, `belongs to installation "test", and the configuration says "other"`)
}

func theLogCannotBePurged(f *fixture) {
	log := f.mustOpen()
	add(f.T, log, "web")
	require.Error(f, f.stream().Purge(f.Context()))
	require.Error(f, f.stream().DeleteMsg(f.Context(), 1))
	_, _, err := log.Next(f.Context(), cluster, "web", 0)
	require.NoError(f, err)
	_, _, err = log.Next(f.Context(), cluster, "web", 1)
	require.ErrorIs(f, err, eventlog.ErrNoCommit)
}

func closingTheConnectionEndsASubscription(f *fixture) {
	log, err := f.open(f.js, f.options)
	require.NoError(f, err)
	messages := subscribe(f.T, log.Subscriber(0))
	f.js.Conn().Close()
	require.Nil(f, receive(f.T, messages))
}

func aLostConsumerSkipsNothing(f *fixture) {
	log := f.mustOpen()
	add(f.T, log, "1", "2")
	messages := subscribe(f.T, log.Subscriber(0))
	expect(f.T, messages, 1, "1")
	stream := f.stream()
	require.NoError(f, stream.DeleteConsumer(f.Context(), <-stream.ConsumerNames(f.Context()).Name()))
	add(f.T, log, "3")
	expect(f.T, messages, 2, "2")
	expect(f.T, messages, 3, "3")
}

func aDeletedLogEndsAnIdleSubscription(f *fixture) {
	log := f.mustOpen()
	add(f.T, log, "web")
	messages := subscribe(f.T, log.Subscriber(0))
	expect(f.T, messages, 1, "web")
	f.deleteLog()
	require.Nil(f, receive(f.T, messages))
	_, err := log.Head(f.Context())
	require.ErrorIs(f, err, eventlog.ErrReplaced)
}

func aSubscriptionWaitsForItsServer(f *fixture) {
	log := f.mustOpen()
	add(f.T, log, "web")
	closing := log.Subscriber(1)
	closed := subscribe(f.T, closing)
	f.servers.Stop(0)
	waiting := subscribe(f.T, log.Subscriber(0))
	require.NoError(f, closing.Close())
	require.Nil(f, receive(f.T, closed))
	f.servers.Restart(0)
	expect(f.T, waiting, 1, "web")
}

func followingGoesOnThroughARestart(f *fixture) {
	log := f.mustOpen()
	messages := subscribe(f.T, log.Subscriber(0))
	add(f.T, log, "before")
	expect(f.T, messages, 1, "before")
	f.servers.Restart(f.servers.LeaderOf(eventlog.Stream))
	add(f.T, log, "after")
	expect(f.T, messages, 2, "after")
}

func aLogMadeAgainIsNotFollowed(f *fixture) {
	log := f.mustOpen()
	f.requireReplaced(log, f.deleteLog)
	require.NotEqual(f, log.ID(), f.mustOpen().ID())
}

func aRestoredLogIsNotFollowed(f *fixture) {
	log, data, backup := f.mustOpen(), f.servers.Dir(0), f.TempDir()
	f.servers.Stop(0)
	require.NoError(f, os.CopyFS(backup, os.DirFS(data)))
	f.servers.Restart(0)
	f.requireReplaced(log, func() {
		f.servers.Stop(0)
		require.NoError(f, os.RemoveAll(data))
		require.NoError(f, os.CopyFS(data, os.DirFS(backup)))
		f.servers.Restart(0)
	})
	require.Equal(f, log.ID(), f.mustOpen().ID())
}

// requireReplaced has another process write the log past the follower's place, where a consumer would carry on as if
// nothing had happened.
func (f *fixture) requireReplaced(log *eventlog.Log, replace func()) {
	add(f.T, log, "old")
	messages := subscribe(f.T, log.Subscriber(0))
	held := receive(f.T, messages)
	replace()
	other := f.mustOpen()
	for i := range 3 {
		add(f.T, other, fmt.Sprint("new", i))
	}
	held.Ack()

	require.Nil(f, receive(f.T, messages), "a commit of the new log was delivered as if it followed the old")
	_, err := log.Head(f.Context())
	require.ErrorIs(f, err, eventlog.ErrReplaced)
	_, err = log.Append(f.Context(), commit("stale", "stale"), 0)
	require.ErrorIs(f, err, eventlog.ErrReplaced)
}
