package history

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/drover-project/drover/internal/explain/replay"
	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var errHole = errors.New("the log has a hole, or was trimmed meanwhile; if another try fails too, run `drover doctor`")

// Log reads a group's commits one by one. *eventlog.Log documents it.
type Log interface {
	Next(ctx context.Context, cluster, groupID string, after uint64) (*v1.Commit, uint64, error)
}

// Index has the states from which a group's commits can be folded.
type Index interface {
	// Start returns the group after its last commit that was trimmed, and that commit's sequence. It is nil if none was.
	Start(ctx context.Context, groupID string) (*group.Group, uint64, error)
	// Segment returns the group's segment at a place in the index, or its newest for 0, and that place.
	// It is nil if there is none that can be read.
	Segment(ctx context.Context, groupID string, place uint64) (*checkpointv1.Segment, uint64)
}

// Place is in a group's history: after the commit of this version, and so after this sequence of the log.
type Place struct{ Version, Sequence uint64 }

// Stored is a commit and its sequence.
type Stored struct {
	*v1.Commit

	Sequence uint64
}

// Place returns the place after the commit.
func (s Stored) Place() Place { return Place{s.GetVersion(), s.Sequence} }

// Reader reads one group's history up to an end. It never passes over a missing commit.
type Reader struct {
	log         Log
	index       Index
	cluster, id string

	// base is the state at start. It is nil for a history that is whole.
	base       *group.Group
	start, end Place
}

// Open returns the reader of a group's history. The index is nil for a log that has none, and was never trimmed.
func Open(ctx context.Context, log Log, index Index, cluster, id string, end Place) (r *Reader, err error) {
	r = &Reader{log: log, index: index, cluster: cluster, id: id, end: end}
	if index != nil {
		r.base, r.start.Sequence, err = index.Start(ctx, id)
	}
	if r.base != nil {
		r.start.Version = r.base.Version
	}
	return r, err
}

// Until returns a reader with another end.
func (r *Reader) Until(end Place) *Reader {
	other := *r
	other.end = end
	return &other
}

// Base returns the state from which the history starts, or nil if it is whole.
func (r *Reader) Base() *group.Group { return r.base }

// Start returns the place before the first commit that the log has.
func (r *Reader) Start() Place { return r.start }

// Commits yields the commits after a place, up to a version. An error is the last thing that it yields.
func (r *Reader) Commits(ctx context.Context, after Place, last uint64) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		for after.Version < min(last, r.end.Version) {
			stored, err := r.next(ctx, after)
			if !yield(stored, err) || err != nil {
				return
			}
			after = stored.Place()
		}
	}
}

func (r *Reader) next(ctx context.Context, after Place) (stored Stored, err error) {
	if err = ctx.Err(); err == nil {
		stored.Commit, stored.Sequence, err = r.log.Next(ctx, r.cluster, r.id, after.Sequence)
	}
	if err == nil && stored.GetVersion() != after.Version+1 {
		err = errHole
	}
	if err != nil {
		return Stored{}, fmt.Errorf("version %d of the group can't be read: %w", after.Version+1, err)
	}
	return stored, nil
}

// All yields the whole history.
func (r *Reader) All(ctx context.Context) replay.History {
	return func(yield func(replay.Record, error) bool) {
		if r.base != nil && !yield(replay.StartFrom(r.base), nil) {
			return
		}
		for stored, err := range r.Commits(ctx, r.start, r.end.Version) {
			if !yield(replay.Record{Commit: stored.Commit}, err) {
				return
			}
		}
	}
}

// Seek returns the place after a version, or the start if that is later. Other groups' commits lie between a group's, so it
// has to search. It does so from the end, where a recent version is found in few steps however long the log is.
func (r *Reader) Seek(ctx context.Context, version uint64) (Place, error) {
	switch {
	case version <= r.start.Version:
		return r.start, nil
	case version >= r.end.Version:
		return r.end, nil
	}
	low, high := r.start.Sequence, r.end.Sequence
	for stride := r.end.Version - version + 1; low < high; stride *= 2 {
		probe := high - min(stride, (high-low+1)/2)
		commit, sequence, err := r.log.Next(ctx, r.cluster, r.id, probe)
		switch {
		case err != nil:
			return Place{}, err
		case commit.GetVersion() == version:
			return Place{version, sequence}, nil
		case commit.GetVersion() == version+1:
			return Place{version, sequence - 1}, nil
		case commit.GetVersion() > version:
			high = probe
		default:
			low = sequence
		}
	}
	return Place{}, fmt.Errorf("version %d of the group can't be found: %w", version+1, errHole)
}

// Last returns the state at the end. It folds only the commits after the newest segment.
func (r *Reader) Last(ctx context.Context) (*group.Group, error) {
	segment, _ := r.newestSegment(ctx)
	g, after := r.stateAfter(segment)
	for stored, err := range r.Commits(ctx, after, r.end.Version) {
		if err == nil {
			g, err = group.Fold(g, stored.Commit)
		}
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}
