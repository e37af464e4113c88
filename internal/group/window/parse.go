package window

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A replay, or an image without zone files, has to come to the same times.

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Report hears of each thing that is wrong, with its field's path below the window.
type Report func(field, format string, args ...any)

// Parse returns nil for no window. What it returns after a report is of no use.
func Parse(written *v1.MaintenanceWindow, report Report) *Window {
	if written == nil {
		return nil
	}
	w := &Window{duration: DefaultDuration, zone: time.UTC}
	if start, ok := parseAny(written.GetStartTime(), "15:04", "15:04:00"); ok {
		w.hour, w.minute = start.Hour(), start.Minute()
	} else {
		report("start_time", `%.40q is no time of day; write it as "22:30", on a 24-hour clock`, written.GetStartTime())
	}
	if written.GetDuration() != nil {
		w.duration = written.GetDuration().AsDuration()
	}
	if w.duration < time.Minute || w.duration > longestDays*24*time.Hour {
		report("duration", "%s is out of range; use 1m to 7d", w.duration)
	}
	for i, name := range written.GetDays() {
		day, ok := parseDay(name)
		if !ok {
			report(fmt.Sprintf("days[%d]", i), "%.40q is no day of the week; use one such as Saturday or sat", name)
		}
		w.days = append(w.days, day)
	}
	// "Local" would be another zone on each machine.
	if zone, err := time.LoadLocation(written.GetTimeZone()); err == nil && zone != time.Local {
		w.zone = zone
	} else {
		report("time_zone", "%.80q is no time zone; use a name such as Europe/Amsterdam or UTC", written.GetTimeZone())
	}
	for i, exclusion := range written.GetExclusions() {
		w.exclusions = append(w.exclusions, w.parseExclusion(exclusion, func(field, format string, args ...any) {
			report(fmt.Sprintf("exclusions[%d].%s", i, field), format, args...)
		}))
	}
	return w
}

func (w *Window) parseExclusion(written *v1.MaintenanceExclusion, report Report) span {
	const advice = "%.40q is no date or time; write it as 2026-12-24 or 2026-12-24T18:00"
	start, ok := w.parseMoment(written.GetStart(), 0)
	if !ok {
		report("start", advice, written.GetStart())
	}
	endText := written.GetEnd()
	if endText == "" {
		endText = start.In(w.zone).Format(time.DateOnly)
	}
	end, endOK := w.parseMoment(endText, 1)
	if !endOK {
		report("end", advice, endText)
	} else if ok && !end.After(start) {
		report("end", "it is not after start; correct one of them")
	}
	return span{start, end}
}

// parseMoment takes a bare date for the midnight that is so many days after its start.
func (w *Window) parseMoment(text string, days int) (time.Time, bool) {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	if date, ok := parseAny(text, time.DateOnly); ok {
		return inZone(date.AddDate(0, 0, days), w.zone), true
	}
	if onClock, ok := parseAny(text, "2006-01-02T15:04", "2006-01-02T15:04:05"); ok {
		return inZone(onClock, w.zone), true
	}
	return parseAny(text, time.RFC3339, "2006-01-02T15:04Z07:00")
}

func parseAny(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func parseDay(name string) (time.Weekday, bool) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(name) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(name)) {
			return day, true
		}
	}
	return 0, false
}
