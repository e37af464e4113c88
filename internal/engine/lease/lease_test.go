package lease_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/engine/lease"
	"github.com/drover-project/drover/internal/testing/natstest"
)

const (
	ttl      = 2 * time.Second
	patience = time.Minute
	key      = "scheduler.dev"
)

// replica is a process that wants a lease, and works for as long as it has it.
type replica struct {
	t     *testing.T
	terms chan context.Context
	stop  func()
	wait  func() error
}

func open(t *testing.T, js jetstream.JetStream, replicas int) *lease.Leases {
	leases, err := lease.Open(t.Context(), js, ttl, replicas)
	require.NoError(t, err)
	return leases
}

func want(t *testing.T, leases *lease.Leases, key string) *replica {
	ctx, stop := context.WithCancel(t.Context())
	var holding errgroup.Group
	r := &replica{t: t, terms: make(chan context.Context, 10), stop: stop, wait: holding.Wait}
	holding.Go(func() error {
		return leases.Hold(ctx, key, func(held context.Context) error {
			r.terms <- held
			<-held.Done()
			return held.Err()
		})
	})
	t.Cleanup(func() { _ = r.wait() })
	return r
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func (r *replica) term() context.Context { return receive(r.t, r.terms) }

func bucket(t *testing.T, js jetstream.JetStream) jetstream.KeyValue {
	kv, err := js.KeyValue(t.Context(), "drover-leases")
	require.NoError(t, err)
	return kv
}

func TestAHolderExcludesOthersPastTheTTLAndHandsOver(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	js := servers.Connect()
	leases := open(t, js, 3)
	first := want(t, leases, key)
	term := first.term()
	others := []*replica{want(t, open(t, servers.Connect(), 3), key), want(t, leases, key)}
	want(t, leases, "scheduler.prod").term()

	taken, kv := time.Now(), bucket(t, js)
	require.Eventually(t, func() bool {
		entry, err := kv.Get(t.Context(), key)
		return err == nil && entry.Created().After(taken.Add(ttl))
	}, patience, 20*time.Millisecond)
	require.NoError(t, term.Err())
	require.Empty(t, others[0].terms, "another process has the lease too")
	require.Empty(t, others[1].terms, "another task of the same process has the lease too")

	first.stop()
	require.ErrorIs(t, first.wait(), context.Canceled)
	require.Eventually(t, func() bool { return len(others[0].terms)+len(others[1].terms) == 1 }, patience, time.Millisecond)
}

func TestWorkThatFailsGivesTheLeaseUpAtOnce(t *testing.T) {
	t.Parallel()
	js := natstest.Start(t, 1).Connect()
	failure := errors.New("no kubeconfig")
	require.ErrorIs(t, open(t, js, 1).Hold(t.Context(), key, func(context.Context) error { return failure }), failure)
	_, err := bucket(t, js).Get(t.Context(), key)
	require.ErrorIs(t, err, jetstream.ErrKeyNotFound)
}

func TestADeadHoldersLeaseExpiresAfterItsWorkHasEnded(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	js := servers.Connect()
	term := want(t, open(t, js, 1), key).term()
	js.Conn().Close()
	want(t, open(t, servers.Connect(), 1), key).term()
	require.Error(t, term.Err())
}

func TestALostLeaseEndsTheWorkAndIsTakenAgain(t *testing.T) {
	t.Parallel()
	t.Run("to another holder", func(t *testing.T) {
		t.Parallel()
		js := natstest.Start(t, 1).Connect()
		r := want(t, open(t, js, 1), key)
		term := r.term()
		revision, err := bucket(t, js).PutString(t.Context(), key, "another")
		require.NoError(t, err)
		receive(t, term.Done())
		r.term()
		entry, err := bucket(t, js).Get(t.Context(), key)
		require.NoError(t, err)
		require.Equal(t, revision+1, entry.Revision(), "the loser deleted the other's lease")
	})
	t.Run("while NATS is away", func(t *testing.T) {
		t.Parallel()
		servers := natstest.Start(t, 1)
		r := want(t, open(t, servers.Connect(), 1), key)
		term := r.term()
		servers.Stop(0)
		receive(t, term.Done())
		servers.Restart(0)
		require.NoError(t, r.term().Err())
	})
}

func TestAKeyThatCanNeverBeHeldIsAnError(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.ErrorIs(t, open(t, natstest.Start(t, 1).Connect(), 1).Hold(ctx, "no spaces", nil), jetstream.ErrInvalidKey)
}
