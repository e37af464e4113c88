package group

import (
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
)

// CheckpointFormat is the newest format of checkpoints that this release reads, and the one that it writes.
const CheckpointFormat = 1

// ErrNewerCheckpoint means that folding on from the checkpoint would lose a part of its state.
var ErrNewerCheckpoint = errors.New("a newer release of Drover wrote the checkpoint; use that release")

// Small windows keep the codecs from holding megabytes in every process.
var (
	compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<19), zstd.WithEncoderLevel(zstd.SpeedFastest))
	})
	decompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(1<<30))
	})
)

// Encode returns a message of checkpoint.proto as it is stored: compressed, with a checksum.
func Encode(saved proto.Message) ([]byte, error) {
	data, err := proto.Marshal(saved)
	if err != nil {
		return nil, err
	}
	encoder, err := compressor()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(data, nil), nil
}

// Decode reads what Encode returned. It fails with ErrNewerCheckpoint at a field that this release doesn't know.
func Decode(data []byte, saved proto.Message) error {
	decoder, err := decompressor()
	if err == nil {
		data, err = decoder.DecodeAll(data, nil)
	}
	if err != nil {
		return fmt.Errorf("the checkpoint is damaged: %w", err)
	}
	return unmarshalWhole(data, saved)
}

// EntriesOf decodes a checkpoint's entries one by one. It fails as Decode does.
func EntriesOf(saved *checkpointv1.Checkpoint) iter.Seq2[*checkpointv1.Entry, error] {
	return func(yield func(*checkpointv1.Entry, error) bool) {
		for _, data := range saved.GetEntries() {
			if entry := (&checkpointv1.Entry{}); !yield(entry, unmarshalWhole(data, entry)) {
				return
			}
		}
	}
}

func unmarshalWhole(data []byte, saved proto.Message) error {
	switch err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, saved); {
	case err != nil:
		return fmt.Errorf("the checkpoint is damaged: %w", err)
	case proto.Size(saved) != len(data):
		return ErrNewerCheckpoint
	default:
		return nil
	}
}

// DecodeGroup returns the state whose Checkpoint was given to Encode.
func DecodeGroup(data []byte) (*Group, error) {
	saved := &checkpointv1.Group{}
	if err := Decode(data, saved); err != nil {
		return nil, err
	}
	return FromCheckpoint(saved)
}
