package screen

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	cursorUp   = "\x1b[%dA"
	eraseBelow = "\x1b[J"
	// With the terminal's own wrapping off, a line of wide characters still takes one row.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"

	continuation = "    "
	narrowest    = 16
)

// Live is output whose last lines are redrawn, if it goes to a terminal. It is not safe for concurrent use.
type Live struct {
	out *Printer
	// size is nil unless out is a terminal.
	size  func() (columns, rows int)
	block []string
	drawn int
}

// NewLive returns a Live that writes to out.
func NewLive(out io.Writer) *Live {
	live := &Live{out: NewPrinter(out)}
	if file, ok := out.(*os.File); ok && IsTerminal(file) && os.Getenv("TERM") != "dumb" {
		live.size = func() (int, int) {
			if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns >= narrowest && rows > 1 {
				return columns, rows
			}
			return 80, 24
		}
	}
	return live
}

// Terminal reports whether Draw shows anything.
func (l *Live) Terminal() bool { return l.size != nil }

// Err returns the first error in writing.
func (l *Live) Err() error { return l.out.Err() }

// Linef writes a line that stays, above the redrawn ones.
func (l *Live) Linef(format string, args ...any) {
	block := l.block
	l.Draw(nil)
	l.out.Linef(format, args...)
	l.Draw(block)
}

// Draw replaces the redrawn lines. Nil removes them.
func (l *Live) Draw(block []string) {
	if !l.Terminal() || l.drawn == 0 && len(block) == 0 {
		return
	}
	columns, height := l.size()
	var rows []string
	for _, line := range block {
		rows = append(rows, wrap(Clean(line), columns)...)
	}
	// The cursor can't go back to rows that have scrolled away.
	rows = rows[:min(len(rows), height-1)]

	frame := "\r"
	if l.drawn > 0 {
		frame += fmt.Sprintf(cursorUp, l.drawn)
	}
	frame += eraseBelow
	if len(rows) > 0 {
		frame += wrapOff + strings.Join(rows, "\n") + "\n" + wrapOn
	}
	l.out.Raw(frame)
	l.block, l.drawn = block, len(rows)
}

func wrap(line string, columns int) []string {
	var rows []string
	rest := []rune(line)
	for len(rest) > columns {
		cut := columns
		for cut > columns/2 && rest[cut] != ' ' {
			cut--
		}
		if rest[cut] != ' ' {
			cut = columns
		}
		rows = append(rows, string(rest[:cut]))
		rest = []rune(continuation + strings.TrimLeft(string(rest[cut:]), " "))
	}
	return append(rows, string(rest))
}

// IsTerminal reports whether a command's input or output is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
