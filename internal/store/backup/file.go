// Package backup copies all that Drover can't work out again into one file, and back: the log, the encrypted user data
// and the providers' claims. backup.proto describes the file.
package backup

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"

	backupv1 "github.com/drover-project/drover/internal/gen/backup/v1"
)

const (
	magic = "drover-backup "
	// format is the newest that this release reads. Only a backup with a checkpoint needs it, so the others are written in
	// wholeFormat, which earlier releases read too.
	format, wholeFormat = 2, 1
	// maxRecordBytes is above the largest message that NATS can be set to take.
	maxRecordBytes = 65 << 20
)

var (
	errTruncated = errors.New("the backup is cut short; take or copy it again")
	errDamaged   = errors.New("the backup is damaged; copy it again without a terminal (-t) in between, or use another")
)

// writer writes a backup file. Until finish is called, a reader sees the file as truncated.
type writer struct{ zipped *gzip.Writer }

func newWriter(out io.Writer, format int, header *backupv1.Header) (*writer, error) {
	if _, err := fmt.Fprintf(out, "%s%d\n", magic, format); err != nil {
		return nil, err
	}
	w := &writer{gzip.NewWriter(out)}
	return w, w.write(&backupv1.Record{Kind: &backupv1.Record_Header{Header: header}})
}

func (w *writer) write(record *backupv1.Record) error {
	_, err := protodelim.MarshalTo(w.zipped, record)
	return err
}

func (w *writer) finish() error { return w.zipped.Close() }

// read calls each for every record. Trust them only once read has returned nil, because the checksum comes last.
func read(in io.Reader, each func(*backupv1.Record) error) error {
	raw := bufio.NewReader(in)
	version, err := readFormat(raw)
	if err != nil {
		return err
	}
	zipped, err := gzip.NewReader(raw)
	if err != nil {
		return readError(err)
	}
	zipped.Multistream(false)
	records := bufio.NewReader(zipped)
	for count := 0; ; count++ {
		first := count == 0
		if _, err := records.Peek(1); errors.Is(err, io.EOF) && !first {
			break
		} else if err != nil {
			return readError(err)
		}
		record := &backupv1.Record{}
		if err := (protodelim.UnmarshalOptions{MaxSize: maxRecordBytes}).UnmarshalFrom(records, record); err != nil {
			return readError(err)
		}
		if record.GetKind() == nil || first != (record.GetHeader() != nil) || (count == 1 && version > wholeFormat) != (record.GetCheckpoint() != nil) {
			return errDamaged
		}
		if err := each(record); err != nil {
			return err
		}
	}
	if _, err := raw.Peek(1); err == nil {
		return errors.New("the backup has other data after its end; keep standard error out of the file")
	}
	return nil
}

func readFormat(in *bufio.Reader) (int, error) {
	line, err := in.ReadSlice('\n')
	text, isBackup := strings.CutPrefix(string(line), magic)
	version, _ := strconv.Atoi(strings.TrimSuffix(text, "\n"))
	switch {
	case len(line) == 0 && errors.Is(err, io.EOF):
		return 0, errors.New("the backup is empty")
	case len(line) == 0 || isBackup && err != nil:
		return 0, readError(err)
	case !isBackup:
		return 0, errors.New("this is no file of `drover backup`")
	case version > format:
		return 0, fmt.Errorf("the backup is in format %d, and this release reads format %d; restore it with a newer release", version, format)
	case version < wholeFormat:
		return 0, errDamaged
	default:
		return version, nil
	}
}

func readError(err error) error {
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errTruncated
	}
	return errDamaged
}
