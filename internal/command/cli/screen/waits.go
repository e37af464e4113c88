package screen

import (
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// NeedsPerson marks a wait that may last until somebody acts.
const NeedsPerson = "needs a person"

// Wait returns a wait as a line that doesn't change with time.
func Wait(wait *v1.Wait) string { return waitLine(wait, "") }

// Wait returns a wait as a line, with the time that is left until its deadline.
func (c Clock) Wait(wait *v1.Wait) string {
	until := wait.GetUntil().AsTime()
	left := until.Sub(c.Now())
	if left <= 0 {
		return waitLine(wait, wait.GetNoDeadlineNote())
	}
	deadline := wait.GetDeadlineAction() + " in " + roughly(left)
	if left >= time.Minute {
		deadline += ", at " + timestamp(until)
	}
	return waitLine(wait, deadline)
}

// Waits returns an indented line for each wait.
func (c Clock) Waits(waits []*v1.Wait) (lines []string) {
	for _, wait := range waits {
		lines = append(lines, "  "+c.Wait(wait))
	}
	return lines
}

func waitLine(wait *v1.Wait, note string) string {
	if wait.GetSeverity() == v1.Wait_NEEDS_PERSON {
		note = group.Join(NeedsPerson, "; ", note)
	}
	line := group.Join(wait.GetCode(), " ", wait.GetNode()) + ": " + wait.GetMessage()
	if note != "" {
		line += " (" + note + ")"
	}
	return line
}
