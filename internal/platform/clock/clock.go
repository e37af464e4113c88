// Package clock keeps the time of another machine.
package clock

import (
	"sync/atomic"
	"time"
)

// Remote is another machine's clock as this process knows it. It runs on the monotonic clock, so that setting this machine's
// clock doesn't move it, and each answer from the other corrects it. It is safe for concurrent use.
type Remote struct {
	began  time.Time
	offset atomic.Int64
}

// NewRemote returns a clock that shows this machine's time until its first correction.
func NewRemote() *Remote { return &Remote{began: time.Now()} }

// Now returns the other machine's time.
func (r *Remote) Now() time.Time { return r.at(time.Now()).Add(time.Duration(r.offset.Load())) }

func (r *Remote) at(local time.Time) time.Time { return r.began.Round(0).Add(local.Sub(r.began)) }

// Correct takes an answer that has just come to a question which was asked at a local time. The answer's time is rounded
// down to a precision. The clock moves by the least that agrees with it, so one that is right stays as it is.
func (r *Remote) Correct(asked, answer time.Time, precision time.Duration) {
	least, most := answer.Sub(r.at(time.Now())), answer.Add(precision).Sub(r.at(asked))
	r.offset.Store(int64(min(max(time.Duration(r.offset.Load()), least), most)))
}
