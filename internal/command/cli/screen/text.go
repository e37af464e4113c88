// Package screen lays out text for people: tables, and progress that is redrawn on a terminal.
// It treats all text as untrusted, so that none of it can move the cursor or forge a line.
package screen

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// IsControl reports whether a terminal would act on r, or reorder or break a line for it, instead of showing it.
func IsControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clean returns text as one line in which control characters are escaped, as in a Go string.
func Clean(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if IsControl(r) {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

// Printer writes clean lines, and remembers the first that could not be written.
type Printer struct {
	out io.Writer
	err error
}

// NewPrinter returns a Printer that writes to out.
func NewPrinter(out io.Writer) *Printer { return &Printer{out: out} }

// Linef writes one line.
func (p *Printer) Linef(format string, args ...any) {
	p.Raw(strings.TrimRight(Clean(fmt.Sprintf(format, args...)), " ") + "\n")
}

// Raw writes text that its caller has made safe.
func (p *Printer) Raw(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.out, text)
	}
}

// Err returns the first error in writing.
func (p *Printer) Err() error { return p.err }

// Duration spells d as a file would, without units that are zero at its end.
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func width(text string) int { return utf8.RuneCountInString(text) }
