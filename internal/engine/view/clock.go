package view

import (
	"time"
)

// Now is the time by the log's clock, which is that of the NATS server that leads it. Every deadline goes by it.
func (v *View) Now() time.Time { return v.clock.Now() }

// Skew is how far this machine's clock is ahead of the log's.
func (v *View) Skew() time.Duration { return time.Now().Round(0).Sub(v.Now()) }
