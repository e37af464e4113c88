package why

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const shownNames = 3

// lasting spells a duration in its two largest units.
func lasting(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large, small time.Duration, largeUnit, smallUnit string) string {
		d = d.Round(small)
		if d%large == 0 {
			return fmt.Sprint(int64(d/large), largeUnit)
		}
		return fmt.Sprint(int64(d/large), largeUnit, int64(d%large/small), smallUnit)
	}
	switch {
	case d < time.Second:
		return "under a second"
	case d.Round(time.Second) < time.Minute:
		return d.Round(time.Second).String()
	case d < time.Hour:
		return two(time.Minute, time.Second, "m", "s")
	case d < 2*day:
		return two(time.Hour, time.Minute, "h", "m")
	default:
		return two(day, time.Hour, "d", "h")
	}
}

var zeroUnits = regexp.MustCompile(`\b(\d+h)0m0s\b|\b(\d+h)?(\d+m)0s\b`)

// tidy spells the durations in a service's words as lasting does: 5m, and not 5m0s.
func tidy(text string) string { return zeroUnits.ReplaceAllString(text, "$1$2$3") }

// later is " 5m later", or nothing for what followed at once.
func later(from, to time.Time) string {
	if to.Sub(from) < time.Second {
		return ""
	}
	return " " + lasting(to.Sub(from)) + " later"
}

// after is " after 5m", or nothing for what took no time or whose start is unknown.
func after(from, to time.Time) string {
	if from.IsZero() || to.Sub(from) < time.Second {
		return ""
	}
	return " after " + lasting(to.Sub(from))
}

// since is " for 5m", or nothing for what has only just begun.
func since(from, now time.Time) string { return strings.Replace(after(from, now), "after", "for", 1) }

func moment(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// listed joins the first items of so many, as in "a, b and 3 more".
func listed(items []string, count, shown int) string {
	items = items[:min(len(items), shown):min(len(items), shown)]
	if count > len(items) {
		items = append(items, fmt.Sprint(count-len(items), " more"))
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// capital is for Drover's own words. A user's or a node's name keeps its spelling.
func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

func aside(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
