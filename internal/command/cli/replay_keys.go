package cli

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/drover-project/drover/internal/command/cli/screen"
)

const (
	// These enter and leave the alternate screen, with line wrapping and the cursor turned off.
	enterScreen, leaveScreen = "\x1b[?1049h\x1b[?7l\x1b[?25l", "\x1b[?25h\x1b[?7h\x1b[?1049l"
	cursorHome, eraseLine    = "\x1b[H", "\x1b[2K"
	reversed, plain          = "\x1b[7m", "\x1b[m"

	escape, interrupt, endOfInput, backspace = "\x1b", "\x03", "\x04", "\x7f"

	keyHelp = "←/→ commit  [/] user's change  g/G ends  NUMBER+Enter  ↑/↓ scroll  q quit"
)

// keyMoves has the escape sequences of keys without their first two bytes, which differ from terminal to terminal.
var keyMoves = map[string]string{
	escape + "C": "n", "n": "n", "l": "n", " ": "n",
	escape + "D": "p", "p": "p", "h": "p",
	"]": "]", "[": "[",
	escape + "H": "first", escape + "1~": "first", "g": "first",
	escape + "F": "last", escape + "4~": "last", "G": "last",
}

func (s *stepper) followKeys(keys *bufio.Reader, keyboard, display *os.File) error {
	before, err := term.MakeRaw(int(keyboard.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(keyboard.Fd()), before) }()
	s.stdout.Raw(enterScreen)
	defer s.stdout.Raw(leaveScreen)

	var typed, complaint string
	for top := 0; s.stdout.Err() == nil; {
		var page strings.Builder
		if err := s.print(screen.NewPrinter(&page)); err != nil {
			return err
		}
		lines, rows := strings.Split(strings.TrimSpace(page.String()), "\n"), rowsOf(display)-1
		top = max(0, min(top, len(lines)-rows))
		footer := keyHelp
		if typed != "" {
			footer = "go to version " + typed
		} else if complaint != "" {
			footer, complaint = complaint, ""
		}
		s.draw(lines[top:], rows, footer)

		key, err := readKey(keys)
		if errors.Is(err, io.EOF) || key == "q" || key == interrupt || key == endOfInput {
			return nil
		} else if err != nil {
			return err
		}
		move := keyMoves[key]
		switch key {
		case "0", "1", "2", "3", "4", "5", "6", "7", "8", "9":
			typed += key
			continue
		case backspace, "\b":
			typed = typed[:max(0, len(typed)-1)]
			continue
		case "\r", "\n":
			if move = typed; typed == "" {
				move = "n"
			}
		case escape + "A", "k":
			top--
		case escape + "B", "j":
			top++
		case escape + "5~":
			top -= rows
		case escape + "6~":
			top += rows
		}
		if typed = ""; move != "" {
			if refused := s.move(move); refused != nil {
				complaint = refused.Error()
			}
		}
	}
	return nil
}

func rowsOf(display *os.File) int {
	if _, rows, err := term.GetSize(int(display.Fd())); err == nil && rows > 1 {
		return rows
	}
	return 24
}

// draw takes lines that a Printer has cleaned.
func (s *stepper) draw(lines []string, rows int, footer string) {
	var frame strings.Builder
	frame.WriteString(cursorHome)
	for i := range rows {
		frame.WriteString(eraseLine)
		if i < len(lines) {
			frame.WriteString(lines[i])
		}
		frame.WriteString("\r\n")
	}
	s.stdout.Raw(frame.String() + eraseLine + reversed + screen.Clean(footer) + plain)
}

// readKey reads one key press. An escape byte is the Escape key unless more bytes arrived with it.
func readKey(keys *bufio.Reader) (string, error) {
	first, _, err := keys.ReadRune()
	key := string(first)
	if err != nil || key != escape || keys.Buffered() < 2 {
		return key, err
	}
	_, err = keys.Discard(1)
	for last := byte(0); err == nil && last < '@' && keys.Buffered() > 0; key += string(rune(last)) {
		last, err = keys.ReadByte()
	}
	return key, err
}
