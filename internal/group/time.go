package group

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Deadlines tells a decision which times have come, and remembers when to decide again.
//
// Everywhere in Drover the zero time means that there is no such deadline: it is never reached, and nothing waits for it.
type Deadlines struct {
	Now time.Time
	// Next is the earliest time that the decision waits for.
	Next time.Time
}

// WakeAt asks for another decision no later than at.
func (d *Deadlines) WakeAt(at time.Time) { d.Next = Earlier(d.Next, at) }

// Before reports whether the deadline is still ahead. If it is, it asks for another decision then.
func (d *Deadlines) Before(deadline time.Time) bool {
	ahead := d.Now.Before(deadline)
	if ahead {
		d.WakeAt(deadline)
	}
	return ahead
}

// Reached reports whether the deadline has come. If it is still ahead, it asks for another decision then.
func (d *Deadlines) Reached(deadline time.Time) bool {
	return !deadline.IsZero() && !d.Before(deadline)
}

// Earlier returns the earlier of two deadlines. If one is zero, it returns the other.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times. If one is zero, it returns the other.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// TolerableSkew is how far another clock may be from the log's before Drover reports it.
const TolerableSkew = 30 * time.Second

// TimeOf returns the zero time for a timestamp that is absent.
func TimeOf(at *timestamppb.Timestamp) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.AsTime()
}

// OrDefault returns a configured duration, or fallback where none is set.
func OrDefault(configured *durationpb.Duration, fallback time.Duration) time.Duration {
	if configured == nil {
		return fallback
	}
	return configured.AsDuration()
}

// ExponentialBackoff returns first, doubled once for each earlier round, and at most longest.
func ExponentialBackoff(first, longest time.Duration, earlierRounds int) time.Duration {
	for ; earlierRounds > 0 && first < longest; earlierRounds-- {
		first = min(first, longest/2+1) * 2
	}
	return min(first, longest)
}
