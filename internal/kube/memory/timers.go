package memory

import (
	"cmp"
	"time"
)

// step is something that happens to a pod after a delay.
type step int

const (
	start step = iota
	stop
	evictForTaint
)

type plannedStep struct {
	pod  *pod
	step step
}

// deadline orders the steps of one instant as they were planned.
type deadline struct {
	at     time.Time
	serial uint64
}

// timers drives all delayed steps from one time.Timer, which runs only while a step is planned.
type timers struct {
	due     *ranking[plannedStep, deadline]
	serial  uint64
	timer   *time.Timer
	armedAt time.Time
}

func newTimers() timers {
	return timers{due: newRanking[plannedStep](func(a, b deadline) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.serial, b.serial)) })}
}

// after takes a step when the delay has passed, or sooner if it was due sooner already.
func (c *Cluster) after(delay time.Duration, p *pod, s step) {
	if delay == 0 {
		c.takeStep(p, s)
		return
	}
	at := time.Now().Add(delay)
	if set := c.timers.due.byKey[plannedStep{p, s}]; set == nil || at.Before(set.rank.at) {
		c.timers.serial++
		c.timers.due.set(plannedStep{p, s}, deadline{at, c.timers.serial})
	}
}

func (a *timers) cancel(p *pod, steps ...step) {
	for _, s := range steps {
		a.due.remove(plannedStep{p, s})
	}
}

func (a *timers) arm(fire func()) {
	switch next := a.due.best(); {
	case next == nil:
		a.stop()
	case a.timer == nil || !next.rank.at.Equal(a.armedAt):
		a.stop()
		a.timer, a.armedAt = time.AfterFunc(time.Until(next.rank.at), fire), next.rank.at
	}
}

func (a *timers) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

func (c *Cluster) fire() {
	// The only error is that the cluster has stopped.
	_ = c.do(func() error {
		c.timers.stop()
		instant := time.Now()
		for next := c.timers.due.best(); next != nil && !next.rank.at.After(instant); next = c.timers.due.best() {
			c.takeStep(next.key.pod, next.key.step)
		}
		return nil
	})
}
