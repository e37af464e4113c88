package loop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/spans"
)

const (
	firstRetry   = 100 * time.Millisecond
	longestRetry = 30 * time.Second
	// longestQueueWait is how long an effect keeps the next one of its queue waiting.
	longestQueueWait = 50 * time.Millisecond
)

// effects remembers one group's effects. A group has one turn at a time, so only the hand-over of results needs a lock.
type effects struct {
	byKey   map[Key]*effect
	turn    uint64
	running int

	mu       sync.Mutex
	finished []result
}

type effect struct {
	version   string
	askedIn   uint64
	queue     string
	startedAt time.Time
	running   bool
	done      bool
	value     any
	err       error
	failures  int
	retryAt   time.Time
}

type request struct {
	key            Key
	version, queue string
	guard          Guard
	run            func(context.Context) (any, error)
}

type result struct {
	effect *effect
	value  any
	err    error
}

func (t *effects) ask(key Key) *effect {
	e := t.byKey[key]
	if e != nil {
		e.askedIn = t.turn
	}
	return e
}

// collect takes in the results that have arrived, so that none changes in the middle of a decision.
func (t *effects) collect(now time.Time) {
	t.mu.Lock()
	finished := t.finished
	t.finished = nil
	t.mu.Unlock()
	for _, r := range finished {
		e := r.effect
		e.running, e.done, e.value, e.err, e.retryAt = false, r.err == nil, r.value, r.err, time.Time{}
		t.running--
		if r.err != nil {
			e.retryAt = now.Add(group.ExponentialBackoff(firstRetry, longestRetry, e.failures))
			e.failures++
		}
		if errors.Is(r.err, ErrOvertaken) || errors.Is(r.err, errUnchecked) {
			e.err = nil
		}
	}
}

// busyQueues returns, for each queue with an effect in flight, when the latest one started.
func (t *effects) busyQueues() map[string]time.Time {
	busy := map[string]time.Time{}
	for _, e := range t.byKey {
		if e.running {
			busy[e.queue] = group.Later(busy[e.queue], e.startedAt)
		}
	}
	return busy
}

// forgetUnasked drops the outcomes that the last decision no longer asked for.
func (t *effects) forgetUnasked() {
	maps.DeleteFunc(t.byKey, func(_ Key, e *effect) bool { return !e.running && e.askedIn != t.turn })
}

// startEffects starts what the decision asked for. An effect that finds no free slot is not kept: a
// later decision asks for it again, if it is still wanted then.
func (w *groupWorker) startEffects(entry *view.Entry, step *Step) {
	t := &w.effects
	if len(step.toStart) == 0 {
		return
	}
	ctx, busy := entry.ForEffects(w.ctx), t.busyQueues()
	for _, r := range step.toStart {
		if t.running == w.service.Concurrency {
			return
		}
		e := t.byKey[r.key]
		if e != nil && e.running {
			continue
		}
		if until := busy[r.queue].Add(longestQueueWait); r.queue != "" && w.Now().Before(until) {
			step.WakeAt(until)
			continue
		}
		if e == nil || e.version != r.version {
			e = &effect{version: r.version}
			t.byKey[r.key] = e
		}
		e.running, e.queue, e.startedAt = true, r.queue, w.Now()
		busy[r.queue] = e.startedAt
		t.running++
		w.dirty.effectStarted(r.key.Subject)
		w.Go(r.key.Action+" "+r.key.Subject+" of "+w.groupID, func() {
			value, err := w.attempt(ctx, step.Group, r)
			t.mu.Lock()
			t.finished = append(t.finished, result{e, value, err})
			t.mu.Unlock()
			w.job.Wake()
		})
	}
}

// attempt checks an effect's guard and runs it. A panic becomes a failure, so that one group's effect doesn't end the work
// on all others. Its stack goes only to the process's log, because an effect's error may be shown to users.
func (w *groupWorker) attempt(ctx context.Context, g *group.Group, r request) (value any, err error) {
	ctx, span := startEffectSpan(context.WithValue(ctx, effectKey{}, runningEffect{r, w}), g, r.key)
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			w.logger.ErrorContext(ctx, "an effect panicked", "action", r.key.Action, "subject", r.key.Subject, "stack", string(debug.Stack()))
		}
		if errors.Is(err, ErrOvertaken) {
			span.End()
			return
		}
		spans.End(span, err)
		w.service.Meter.Attempted(err)
		if err != nil && ctx.Err() == nil {
			w.logger.WarnContext(ctx, "an effect failed and will be tried again", "action", r.key.Action, "subject", r.key.Subject, "error", err)
		}
	}()
	if err := CheckGuard(ctx); err != nil {
		return nil, err
	}
	return r.run(ctx)
}
