package screen

import (
	"cmp"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// WaitsAt is Waits as it would have been at another time.
func WaitsAt(waits []*v1.Wait, now time.Time) []string {
	var lines []string
	for _, wait := range waits {
		line, ends, until := "  "+Wait(wait), waitEnds[wait.GetCode()], wait.GetUntil().AsTime()
		switch left := until.Sub(now); {
		case wait.GetUntil() == nil && wait.GetNode() != "" && ends.open != "":
			line += " (" + ends.open + ")"
		case left >= time.Minute:
			line += " (" + cmp.Or(ends.timed, "next try") + " in " + roughly(left) + ", at " + timestamp(until) + ")"
		case left > 0:
			line += " (" + cmp.Or(ends.timed, "next try") + " in " + roughly(left) + ")"
		}
		lines = append(lines, line)
	}
	return lines
}
