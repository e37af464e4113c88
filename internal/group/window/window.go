// Package window says when a group's maintenance window is open.
package window

import (
	"slices"
	"time"
)

const (
	// DefaultDuration is that of a window that names none.
	DefaultDuration = 4 * time.Hour
	longestDays     = 7
)

// Window opens at a time on the clock of its zone, and stays open for a length of real time. A nil Window is always open.
type Window struct {
	hour, minute int
	duration     time.Duration
	// days is empty for every day.
	days       []time.Weekday
	zone       *time.Location
	exclusions []span
}

type span struct{ start, end time.Time }

func (s span) holds(t time.Time) bool { return !t.Before(s.start) && t.Before(s.end) }

// NextOpen returns t if the window is open then, and otherwise when it next opens.
func (w *Window) NextOpen(t time.Time) time.Time {
	if w == nil {
		return t
	}
	for {
		if i := slices.IndexFunc(w.exclusions, func(s span) bool { return s.holds(t) }); i >= 0 {
			t = w.exclusions[i].end
			continue
		}
		opening := w.opening(t)
		if opening.holds(t) {
			return t.UTC()
		}
		t = opening.start
	}
}

// MayClose returns the first time after t at which a window that is open at t may be closed. It is zero for never.
func (w *Window) MayClose(t time.Time) time.Time {
	if w == nil {
		return time.Time{}
	}
	end := w.opening(t).end
	for _, exclusion := range w.exclusions {
		if exclusion.start.After(t) && exclusion.start.Before(end) {
			end = exclusion.start
		}
	}
	return end.UTC()
}

// opening returns the first one that ends after t, whatever the exclusions say.
func (w *Window) opening(t time.Time) span {
	year, month, today := t.In(w.zone).Date()
	for day := today - longestDays - 1; ; day++ {
		onClock := time.Date(year, month, day, w.hour, w.minute, 0, 0, time.UTC)
		start := inZone(onClock, w.zone)
		if end := start.Add(w.duration); end.After(t) && (len(w.days) == 0 || slices.Contains(w.days, onClock.Weekday())) {
			return span{start, end}
		}
	}
}

// inZone returns when a zone's clock shows what onClock does in UTC. A time that summer time skips comes that much
// later, and one that the clock shows twice is the first. time.Date promises neither.
func inZone(onClock time.Time, zone *time.Location) time.Time {
	by := func(reference time.Time) time.Time {
		_, offset := reference.In(zone).Zone()
		return onClock.Add(-time.Duration(offset) * time.Second)
	}
	before, after := by(onClock.Add(-24*time.Hour)), by(onClock.Add(24*time.Hour))
	if !by(before).Equal(before) && by(after).Equal(after) {
		return after
	}
	return before
}
