package loop

import (
	"context"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/group"
)

// Job is a step that runs again each time that it is woken, and never twice at once. A group's turn is one, and so are
// a poll of the provider and the autoscaler's plan. Wakes that arrive before a run begins are merged into that run.
type Job struct {
	loop *Loop
	name string
	step func() (cooldown time.Duration)
	// unwatch stops the job from hearing of the loop's start and end.
	unwatch [2]func() bool

	mu                     sync.Mutex
	running, woken, urgent bool
	dueAt                  time.Time
	cooldownEnds           time.Time
	timer                  *time.Timer
	timerAt                time.Time
}

// NewJob returns a job that has yet to be woken. Its step returns for how long its next run is put off, which makes a
// stream of changes arrive in batches. No job runs before the service has started, or after the loop has ended.
func (l *Loop) NewJob(name string, step func() (cooldown time.Duration)) *Job {
	j := &Job{loop: l, name: name, step: step}
	reconsider := func() { j.update(func() {}) }
	j.unwatch = [2]func() bool{context.AfterFunc(l.starting, reconsider), context.AfterFunc(l.ctx, reconsider)}
	return j
}

// Every runs a step at a fixed interval, for the first time one interval from now.
func (l *Loop) Every(name string, interval time.Duration, step func()) {
	var j *Job
	j = l.NewJob(name, func() time.Duration {
		j.WakeAt(l.Now().Add(interval))
		step()
		return 0
	})
	j.WakeAt(l.Now().Add(interval))
}

// Wake runs the job as soon as its cooldown has ended.
func (j *Job) Wake() { j.update(func() { j.woken = true }) }

// WakeNow runs the job whatever its cooldown.
func (j *Job) WakeNow() { j.update(func() { j.urgent = true }) }

// WakeAt is Wake at a later time. Only the earliest such time is kept, so each run has to ask again for the later ones.
func (j *Job) WakeAt(at time.Time) { j.update(func() { j.dueAt = group.Earlier(j.dueAt, at) }) }

// closeIfIdle frees a job that nothing has woken since its run began, and reports whether it has.
func (j *Job) closeIfIdle() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.woken || j.urgent || !j.dueAt.IsZero() {
		return false
	}
	for _, stop := range j.unwatch {
		stop()
	}
	return true
}

// update changes the job, and then starts it or sets its timer.
func (j *Job) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	now, next := j.loop.Now(), j.dueAt
	if j.woken || j.urgent {
		next = now
	}
	if !next.IsZero() && !j.urgent {
		next = group.Later(next, j.cooldownEnds)
	}
	switch {
	case j.loop.ctx.Err() != nil:
		j.setTimer(time.Time{})
	case j.running, j.loop.starting.Err() == nil:
	case next.IsZero() || next.After(now):
		j.setTimer(next)
	default:
		j.running = true
		j.loop.Go(j.name, j.run)
	}
}

func (j *Job) setTimer(at time.Time) {
	if at.Equal(j.timerAt) {
		return
	}
	if j.timer != nil {
		j.timer.Stop()
	}
	if j.timerAt = at; !at.IsZero() {
		//nolint:forbidigo // Only the length of the wait is taken from the local clock.
		j.timer = time.AfterFunc(at.Sub(j.loop.Now()), func() { j.update(func() { j.setTimer(time.Time{}) }) })
	}
}

func (j *Job) run() {
	if j.loop.ctx.Err() != nil {
		return
	}
	j.update(func() {
		if j.woken, j.urgent = false, false; !j.dueAt.After(j.loop.Now()) {
			j.dueAt = time.Time{}
		}
	})
	cooldown := j.step()
	j.update(func() { j.running, j.cooldownEnds = false, j.loop.Now().Add(cooldown) })
}
