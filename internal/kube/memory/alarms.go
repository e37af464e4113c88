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
	expel
)

type alarm struct {
	pod  *pod
	step step
}

// deadline orders the alarms of one instant as they were set.
type deadline struct {
	at     time.Time
	serial uint64
}

// alarms drives all delayed steps from one timer, which runs only while one is due.
type alarms struct {
	due     *ranking[alarm, deadline]
	serial  uint64
	timer   *time.Timer
	armedAt time.Time
}

func newAlarms() alarms {
	return alarms{due: newRanking[alarm](func(a, b deadline) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.serial, b.serial)) })}
}

// after takes a step when the delay has passed, or sooner if it was due sooner already.
func (c *Cluster) after(delay time.Duration, p *pod, s step) {
	if delay == 0 {
		c.takeStep(p, s)
		return
	}
	at := time.Now().Add(delay)
	if set := c.alarms.due.byKey[alarm{p, s}]; set == nil || at.Before(set.rank.at) {
		c.alarms.serial++
		c.alarms.due.set(alarm{p, s}, deadline{at, c.alarms.serial})
	}
}

func (a *alarms) cancel(p *pod, steps ...step) {
	for _, s := range steps {
		a.due.remove(alarm{p, s})
	}
}

func (a *alarms) arm(ring func()) {
	switch next := a.due.best(); {
	case next == nil:
		a.stop()
	case a.timer == nil || !next.rank.at.Equal(a.armedAt):
		a.stop()
		a.timer, a.armedAt = time.AfterFunc(time.Until(next.rank.at), ring), next.rank.at
	}
}

func (a *alarms) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

func (c *Cluster) ring() {
	// The only error is that the cluster has stopped.
	_ = c.do(func() error {
		c.alarms.stop()
		instant := time.Now()
		for next := c.alarms.due.best(); next != nil && !next.rank.at.After(instant); next = c.alarms.due.best() {
			c.takeStep(next.key.pod, next.key.step)
		}
		return nil
	})
}
