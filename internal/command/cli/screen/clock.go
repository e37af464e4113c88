package screen

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Clock is what ages and times to come are counted from. A replay stops it in the past.
type Clock struct{ StoppedAt time.Time }

// Running shows the present.
var Running Clock

// Now returns the clock's time.
func (c Clock) Now() time.Time {
	if c.StoppedAt.IsZero() {
		return time.Now()
	}
	return c.StoppedAt
}

// Age says how long ago something was, as kubectl does.
func (c Clock) Age(at *timestamppb.Timestamp) string {
	return duration.HumanDuration(max(0, c.Now().Sub(at.AsTime())))
}

// When spells a time that has passed on the user's clock, and how long ago it was.
func (c Clock) When(at *timestamppb.Timestamp) string {
	return fmt.Sprintf("%s (%s ago)", timestamp(at.AsTime()), c.Age(at))
}

// Moment spells a time to come on the user's clock, and how far off it is.
func (c Clock) Moment(at time.Time) string {
	return fmt.Sprintf("%s (in %s)", timestamp(at), roughly(at.Sub(c.Now())))
}

func timestamp(at time.Time) string { return at.In(time.Local).Format(time.RFC3339) }

// roughly rounds up, so that a time that was just set two hours ahead doesn't show as 119m.
func roughly(left time.Duration) string {
	return duration.HumanDuration(max(0, left) + time.Second - 1)
}
