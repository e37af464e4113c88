package admin

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"

	"github.com/drover-project/drover/internal/command/cli/screen"
)

// rereadable is an input that is read once to be verified, and again to be restored.
type rereadable struct {
	name   string
	first  io.Reader
	second func() io.Reader
	close  func()
}

func openRereadable(path string, stdin io.Reader) (*rereadable, error) {
	if path == standardStream {
		if screen.IsTerminal(stdin) {
			return nil, errors.New("standard input is a terminal; redirect the backup into it, and use `kubectl exec -i` without -t")
		}
		return spooled("standard input", stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return backedByFile(file, path, file), nil
	}
	in := spooled(path, file)
	closeCopy := in.close
	in.close = func() { closeCopy(); _ = file.Close() }
	return in, nil
}

// spooled copies a pipe to an unlinked temporary file as it is read, or to memory if no file can be created.
func spooled(name string, pipe io.Reader) *rereadable {
	spool, err := os.CreateTemp("", "drover-restore-")
	if err != nil {
		kept := &bytes.Buffer{}
		return &rereadable{name: name, first: io.TeeReader(pipe, kept), second: func() io.Reader { return kept }, close: func() {}}
	}
	_ = os.Remove(spool.Name())
	return backedByFile(spool, name, io.TeeReader(pipe, spool))
}

func backedByFile(file *os.File, name string, first io.Reader) *rereadable {
	second := func() io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }
	return &rereadable{name: name, first: first, second: second, close: func() { _ = file.Close() }}
}
