// Package export is the file that holds one group's history: JSON Lines with a header, a line for each commit, and a
// closing line. docs/replay.md describes it. Every later release has to read what this one writes.
package export

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/explain/replay"
)

const (
	// format is the newest format of the file that this release reads. Only a history that starts from a checkpoint needs it,
	// so a whole one is written in wholeFormat, which earlier releases read too.
	format, wholeFormat = 2, 1
	// MaxLineBytes is above the largest commit with every character escaped.
	MaxLineBytes = 8 << 20
)

// Header says where a file is from. Both fields may be empty.
type Header struct {
	Release    string    `json:"release,omitzero"`
	ExportedAt time.Time `json:"exported_at,omitzero"`
}

type headerLine struct {
	Format int `json:"drover_export"`
	Header
}

// bodyLine has a commit or a checkpoint with its checksum, or the end.
type bodyLine struct {
	Commit     jsontext.Value `json:"commit,omitzero"`
	Checkpoint jsontext.Value `json:"checkpoint,omitzero"`
	Checksum   string         `json:"crc32,omitzero"`
	End        *end           `json:"end,omitzero"`
}

type end struct {
	Commits uint64 `json:"commits"`
}

// Write writes one group's commits, oldest first and without their secrets, and returns how many there were. It does
// not fold them, because a history that can't be folded is the one that a bug report needs.
func Write(out io.Writer, header Header, history replay.History) (count int, err error) {
	begun := false
	for record, err := range history {
		if err == nil && !begun {
			err = writeHeader(out, header, record)
		}
		if err == nil {
			err = writeRecord(out, record)
		}
		if err != nil {
			return count, err
		}
		if begun = true; record.State == nil {
			count++
		}
	}
	if !begun {
		return 0, errors.New("the history has no commit")
	}
	return count, writeLine(out, bodyLine{End: &end{Commits: uint64(count)}})
}

func writeHeader(out io.Writer, header Header, first replay.Record) error {
	if first.State != nil {
		return writeLine(out, headerLine{format, header})
	}
	return writeLine(out, headerLine{wholeFormat, header})
}

func writeRecord(out io.Writer, record replay.Record) error {
	var line bodyLine
	content, text := proto.Message(record.Commit), &line.Commit
	if record.State != nil {
		content, text = record.State.Checkpoint(), &line.Checkpoint
	}
	content, err := withoutSecrets(content)
	if err == nil {
		*text, err = protojson.MarshalOptions{UseProtoNames: true}.Marshal(content)
	}
	if err == nil {
		line.Checksum = checksum(*text)
		err = writeLine(out, line)
	}
	if _, ofFile := errors.AsType[*fs.PathError](err); err != nil && !ofFile {
		return fmt.Errorf("version %d: %w", record.Commit.GetVersion(), err)
	}
	return err
}

// writeLine escapes all but printable ASCII, so that the line can't control a terminal and survives any shell's encoding.
func writeLine(out io.Writer, value any) error {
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
		return fmt.Errorf("it needs a line of more than %d MiB, which no release would read", MaxLineBytes>>20)
	}
	_, err = out.Write(append(line, '\n'))
	return err
}

// checksum is of the canonical form of valid JSON (RFC 8785), so that a file may pass through a tool such as jq.
func checksum(text jsontext.Value) string {
	text = text.Clone()
	_ = text.Canonicalize()
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
}
