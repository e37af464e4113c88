package loop_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/loop"
)

func TestAnEffectFollowsEveryEventOfItsDecision(t *testing.T) {
	for name, nodes := range map[string]int{"in one commit": 1, "in several commits": 1200} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			recorded := make(chan int, 1)
			f.run(func(s *loop.Step) {
				for i := len(s.Group.Nodes); i < nodes; i++ {
					s.Record(fmt.Sprint(strings.Repeat("n", 1000), i), requested)
				}
				// The effect counts what the log held once this decision's own commit was in.
				before := len(s.Group.Nodes)
				version := s.Group.Version
				loop.Do(s, key, "", loop.ReadOnly, func(ctx context.Context) error {
					commit, _, err := f.log.Next(ctx, "dev", "web", version)
					assert.NoError(t, err)
					recorded <- before + len(commit.GetEvents())
					return nil
				})
			})
			require.Equal(t, nodes, receive(f, recorded))
		})
	}
}

func TestAnOutcomeSurvivesALostCompareAndSwap(t *testing.T) {
	f := newFixture(t)
	var runs, losses atomic.Int32
	f.run(func(s *loop.Step) {
		if len(s.Group.Nodes) > 0 {
			return
		}
		outcome := loop.Await(s, key, "", loop.ReadOnly, func(context.Context) (string, error) { return fmt.Sprint("run-", runs.Add(1)), nil })
		if outcome.Done {
			s.Record(outcome.Value, requested)
			if losses.Add(1) <= 3 {
				assert.NoError(t, f.touch())
			}
		}
	})
	f.awaitNode("run-1")
	require.EqualValues(t, 4, losses.Load())
	require.EqualValues(t, 1, runs.Load())
}

// A replica that lags loses every compare-and-swap, and must not bring back what it saw long ago once it has caught up.
func TestAnOutcomeIsForgottenEvenIfTheDecisionThatDropsItLosesItsCommit(t *testing.T) {
	f := newFixture(t)
	var runs atomic.Int32
	var seen, dropped bool
	f.run(func(s *loop.Step) {
		if len(s.Group.Nodes) > 0 {
			return
		}
		if seen && !dropped {
			dropped = true
			s.Record("never", requested)
			assert.NoError(t, f.touch())
			return
		}
		outcome := loop.Await(s, key, "", loop.ReadOnly, func(context.Context) (string, error) { return fmt.Sprint("run-", runs.Add(1)), nil })
		if outcome.Done && seen {
			s.Record(outcome.Value, requested)
		} else if outcome.Done {
			seen = true
			assert.NoError(t, f.touch())
		}
	})
	f.eventually(func() bool { return len(f.user.Get("web").Group.Nodes) > 0 })
	require.Equal(t, "run-2", f.user.Get("web").Group.Nodes[0].Name)
}

func TestAFailedEffectIsRetriedAtADoublingPaceHoweverOftenItIsAskedFor(t *testing.T) {
	for name, fail := range map[string]func() error{
		"an error": func() error { return errors.New("boom") },
		"a panic":  func() error { panic("boom") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			var attempts []time.Time
			var lastError error
			r := f.run(func(s *loop.Step) {
				outcome := loop.Do(s, key, "", loop.ReadOnly, func(context.Context) error {
					if attempts = append(attempts, time.Now()); len(attempts) <= 3 {
						return fail()
					}
					return nil
				})
				if !outcome.Done {
					lastError = outcome.Err
				} else if assert.NoError(t, outcome.Err) && len(s.Group.Nodes) == 0 {
					s.Record("done", requested)
				}
			})
			// The first retry is under a rain of wakes. The others have only the loop's own timer.
			for range 20 {
				r.Wake("web")
				require.NoError(t, f.touch())
			}
			f.awaitNode("done")
			require.EqualError(t, lastError, map[string]string{"an error": "boom", "a panic": "panic: boom"}[name])
			require.Len(t, attempts, 4)
			for i := range 3 {
				require.GreaterOrEqual(t, attempts[i+1].Sub(attempts[i]), 100*time.Millisecond<<i)
			}
		})
	}
}

func TestAGroupFillsItsConcurrencyAndNoMore(t *testing.T) {
	f := newFixture(t)
	const effects = 10
	began, release := make(chan int, 2*effects), make(chan struct{})
	var decisions atomic.Int32
	r := f.run(func(s *loop.Step) {
		decisions.Add(1)
		// Asking twice is asking once.
		for i := range 2 * effects {
			loop.Do(s, loop.Key{Subject: fmt.Sprint(i / 2)}, "", loop.ReadOnly, func(ctx context.Context) error {
				began <- i / 2
				select {
				case <-release:
				case <-ctx.Done():
				}
				return nil
			})
		}
	})
	require.ElementsMatch(t, []int{0, 1, 2}, []int{receive(f, began), receive(f, began), receive(f, began)})
	for next := 3; next < effects; next++ {
		f.decideAgain(r, &decisions, 2)
		require.Empty(t, began)
		release <- struct{}{}
		require.Equal(t, next, receive(f, began))
	}
}

func TestAnotherVersionRunsOnceTheEffectInFlightHasReturned(t *testing.T) {
	f := newFixture(t)
	began, release := make(chan uint64, 10), make(chan struct{})
	var decisions atomic.Int32
	r := f.run(func(s *loop.Step) {
		version := min(s.Group.Version, 2)
		outcome := loop.Await(s, key, fmt.Sprint(version), loop.ReadOnly, func(context.Context) (uint64, error) {
			began <- version
			<-release
			return version, nil
		})
		if outcome.Done && len(s.Group.Nodes) == 0 {
			s.Record(fmt.Sprint("version-", outcome.Value), requested)
		}
		if version == 2 {
			decisions.Add(1)
		}
	})
	require.EqualValues(t, 1, receive(f, began))
	require.NoError(t, f.touch())
	f.decideAgain(r, &decisions, 3)
	assert.Empty(t, began)
	close(release)
	f.awaitNode("version-2")
}

func TestAnOutcomeIsKeptOnlyWhileItIsAskedFor(t *testing.T) {
	f := newFixture(t)
	const await, recall, ignore = 0, 1, 2
	var mode, decisions, runs, seen atomic.Int32
	r := f.run(func(s *loop.Step) {
		decisions.Add(1)
		switch mode.Load() {
		case await:
			seen.Store(loop.Await(s, key, "", loop.ReadOnly, func(context.Context) (int32, error) { return runs.Add(1), nil }).Value)
		case recall:
			outcome, _ := loop.Recall[int32](s, key)
			seen.Store(outcome.Value)
		}
	})
	f.eventually(func() bool { return seen.Load() == 1 })
	for _, step := range []struct{ mode, want int32 }{{recall, 1}, {await, 1}, {ignore, 1}, {recall, 0}} {
		mode.Store(step.mode)
		f.decideAgain(r, &decisions, 3)
		require.Equal(t, step.want, seen.Load())
	}
	mode.Store(await)
	r.Wake("web")
	f.eventually(func() bool { return seen.Load() == 2 })
}
