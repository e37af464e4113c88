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

	"github.com/drover-project/drover/internal/explain/replay"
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

type headerLine struct {
	Format int `json:"drover_export"`
	Header
}

// bodyLine has a commit and its checksum, or the end.
type bodyLine struct {
	Commit   jsontext.Value `json:"commit,omitzero"`
	Checksum string         `json:"crc32,omitzero"`
	End      *end           `json:"end,omitzero"`
}

type end struct {
	Commits uint64 `json:"commits"`
}

// Write writes one group's commits, oldest first and without their secrets, and returns how many there were. It does
// not fold them, because a history that can't be folded is the one that a bug report needs.
func Write(out io.Writer, header Header, history replay.History) (count int, err error) {
	for record, err := range history {
		if err == nil && count == 0 {
			err = writeLine(out, headerLine{format, header}, 1)
		}
		if err == nil {
			err = writeCommit(out, record.Commit, count+1)
		}
		if err != nil {
			return count, err
		}
		count++
	}
	if count == 0 {
		return 0, errors.New("the history has no commit")
	}
	return count, writeLine(out, bodyLine{End: &end{Commits: uint64(count)}}, count)
}

func writeCommit(out io.Writer, commit *v1.Commit, number int) error {
	commit, err := withoutSecrets(commit)
	if err != nil {
		return err
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(commit)
	if err != nil {
		return fmt.Errorf("version %d: %w", commit.GetVersion(), err)
	}
	return writeLine(out, bodyLine{Commit: text, Checksum: checksum(text)}, number)
}

// writeLine escapes all but printable ASCII, so that the line can't control a terminal and survives any shell's encoding.
func writeLine(out io.Writer, value any, number int) error {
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
		return fmt.Errorf("commit %d needs a line of more than %d MiB, which no release would read", number, MaxLineBytes>>20)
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
