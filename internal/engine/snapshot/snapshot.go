// Package snapshot keeps copies of the folded log in JetStream, so that a start doesn't take longer as history grows.
// Nothing depends on them: without one, a process folds the log from its first commit.
package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	snapshotv1 "github.com/drover-project/drover/internal/gen/snapshot/v1"
	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	// Bucket is the name of the JetStream object store.
	Bucket = "drover-snapshots"

	leastCommits = 1000
	// bytesPerCommit spaces large snapshots further apart, so that what they cost for each commit stays the same.
	bytesPerCommit = 1 << 10
	// kept is how many snapshots stay: enough for the two releases of an upgrade, each on two CPU architectures.
	kept        = 4
	callTimeout = 30 * time.Second
)

// thisBuild ties a snapshot to the code that folded it. Another release may fold the same commits into another state.
var thisBuild = sync.OnceValues(func() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	program, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer program.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, program)
	return fmt.Sprintf("%.8x", sum.Sum(nil)), err
})

// Store holds the snapshots of one log.
type Store struct {
	js       jetstream.JetStream
	log      *eventlog.Log
	replicas int

	// due is the sequence from which the next snapshot is worth its cost.
	due uint64
}

// New touches nothing yet. The bucket is made with the first snapshot, in so many replicas.
func New(js jetstream.JetStream, log *eventlog.Log, replicas int) *Store {
	return &Store{js: js, log: log, replicas: replicas, due: leastCommits}
}

func (s *Store) name() (string, error) {
	build, err := thisBuild()
	return s.log.ID() + "." + build, err
}

// Load returns the view of the last snapshot or, where there is none that can be used, an empty one.
func (s *Store) Load(ctx context.Context) *view.View {
	v, err := s.load(ctx)
	if err == nil {
		return v
	}
	if !errors.Is(err, jetstream.ErrBucketNotFound) && !errors.Is(err, jetstream.ErrObjectNotFound) {
		slog.WarnContext(ctx, "the snapshot can't be used, so the log is read from its start", "error", err)
	}
	return view.New(s.log)
}

func (s *Store) load(ctx context.Context) (*view.View, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bucket, err := s.js.ObjectStore(ctx, Bucket)
	if err != nil {
		return nil, err
	}
	name, err := s.name()
	if err != nil {
		return nil, err
	}
	// The digest is checked only once all is read.
	data, err := bucket.GetBytes(ctx, name)
	if err != nil {
		return nil, err
	}
	var saved snapshotv1.Snapshot
	if err := proto.Unmarshal(data, &saved); err != nil {
		return nil, err
	}
	v, err := view.FromSnapshot(ctx, s.log, &saved)
	if err == nil {
		s.scheduleAfter(v.Position(), len(data))
	}
	return v, err
}

// Spacing returns how many commits pass between a snapshot of so many bytes and the next.
func Spacing(size int) int { return max(leastCommits, size/bytesPerCommit) }

func (s *Store) scheduleAfter(sequence uint64, size int) { s.due = sequence + uint64(Spacing(size)) }

// Keep saves the view whenever enough commits have passed, until ctx ends or the view halts.
// A log that doesn't grow has nothing written.
func (s *Store) Keep(ctx context.Context, v *view.View) {
	for v.WaitFor(ctx, s.due) == nil {
		if err := s.Save(ctx, v); err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "no snapshot was saved, so the next start takes longer", "error", err)
		}
	}
}

// Save replaces this build's snapshot, and removes the oldest of other builds and logs.
func (s *Store) Save(ctx context.Context, v *view.View) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	saved := v.Snapshot()
	data, err := proto.Marshal(saved)
	s.scheduleAfter(saved.GetSequence(), len(data))
	if err != nil {
		return err
	}
	name, err := s.name()
	if err != nil {
		return err
	}
	bucket, err := s.js.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{
		Bucket: Bucket, Description: "Copies of Drover's folded log, which may be deleted at any time", Replicas: s.replicas,
	})
	if err != nil {
		return err
	}
	if _, err := bucket.PutBytes(ctx, name, data); err != nil {
		return err
	}
	return prune(ctx, bucket)
}

func prune(ctx context.Context, bucket jetstream.ObjectStore) error {
	all, err := bucket.List(ctx)
	slices.SortFunc(all, func(a, b *jetstream.ObjectInfo) int { return b.ModTime.Compare(a.ModTime) })
	for _, old := range all[min(kept, len(all)):] {
		err = errors.Join(err, bucket.Delete(ctx, old.Name))
	}
	return err
}
