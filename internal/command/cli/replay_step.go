package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/explain/replay"
)

const stepMoves = "n (next), p (previous), ] or [ (a user's change), first, last, a version, a time, or q"

// stepper is the state of --step: a position in a history, which the user moves.
type stepper struct {
	*replayRun

	tape *replay.Tape
	here replay.Step
}

// stepThrough runs --step. If a line is damaged, it offers the commits before that line and reports the damage at the end.
func (r *replayRun) stepThrough(commits replay.History) error {
	tape, loadErr := replay.Load(commits)
	if tape.Last() == 0 {
		return loadErr
	}
	if r.at == "" {
		r.moment.Version = tape.First()
	}
	here, err := tape.At(r.moment)
	if err != nil {
		return cmp.Or(loadErr, err)
	}
	s := &stepper{replayRun: r, tape: tape, here: here}
	keyboard, _ := r.cmd.InOrStdin().(*os.File)
	display, _ := r.cmd.OutOrStdout().(*os.File)
	err = r.readFile("-", func(_ string, in io.Reader) error {
		if screen.IsTerminal(r.cmd.InOrStdin()) && screen.NewLive(r.cmd.OutOrStdout()).Terminal() && r.format == formatTable {
			return s.followKeys(bufio.NewReader(in), keyboard, display)
		}
		return s.followLines(in)
	})
	return cmp.Or(err, loadErr)
}

// move goes where one of stepMoves says, or stays and says why not.
func (s *stepper) move(to string) (err error) {
	var moment replay.Moment
	switch version := s.here.Group.Version; strings.ToLower(to) {
	case "", "n", "next":
		moment.Version = version + 1
		if version == s.tape.Last() {
			return errors.New("this is the last version")
		}
	case "p", "previous":
		if moment.Version = version - 1; version == s.tape.First() {
			return errors.New("this is the first version")
		}
	case "]":
		if moment.Version = s.tape.UserChange(version, 1); moment.Version == 0 {
			return errors.New("no user changed the group after this")
		}
	case "[":
		if moment.Version = s.tape.UserChange(version, -1); moment.Version == 0 {
			return errors.New("no user changed the group before this")
		}
	case "first":
		moment.Version = s.tape.First()
	case "last":
		moment.Version = s.tape.Last()
	default:
		if moment, err = parsePast(to, time.Now()); err != nil {
			return fmt.Errorf("%.80q is no move; use %s", to, stepMoves)
		}
	}
	there, err := s.tape.At(moment)
	if err == nil {
		s.here = there
	}
	return err
}

// print leaves out the spec, which seldom changes and is a page long.
func (s *stepper) print(to *screen.Printer) error {
	c := *s.call
	c.stdout = to
	return s.here.Try(func() error {
		if c.format != formatTable {
			return c.showItem(momentOf(s.here))
		}
		p := newPastView(c, s.here, s.here.Time())
		p.printCommit(fmt.Sprintf(" of %d", s.tape.Last()))
		p.printState()
		p.printAllNodes()
		to.Linef("")
		return nil
	})
}

func (s *stepper) followLines(in io.Reader) error {
	s.stderr.Linef("Give one move on each line: %s.", stepMoves)
	lines := bufio.NewScanner(in)
	err := s.print(s.stdout)
	for err == nil && s.stdout.Err() == nil && lines.Scan() {
		to := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		if strings.EqualFold(to, "q") || strings.EqualFold(to, "quit") {
			return nil
		}
		if refused := s.move(to); refused != nil {
			s.stderr.Linef("%s", refused)
		} else {
			err = s.print(s.stdout)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.New("standard input has a line that is too long for a move; use " + stepMoves)
	}
	return cmp.Or(err, lines.Err())
}
