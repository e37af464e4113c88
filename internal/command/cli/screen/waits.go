package screen

import (
	"cmp"
	"strings"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// waitEnds has, by a wait's code, what happens at its time, and what ends it if it has none.
var waitEnds = map[string]struct{ timed, open string }{
	"DrainBlocked":         {"the drain times out", "no time limit"},
	"NodeDraining":         {"the drain times out", ""},
	"NodeStarting":         {"the wait ends", ""},
	"JoinFailing":          {"replaced unless it is ready", ""},
	"NodeRestarting":       {"replaced unless it is back", ""},
	"NodeNotReady":         {"repair is due", ""},
	"NodeUnhealthy":        {"repair is due", ""},
	"RepairBraked":         {"", "until enough nodes recover"},
	"MaintenanceScheduled": {"it starts", ""},
	"MaintenanceWindow":    {"it opens", ""},
	"ImageOffered":         {"it may be taken", ""},
	"OutOfStock":           {"it may grow again", ""},
}

// Wait says what one thing that holds a group is. Its text doesn't change with time.
func Wait(wait *v1.Wait) string {
	return strings.TrimSpace(wait.GetCode()+" "+wait.GetNode()) + ": " + wait.GetMessage()
}

// Waits lists all that holds a group, indented, each with until when.
func (c Clock) Waits(waits []*v1.Wait) []string {
	var lines []string
	for _, wait := range waits {
		line := "  " + Wait(wait)
		if end := c.endOf(wait); end != "" {
			line += " (" + end + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func (c Clock) endOf(wait *v1.Wait) string {
	ends, until := waitEnds[wait.GetCode()], wait.GetUntil().AsTime()
	switch left := until.Sub(c.Now()); {
	case wait.GetUntil() == nil && wait.GetNode() != "":
		return ends.open
	case left <= 0:
		return ""
	default:
		text := cmp.Or(ends.timed, "next try") + " in " + roughly(left)
		if left >= time.Minute {
			text += ", at " + timestamp(until)
		}
		return text
	}
}
