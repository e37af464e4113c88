package view

import (
	"time"

	"github.com/drover-project/drover/internal/platform/clock"
)

// Now is the time by the log's clock, which is that of the NATS server that leads it. Every deadline goes by it.
func (v *View) Now() time.Time { return v.clock.Now() }

// Skew is how far this machine's clock is ahead of the log's.
func (v *View) Skew() time.Duration { return time.Now().Add(v.localSkew).Round(0).Sub(v.Now()) }

// SkewLocalClock makes the view that of a machine whose clock is ahead, for the simulation. Call it before anything else.
func (v *View) SkewLocalClock(ahead time.Duration) {
	v.localSkew, v.clock = ahead, clock.NewRemote(time.Now().Add(ahead))
}
