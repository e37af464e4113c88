package export

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const copyAgain = "copy or export it again"

// Reader reads a file in UTF-8 or, after a byte order mark, UTF-16. It holds one line at a time.
type Reader struct {
	Header

	lines *bufio.Scanner
	line  int
	// version is that of the last record, and commits counts those that were commits.
	version, commits uint64
}

// NewReader reads the header. Its errors, and those of Records, are of type *replay.LineError.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{lines: bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))}
	r.lines.Buffer(nil, MaxLineBytes)
	if err := r.readHeader(); err != nil {
		return nil, &replay.LineError{Line: max(r.line, 1), Err: err}
	}
	return r, nil
}

func (r *Reader) readHeader() error {
	text, err := r.nextLine()
	switch {
	case err != nil:
		return err
	case text == nil:
		return errors.New("the file is empty; " + copyAgain)
	case bytes.HasPrefix(text, []byte("\x1f\x8b")), bytes.HasPrefix(text, []byte("PK\x03\x04")):
		return errors.New("the file is compressed; unpack it first")
	case bytes.HasPrefix(text, []byte("{\x00")), bytes.HasPrefix(text, []byte("\x00{")):
		return errors.New("the file is in UTF-16 or UTF-32 without a byte order mark; save it as UTF-8")
	}
	// Read the format first, because a newer header may differ in every other field.
	var version struct {
		Format int `json:"drover_export"`
	}
	if json.Unmarshal(text, &version) != nil || version.Format < 1 {
		return errors.New("this is not the header of an export; use a whole file of `drover export`, with one JSON object on each line")
	}
	if version.Format > format {
		return fmt.Errorf("the export is in format %d, and this release reads format %d; use a newer release", version.Format, format)
	}
	if json.Unmarshal(text, &r.Header) != nil {
		return errors.New("the header is damaged; " + copyAgain)
	}
	return nil
}

// nextLine passes over blank lines, and returns nil at the end.
func (r *Reader) nextLine() ([]byte, error) {
	for r.lines.Scan() {
		r.line++
		if text := bytes.TrimSpace(r.lines.Bytes()); len(text) > 0 {
			return text, nil
		}
	}
	err := r.lines.Err()
	if err != nil {
		r.line++
	}
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("the line is longer than %d MiB, which none of an export is; check that this is the right file", MaxLineBytes>>20)
	}
	return nil, err
}

// Records yields the commits, whose versions count from 1 or from a checkpoint. An error is the last thing that it yields.
func (r *Reader) Records() iter.Seq2[replay.Record, error] {
	return func(yield func(replay.Record, error) bool) {
		for {
			record, err := r.next()
			if err != nil {
				yield(replay.Record{}, &replay.LineError{Line: r.line, Err: err})
			}
			if record.Commit == nil || !yield(record, nil) {
				return
			}
		}
	}
}

// next returns no commit at the closing line.
func (r *Reader) next() (replay.Record, error) {
	text, err := r.nextLine()
	if err != nil {
		return replay.Record{}, err
	}
	if text == nil {
		return replay.Record{}, fmt.Errorf("the file is cut short after version %d, since it has no closing line; %s", r.version, copyAgain)
	}
	var line bodyLine
	switch err := json.Unmarshal(text, &line, json.RejectUnknownMembers(true)); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return replay.Record{}, errors.New("the line is cut short; " + copyAgain)
	case err == nil && line.Checkpoint != nil && line.Commit == nil && line.End == nil && r.version == 0:
		return r.start(line)
	case err != nil || line.Checkpoint != nil || (line.Commit == nil) == (line.End == nil):
		return replay.Record{}, errors.New("the line is damaged, since it is neither a commit nor the closing line; " + copyAgain)
	case line.End != nil:
		return replay.Record{}, r.checkEnd(line.End)
	}
	altered := line.Checksum != "" && line.Checksum != checksum(line.Commit)
	commit := &v1.Commit{}
	if err := r.decode(line.Commit, commit, "commit", altered); err != nil {
		return replay.Record{}, err
	}
	if commit.GetFormat() > group.Format && !altered {
		return replay.Record{}, fmt.Errorf("the commit is in format %d, and this release reads format %d; use a newer release", commit.GetFormat(), group.Format)
	}
	if commit.GetVersion() != r.version+1 {
		return replay.Record{}, fmt.Errorf("version %d stands where version %d belongs, so lines are missing, repeated or out of order; %s", commit.GetVersion(), r.version+1, copyAgain)
	}
	r.version, r.commits = r.version+1, r.commits+1
	return replay.Record{Commit: commit, Line: r.line, Altered: altered}, nil
}

func (r *Reader) start(line bodyLine) (replay.Record, error) {
	saved, altered := &checkpointv1.Group{}, line.Checksum != "" && line.Checksum != checksum(line.Checkpoint)
	if err := r.decode(line.Checkpoint, saved, "checkpoint", altered); err != nil {
		return replay.Record{}, err
	}
	g, err := group.FromCheckpoint(saved)
	if err == nil && g.Version == 0 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return replay.Record{}, fmt.Errorf("the checkpoint is damaged (%w); %s", err, copyAgain)
	}
	record := replay.StartFrom(g)
	record.Line, record.Altered, r.version = r.line, altered, g.Version
	return record, nil
}

// protoPosition matches the position in a protojson error, which misleads because it counts from the start of the commit.
var protoPosition = regexp.MustCompile(`^proto:.(?:syntax error )?\(line \d+:\d+\): `)

func (r *Reader) decode(text jsontext.Value, into proto.Message, what string, altered bool) error {
	err := protojson.Unmarshal(text, into)
	if err == nil {
		return nil
	}
	cause := fmt.Sprintf("%.200s", protoPosition.ReplaceAllString(err.Error(), ""))
	if altered {
		return fmt.Errorf("the %s is damaged (%q); %s", what, cause, copyAgain)
	}
	return fmt.Errorf("this release can't read the %s (%q); use the release that wrote the file (%.40q), or a newer one", what, cause, cmp.Or(r.Release, "unknown"))
}

func (r *Reader) checkEnd(closing *end) error {
	if closing.Commits != r.commits || r.version == 0 {
		return fmt.Errorf("the closing line counts %d commits, and %d come before it; %s", closing.Commits, r.commits, copyAgain)
	}
	text, err := r.nextLine()
	if text != nil {
		return errors.New("the file goes on after its closing line; keep each export in a file of its own, and standard error out of it")
	}
	return err
}
