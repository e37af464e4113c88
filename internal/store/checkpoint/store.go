// Package checkpoint keeps folded states of the log in JetStream, in a format that every later release reads.
//
// The latest checkpoint spares a process the commits before it, and can be thrown away. So can the index. The base is the
// checkpoint from which a trimmed log's history starts, and is as precious as the log.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go/jetstream"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	// Bucket is the name of the JetStream object store, and Stream that of the stream which holds it.
	Bucket = "drover-checkpoints"
	Stream = "OBJ_" + Bucket
	// snapshotBucket is where earlier releases kept states that only they can read.
	snapshotBucket = "drover-snapshots"

	callTimeout = 30 * time.Second
)

// ErrNone means that no such checkpoint is stored.
var ErrNone = errors.New("there is no such checkpoint")

// Store holds the checkpoints of one log.
type Store struct {
	js       jetstream.JetStream
	logID    string
	replicas int
}

// New touches nothing yet. The bucket is made with the first checkpoint, in so many replicas.
func New(js jetstream.JetStream, logID string, replicas int) *Store {
	return &Store{js: js, logID: logID, replicas: replicas}
}

func (s *Store) latestName() string { return s.logID + ".latest" }

func (s *Store) basePrefix() string { return s.logID + ".base." }

func (s *Store) baseName(sequence uint64) string {
	return s.basePrefix() + strconv.FormatUint(sequence, 10)
}

func (s *Store) sequenceOfBase(name string) (sequence uint64, isBase bool) {
	text, isBase := strings.CutPrefix(name, s.basePrefix())
	sequence, _ = strconv.ParseUint(text, 10, 64)
	return sequence, isBase
}

// Latest returns the last checkpoint that was saved.
func (s *Store) Latest(ctx context.Context) (*checkpointv1.Checkpoint, error) {
	return s.get(ctx, s.latestName())
}

// SaveLatest replaces it.
func (s *Store) SaveLatest(ctx context.Context, saved *checkpointv1.Checkpoint) error {
	return s.put(ctx, s.latestName(), saved)
}

// Base returns the checkpoint from which the history of a log with this head starts.
func (s *Store) Base(ctx context.Context, head eventlog.Head) (*checkpointv1.Checkpoint, error) {
	if !head.HasBase {
		return &checkpointv1.Checkpoint{Format: group.CheckpointFormat}, nil
	}
	saved, err := s.get(ctx, s.baseName(head.Base))
	if err != nil {
		return nil, fmt.Errorf("read the checkpoint from which the trimmed log starts, in bucket %s: %w", Bucket, err)
	}
	return saved, nil
}

// SaveBase stores a checkpoint that is to be the base, and makes sure that it can be read again.
func (s *Store) SaveBase(ctx context.Context, saved *checkpointv1.Checkpoint) error {
	name := s.baseName(saved.GetSequence())
	if err := s.put(ctx, name, saved); err != nil {
		return err
	}
	// Any copy of the bucket may answer, and one may lag.
	_, err := backoff.Retry(ctx, func() (*checkpointv1.Checkpoint, error) { return s.get(ctx, name) }, backoff.WithMaxTries(5))
	return err
}

// UsableBase returns the sequence of the first base from which the log can be read on, or the head's if there is none.
// That is the head's own, unless its checkpoint or the commits after it were dropped for a later one.
func (s *Store) UsableBase(ctx context.Context, head eventlog.Head) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bucket, err := s.js.ObjectStore(ctx, Bucket)
	if err != nil {
		return 0, err
	}
	usable := func(base uint64) bool { return base >= head.Base && base+1 >= head.First }
	if _, err := bucket.GetInfo(ctx, s.baseName(head.Base)); err == nil && usable(head.Base) {
		return head.Base, nil
	}
	all, err := bucket.List(ctx)
	var first uint64
	for _, object := range all {
		if sequence, isBase := s.sequenceOfBase(object.Name); isBase && usable(sequence) {
			first = min(cmp.Or(first, sequence), sequence)
		}
	}
	return cmp.Or(first, head.Base), err
}

// Prune removes the bases before the head's, and what other logs and earlier releases have left.
func (s *Store) Prune(ctx context.Context, head eventlog.Head) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = s.js.DeleteObjectStore(ctx, snapshotBucket)
	bucket, err := s.js.ObjectStore(ctx, Bucket)
	if err != nil {
		return err
	}
	all, err := bucket.List(ctx)
	for _, object := range all {
		sequence, isBase := s.sequenceOfBase(object.Name)
		// What another log saved after the head was read is from a restore that has replaced this one.
		ofEarlierLog := !strings.HasPrefix(object.Name, s.logID+".") && object.ModTime.Before(head.Time.Add(-time.Minute))
		if ofEarlierLog || isBase && sequence < head.Base {
			err = errors.Join(err, bucket.Delete(ctx, object.Name))
		}
	}
	return err
}

func (s *Store) get(ctx context.Context, name string) (*checkpointv1.Checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var data []byte
	bucket, err := s.js.ObjectStore(ctx, Bucket)
	if err == nil {
		data, err = bucket.GetBytes(ctx, name)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, ErrNone
	}
	if err != nil {
		return nil, err
	}
	return Decode(data)
}

func (s *Store) put(ctx context.Context, name string, saved *checkpointv1.Checkpoint) error {
	data, err := group.Encode(saved)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bucket, err := s.js.ObjectStore(ctx, Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = s.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: Bucket, Description: "Folded states of Drover's log", Replicas: s.replicas})
	}
	if err == nil {
		_, err = bucket.PutBytes(ctx, name, data)
	}
	if err != nil {
		return fmt.Errorf("store a checkpoint: %w", eventlog.ExplainFull(err))
	}
	return nil
}

// Decode reads a checkpoint that this release or an earlier one has encoded.
func Decode(data []byte) (*checkpointv1.Checkpoint, error) {
	saved := &checkpointv1.Checkpoint{}
	if err := group.Decode(data, saved); err != nil {
		return nil, err
	}
	if saved.GetFormat() > group.CheckpointFormat {
		return nil, group.ErrNewerCheckpoint
	}
	return saved, nil
}
