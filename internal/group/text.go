package group

import "fmt"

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
