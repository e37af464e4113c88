package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/config/protofile"
)

const timeForms = "a duration from now such as 90m or 2d, or a time such as 22:30, 2026-12-24T18:00 or 2026-12-24T18:00Z"

var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// parseMoment reads a flag's TIME or DURATION. A time without an offset is on now's clock, and one without a date is
// the next such.
func parseMoment(flag, text string, now time.Time) (time.Time, error) {
	at, ok := readMoment(strings.TrimSpace(text), now)
	switch {
	case !ok:
		return at, fmt.Errorf("--%s %.80q is neither a time nor a duration with a unit; use %s", flag, text, timeForms)
	case at.Before(now.Truncate(time.Minute)):
		return at, fmt.Errorf("--%s %q is in the past, since it is now %s; use a later time", flag, text, now.Format(time.RFC3339))
	case at.After(now.AddDate(1, 0, 0)):
		return at, fmt.Errorf("--%s %q is more than a year ahead; use an earlier time", flag, text)
	default:
		return at, nil
	}
}

func readMoment(text string, now time.Time) (time.Time, bool) {
	if strings.EqualFold(text, "now") {
		return now, true
	}
	if d, err := protofile.ParseDuration(text); err == nil {
		return now.Add(d), true
	}
	// Drover's own messages spell a time as "2026-12-24 18:00 UTC".
	text, utc := strings.CutSuffix(strings.ToUpper(text), " UTC")
	if utc {
		now = now.UTC()
	}
	if clock, err := time.Parse("15:04", text); err == nil {
		year, month, day := now.Date()
		if clock.Hour()*60+clock.Minute() < now.Hour()*60+now.Minute() {
			day++
		}
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, now.Location()), true
	}
	for _, layout := range timeLayouts {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}
