package simulation

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const mostStepsAtOnce = 1_000_000

// executor runs one step at a time, in an order that only its seed decides.
//
// It picks a step when every goroutine is blocked. Whatever changes the log, the cluster or the cloud is a step, or
// yields first. The other goroutines only copy changes into views and caches, which ends the same in any order.
type executor struct {
	seed int
	news chan struct{}

	mu      sync.Mutex
	waiting []waitingStep
	counts  map[string]int
}

type waitingStep struct {
	name  string
	rank  uint64
	start func()
}

func newExecutor(t *testing.T, seed int) *executor {
	e := &executor{seed: seed, news: make(chan struct{}, 1), counts: map[string]int{}}
	ended := make(chan struct{})
	t.Cleanup(func() { close(ended) })
	go func() {
		for {
			select {
			case <-e.news:
				e.runAll(t.Name())
			case <-ended:
				return
			}
		}
	}()
	return e
}

// runAll never blocks but in synctest.Wait, so virtual time stands still until no step is left.
func (e *executor) runAll(test string) {
	for steps := 0; ; steps++ {
		synctest.Wait()
		next, found := e.take()
		if !found {
			return
		}
		if steps == mostStepsAtOnce {
			panic(fmt.Sprint(test, ": the steps never end; the last is ", next.name))
		}
		next.start()
	}
}

func (e *executor) take() (next waitingStep, found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.waiting) == 0 {
		return next, false
	}
	slices.SortStableFunc(e.waiting, func(a, b waitingStep) int { return cmp.Compare(a.rank, b.rank) })
	next, e.waiting = e.waiting[0], e.waiting[1:]
	return next, true
}

// rankOf depends on the step's name, and not on when it arrived, since steps arrive from many goroutines.
func (e *executor) rankOf(name string) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", e.seed, e.count(name), name))
	return binary.BigEndian.Uint64(sum[:]) >> 1
}

func (e *executor) count(name string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.counts[name]++
	return e.counts[name]
}

func (e *executor) add(step waitingStep) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiting = append(e.waiting, step)
	select {
	case e.news <- struct{}{}:
	default:
	}
}

func (e *executor) block(name string, rank uint64) {
	picked := make(chan struct{})
	e.add(waitingStep{name, rank, func() { close(picked) }})
	<-picked
}

// yield makes the rest of the caller's work a step, which other steps may get ahead of.
func (e *executor) yield(words ...any) {
	name := fmt.Sprintln(words...)
	e.block(name, e.rankOf(name))
}

// settle returns once nothing is left to do at this instant.
func (e *executor) settle() { e.block("the story", math.MaxUint64) }

// run runs a service on the executor until ctx ends.
func (e *executor) run(ctx context.Context, process string, v *view.View, service loop.Service) {
	service.Runtime = loop.Runtime{
		NewID: func() string { return fmt.Sprint(service.Name, "-", e.count("id")) },
		Execute: func(name string, step func()) {
			name = process + ": " + name
			e.add(waitingStep{name, e.rankOf(name), func() { go step() }})
		},
		CheckSkippedNodes: true,
	}
	_ = loop.Run(ctx, v, "dev", service, func() {})
}

// sleep is for work that goes on to change something. Several sleeps may end at the same instant.
func (e *executor) sleep(ctx context.Context, d time.Duration, words ...any) bool {
	if sleep(ctx, d) {
		e.yield(words...)
	}
	return ctx.Err() == nil
}

// yieldingLog lets other steps come between a decision and its commit.
type yieldingLog struct {
	view.Log
	*executor
	process string
}

func (l yieldingLog) Append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error) {
	l.yield(l.process, "appends to", commit.GetGroupId())
	return l.Log.Append(ctx, commit, after)
}
