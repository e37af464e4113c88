package loop_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestNothingIsDecidedBeforeCatchUpAndStart(t *testing.T) {
	f := newFixture(t)
	for range 50 {
		require.NoError(t, f.touch())
	}
	v := view.New(f.log)
	startedAt, decidedAt, synced := make(chan uint64, 1), make(chan uint64, 100), make(chan struct{})
	var started atomic.Bool
	f.start(v, loop.Service{Name: "tester", Start: func(_ context.Context, l *loop.Loop) (loop.Decide, error) {
		startedAt <- v.Get("web").Group.Version
		l.WakeAll()
		<-synced
		return func(s *loop.Step) { decidedAt <- s.Group.Version }, nil
	}}, func() { started.Store(true) })
	f.follow(v)

	require.EqualValues(t, 51, receive(f, startedAt))
	require.NoError(t, f.touch())
	require.NoError(t, v.Sync(t.Context()))
	require.False(t, started.Load())
	close(synced)
	require.EqualValues(t, 52, receive(f, decidedAt))
	f.eventually(started.Load)
}

func TestAFailedStartEndsTheRunAndItsTasks(t *testing.T) {
	f := newFixture(t)
	failure, ended := errors.New("no kubeconfig"), false
	r := f.start(f.user, loop.Service{Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		l.Go("wait", func() {
			<-ctx.Done()
			ended = true
		})
		return nil, failure
	}}, func() { t.Error("started was called") })
	require.ErrorIs(t, r.wait(), failure)
	require.True(t, ended)
}

func TestACommitNamesItsServiceAndItsCause(t *testing.T) {
	f := newFixture(t)
	f.run(func(s *loop.Step) {
		switch {
		case s.Group.Reconciling && s.Group.Node("a") == nil:
			s.Record("", &v1.NodeGroupConverged{})
		case s.Group.Node("a") == nil:
			s.Record("a", requested)
		}
	})
	f.awaitNode("a")
	forOperation, sequence, err := f.log.Next(t.Context(), "dev", "web", 1)
	require.NoError(t, err)
	unprompted, _, err := f.log.Next(t.Context(), "dev", "web", sequence)
	require.NoError(t, err)
	require.Equal(t, "tester", forOperation.GetService())
	require.Equal(t, "create-web", forOperation.GetCause())
	require.Equal(t, forOperation.GetId(), unprompted.GetCause())
}

func TestOnlyTheClustersSoundGroupsAreDecided(t *testing.T) {
	f := newFixture(t)
	f.create("prod", "elsewhere")
	f.create("dev", "broken")
	_, err := f.log.Append(t.Context(), &v1.Commit{Format: group.Format, Cluster: "dev", GroupId: "broken"}, f.user.Get("broken").Sequence)
	require.NoError(t, err)
	var decisions atomic.Int32
	r := f.run(func(s *loop.Step) {
		assert.Equal(t, "web", s.Group.ID)
		decisions.Add(1)
	})
	for _, id := range []string{"elsewhere", "broken", "unknown"} {
		r.Wake(id)
	}
	f.decideAgain(r, &decisions, 3)
}

func TestANodesNameLeadsToItsGroup(t *testing.T) {
	f := newFixture(t)
	decided := make(chan struct{}, 10)
	r := f.run(func(*loop.Step) { decided <- struct{}{} })
	receive(f, decided)
	for _, foreign := range []string{"", "web", "web-abcde", "web-abcde-x-y"} {
		require.Nil(t, r.Owner(foreign), foreign)
	}
	r.WakeOwner("web-abcde-123456")
	receive(f, decided)
}

