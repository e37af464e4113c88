package admin

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"

	"github.com/drover-project/drover/internal/command/cli/screen"
)

// twice is an input that is read once to be verified, and again to be restored.
type twice struct {
	name   string
	first  io.Reader
	second func() io.Reader
	close  func()
}

func openTwice(path string, stdin io.Reader) (*twice, error) {
	if path == standardStream {
		if screen.IsTerminal(stdin) {
			return nil, errors.New("standard input is a terminal; redirect the backup into it, and use `kubectl exec -i` without -t")
		}
		return copying("standard input", stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return keptIn(file, path, file), nil
	}
	in := copying(path, file)
	closeCopy := in.close
	in.close = func() { closeCopy(); _ = file.Close() }
	return in, nil
}

// copying keeps what a pipe delivers in a nameless file or, in a container that can write none, in memory.
func copying(name string, pipe io.Reader) *twice {
	spool, err := os.CreateTemp("", "drover-restore-")
	if err != nil {
		kept := &bytes.Buffer{}
		return &twice{name: name, first: io.TeeReader(pipe, kept), second: func() io.Reader { return kept }, close: func() {}}
	}
	_ = os.Remove(spool.Name())
	return keptIn(spool, name, io.TeeReader(pipe, spool))
}

func keptIn(file *os.File, name string, first io.Reader) *twice {
	second := func() io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }
	return &twice{name: name, first: first, second: second, close: func() { _ = file.Close() }}
}
