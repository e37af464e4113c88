package loop

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/spans"
)

const (
	firstRetry   = 100 * time.Millisecond
	longestRetry = 30 * time.Second
	// longestTurn is how long an effect keeps the next one of its line waiting.
	longestTurn = 50 * time.Millisecond
)

// effects remembers one group's effects. The work queue gives a group to one worker at a time,
// so only the hand-over of results needs a lock.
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
	line      string
	startedAt time.Time
	running   bool
	done      bool
	value     any
	err       error
	failures  int
	retryAt   time.Time
}

type request struct {
	key           Key
	version, line string
	run           func(context.Context) (any, error)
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

// collect takes in the results that have arrived, so that they don't change under a decision.
func (t *effects) collect() {
	t.mu.Lock()
	finished := t.finished
	t.finished = nil
	t.mu.Unlock()
	for _, r := range finished {
		e := r.effect
		e.running, e.done, e.value, e.err = false, r.err == nil, r.value, r.err
		t.running--
		if r.err != nil {
			e.retryAt = time.Now().Add(group.ExponentialBackoff(firstRetry, longestRetry, e.failures))
			e.failures++
		}
	}
}

// takenLines returns when the latest effect in flight of each line started.
func (t *effects) takenLines() map[string]time.Time {
	taken := map[string]time.Time{}
	for _, e := range t.byKey {
		if e.running {
			taken[e.line] = group.Later(taken[e.line], e.startedAt)
		}
	}
	return taken
}

// start forgets what the decision no longer asked for, and starts what it did. What finds no free slot is not queued:
// a later decision asks for it again, if it is still wanted then.
func (l *Loop) start(ctx context.Context, groupID string, step *Step, started func(subject string)) {
	t := step.effects
	maps.DeleteFunc(t.byKey, func(_ Key, e *effect) bool { return !e.running && e.askedIn != t.turn })
	taken := t.takenLines()
	for _, r := range step.toStart {
		if t.running == l.service.Concurrency {
			return
		}
		e := t.byKey[r.key]
		if e != nil && e.running {
			continue
		}
		if until := taken[r.line].Add(longestTurn); r.line != "" && time.Now().Before(until) {
			step.WakeAt(until)
			continue
		}
		if e == nil || e.version != r.version {
			e = &effect{version: r.version}
			t.byKey[r.key] = e
		}
		e.running, e.line, e.startedAt = true, r.line, time.Now()
		taken[r.line] = e.startedAt
		t.running++
		started(r.key.Subject)
		l.Go(func() {
			ctx, span := startEffectSpan(ctx, step.Group, r.key)
			value, err := l.attempt(ctx, r)
			spans.End(span, err)
			l.service.Meter.Attempted(err)
			if err != nil && ctx.Err() == nil {
				l.logger.WarnContext(ctx, "an effect failed and will be tried again", "action", r.key.Action, "subject", r.key.Subject, "error", err)
			}
			t.mu.Lock()
			t.finished = append(t.finished, result{e, value, err})
			t.mu.Unlock()
			l.queue.Add(groupID)
		})
	}
}

// attempt turns a panic into a failure, so that one group's effect doesn't end the work on all others.
// The stack goes to the log alone, because an effect's error may be shown to users.
func (l *Loop) attempt(ctx context.Context, r request) (value any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			l.logger.ErrorContext(ctx, "an effect panicked", "action", r.key.Action, "subject", r.key.Subject, "stack", string(debug.Stack()))
		}
	}()
	return r.run(ctx)
}
