package why

import (
	"fmt"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/drover-project/drover/internal/group"
)

const shownNames = 3

// elapsed formats the time between two events, as in " after %s". It returns "" for under a second, or an unknown start.
func elapsed(format string, from, to time.Time) string {
	if from.IsZero() || to.Sub(from) < time.Second {
		return ""
	}
	return fmt.Sprintf(format, group.RoughDuration(to.Sub(from)))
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
