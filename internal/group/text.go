package group

import (
	"fmt"
	"strings"
	"time"
)

// ShortError returns another system's error as valid text that is short enough for an event.
func ShortError(err error) string { return fmt.Sprintf("%.500s", string([]rune(err.Error()))) }

// Plural returns a count with its noun, as in "1 node" and "2 nodes".
func Plural[N int | int32 | int64](count N, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// Join returns the text, followed by the separator and the suffix if there is a suffix.
func Join(text, separator, suffix string) string {
	if suffix == "" {
		return text
	}
	return text + separator + suffix
}

// SomeOf lists up to limit names, and says how many more there are out of count.
func SomeOf(names []string, count, limit int) string {
	shown := names[:min(len(names), limit)]
	if count > len(shown) {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), count-len(shown))
	}
	return strings.Join(shown, ", ")
}

// RoughDuration spells a duration in its two largest units.
func RoughDuration(d time.Duration) string {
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

// List returns "a, b or c", or the same with another conjunction.
func List(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}