func TestEachDeadlineBringsADecision(t *testing.T) {
	f := newFixture(t)
	var first time.Time
	var decisions atomic.Int32
	f.run(func(s *loop.Step) {
		if decisions.Add(1) == 1 {
			first = s.Now
		}
		s.WakeAt(time.Time{})
		assert.False(t, s.Reached(first.Add(time.Hour)))
		for name, wait := range map[string]time.Duration{"soon": 30 * time.Millisecond, "later": 60 * time.Millisecond} {
			if s.Group.Node(name) == nil && s.Reached(first.Add(wait)) {
				s.Record(name, requested)
			}
		}
	})
	f.awaitNode("later")
	require.GreaterOrEqual(t, f.user.Get("web").Group.Node("later").RequestedAt.Sub(first), 60*time.Millisecond)
	require.Less(t, decisions.Load(), int32(10), "the loop polls")
}

func TestAWrongDecisionIsMadeAgainAndHoldsNoOtherGroup(t *testing.T) {
	for name, mistake := range map[string]loop.Decide{
		"a panic":             func(*loop.Step) { panic("boom") },
		"an impossible event": func(s *loop.Step) { s.Record("nobody", &v1.NodeReady{}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.create("dev", "gpu")
			var mistakes atomic.Int32
			f.run(func(s *loop.Step) {
				if s.Group.ID == "web" && (mistakes.Add(1) < 3 || f.user.Get("gpu").Group.Node("a") == nil) {
					loop.Do(s, key, "", loop.ReadOnly, func(context.Context) error {
						t.Error("an effect ran without its commit")
						return nil
					})
					mistake(s)
				} else if s.Group.Node("a") == nil {
					s.Record("a", requested)
				}
			})
			f.awaitNode("a")
		})
	}
}

func TestTwoLoopsOnOneGroupNeverBothAct(t *testing.T) {
	f := newFixture(t)
	const nodes = 60
	var acted sync.Map
	var loops []*running
	for replica := range 2 {
		loops = append(loops, f.run(func(s *loop.Step) {
			if place := len(s.Group.Nodes); place < nodes {
				name := fmt.Sprint(place, "-by-", replica)
				s.Record(name, requested)
				loop.Do(s, loop.Key{Subject: name}, "", loop.ReadOnly, func(context.Context) error {
					_, twice := acted.LoadOrStore(place, name)
					assert.False(t, twice)
					return nil
				})
			}
		}))
	}
	f.eventually(func() bool { return len(f.user.Get("web").Group.Nodes) >= nodes })
	for _, r := range loops {
		r.cancel()
		require.ErrorIs(t, r.wait(), context.Canceled)
	}
	require.NoError(t, f.user.Sync(t.Context()))
	web := f.user.Get("web").Group
	require.Len(t, web.Nodes, nodes)
	for _, name := range acted.Range {
		require.NotNil(t, web.Node(name.(string)), "the loser of a conflict acted")
	}
}

func TestRunEndsItsEffectsAndWaitsForThem(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(*fixture, *running)
		want error
	}{
		"when its context ends": {func(_ *fixture, r *running) { r.cancel() }, context.Canceled},
		"when its view halts": {func(f *fixture, _ *running) {
			_, err := f.log.Append(f.Context(), &v1.Commit{Format: group.Format + 1, Cluster: "dev", GroupId: "newer"}, 0)
			require.NoError(f, err)
		}, view.ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			began, cancelled := make(chan struct{}), make(chan struct{})
			var finished atomic.Bool
			r := f.run(func(s *loop.Step) {
				loop.Do(s, key, "", loop.ReadOnly, func(ctx context.Context) error {
					close(began)
					<-ctx.Done()
					close(cancelled)
					_, err := f.log.Head(t.Context())
					finished.Store(true)
					return err
				})
			})
			receive(f, began)
			test.end(f, r)
			receive(f, cancelled)
			require.ErrorIs(t, r.wait(), test.want)
			require.True(t, finished.Load())
		})
	}
}

func TestRunDoesNotWaitForAViewThatHasHalted(t *testing.T) {
	f := newFixture(t)
	_, err := f.log.Append(t.Context(), &v1.Commit{Format: group.Format + 1, Cluster: "dev", GroupId: "newer"}, 0)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.ErrorIs(t, loop.Run(ctx, f.user, "dev", loop.Service{}, nil), view.ErrNewerFormat)
}
