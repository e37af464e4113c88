package group

import (
	"cmp"
	"time"
)

// A blocker is recorded only once it has lasted, and less often the longer a drain takes.
const (
	firstReportAfter   = time.Second
	longestReportPause = 15 * time.Second
)

// NextReportAt returns the earliest time at which another blocker of the drain is recorded.
func (d Drain) NextReportAt() time.Time {
	return cmp.Or(d.ReportedAt, d.StartedAt).Add(ExponentialBackoff(firstReportAfter, longestReportPause, d.Reports))
}
