package why

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const shownNames = 3

// formatDuration spells a duration in its two largest units.
func formatDuration(d time.Duration) string {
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

// elapsed formats the time between two events, as in " after %s". It returns "" for under a second, or an unknown start.
func elapsed(format string, from, to time.Time) string {
	if from.IsZero() || to.Sub(from) < time.Second {
		return ""
	}
	return fmt.Sprintf(format, formatDuration(to.Sub(from)))
}

// joinFirst joins the first few items out of count, as in "a, b and 3 more".
func joinFirst(items []string, count, shown int) string {
	items = items[:min(len(items), shown):min(len(items), shown)]
	if count > len(items) {
		items = append(items, fmt.Sprint(count-len(items), " more"))
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// capitalize must not be given text that starts with a user's or a node's name.
func capitalize(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

func inParens(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
