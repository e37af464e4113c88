// Package export is the file that holds one group's history: JSON Lines with a header, a line for each commit, and a
// closing line. docs/replay.md describes it. Every later release has to read what this one writes.
package export

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// format is the newest format of the file that this release reads, and the one that it writes.
	format = 1
	// MaxLineBytes is above the largest commit with every character escaped.
	MaxLineBytes = 8 << 20
)

// Header says where a file is from. Both fields may be empty.
type Header struct {
	Release    string    `json:"release,omitzero"`
	ExportedAt time.Time `json:"exported_at,omitzero"`
}

type firstLine struct {
	Format int `json:"drover_export"`
	Header
}

// laterLine has a commit and its checksum, or the end.
type laterLine struct {
	Commit   jsontext.Value `json:"commit,omitzero"`
	Checksum string         `json:"crc32,omitzero"`
	End      *end           `json:"end,omitzero"`
}

type end struct {
	Commits uint64 `json:"commits"`
}

// Write writes a whole file of one group's commits, oldest first.
func Write(out io.Writer, header Header, commits []*v1.Commit) error {
	w := NewWriter(out, header)
	for _, commit := range commits {
		if err := w.Add(commit); err != nil {
			return err
		}
	}
	return w.Finish()
}

// Writer writes a file commit by commit. Until Finish, the file counts as cut short.
type Writer struct {
	out     io.Writer
	header  Header
	commits uint64
}

// NewWriter writes nothing before the first commit.
func NewWriter(out io.Writer, header Header) *Writer { return &Writer{out: out, header: header} }

// Add writes a commit without its secrets. It does not fold it: a history that can't be folded is the one to report.
func (w *Writer) Add(commit *v1.Commit) error {
	commit, err := withoutSecrets(commit)
	if err != nil {
		return err
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(commit)
	if err != nil {
		return fmt.Errorf("version %d: %w", commit.GetVersion(), err)
	}
	if w.commits++; w.commits == 1 {
		if err := w.writeLine(firstLine{format, w.header}); err != nil {
			return err
		}
	}
	return w.writeLine(laterLine{Commit: text, Checksum: checksum(text)})
}

// Finish writes the closing line.
func (w *Writer) Finish() error {
	if w.commits == 0 {
		return errors.New("the history has no commit")
	}
	return w.writeLine(laterLine{End: &end{Commits: w.commits}})
}

// writeLine keeps to printable ASCII, which steers no terminal and survives any shell's idea of an encoding.
func (w *Writer) writeLine(value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	line := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if r < unicode.MaxASCII {
			line = append(line, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	if len(line) >= MaxLineBytes {
		return fmt.Errorf("commit %d needs a line of more than %d MiB, which no release would read", w.commits, MaxLineBytes>>20)
	}
	_, err = w.out.Write(append(line, '\n'))
	return err
}

// checksum is of the canonical form of valid JSON (RFC 8785), so that a file may pass through a tool such as jq.
func checksum(text jsontext.Value) string {
	text = text.Clone()
	_ = text.Canonicalize()
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
}
