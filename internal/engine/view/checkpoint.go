package view

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/runtime"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// ErrOtherLog means that the log lacks the commit that a checkpoint ends on. A log that has gone back has other commits at
// the same sequences.
var ErrOtherLog = errors.New("the log lacks the commit that the checkpoint ends on")

// Checkpoint returns the whole view.
func (v *View) Checkpoint() *checkpointv1.Checkpoint {
	v.mu.RLock()
	saved := &checkpointv1.Checkpoint{Format: group.CheckpointFormat, Sequence: v.applied, LastGroupId: v.lastGroupID}
	entries, encoded := slices.Collect(maps.Values(v.entries)), maps.Clone(v.tombstones)
	v.mu.RUnlock()

	for _, entry := range entries {
		encoded[entry.ID] = entry.encode()
	}
	for _, id := range slices.Sorted(maps.Keys(encoded)) {
		saved.Entries = append(saved.Entries, encoded[id])
	}
	return saved
}

func (e *Entry) encode() []byte {
	// The cluster and the id of a stopped group are whatever its subject says.
	saved := &checkpointv1.Entry{Cluster: strings.ToValidUTF8(e.Cluster, "?"), Id: strings.ToValidUTF8(e.ID, "?"), Sequence: e.Sequence, ClaimSequence: e.ClaimSequence, Trace: map[string]string{}}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), e.Trace), propagation.MapCarrier(saved.GetTrace()))
	if e.Broken != nil {
		saved.Broken = strings.ToValidUTF8(e.Broken.Error(), "?")
	}
	if e.Group != nil {
		saved.Group = e.Group.Checkpoint()
	}
	data, err := proto.Marshal(saved)
	runtime.Must(err)
	return data
}

// FromCheckpoint returns a view for Follow to continue. It fails with ErrOtherLog unless the checkpoint is of this log.
func FromCheckpoint(ctx context.Context, log Log, saved *checkpointv1.Checkpoint) (*View, error) {
	v := New(log)
	for stored, err := range group.EntriesOf(saved) {
		if err != nil {
			return nil, err
		}
		entry, err := entryFrom(stored)
		if err != nil {
			return nil, err
		}
		v.put(v.foldAgain(ctx, entry, saved.GetSequence()), saved.GetSequence())
	}
	if v.lastGroupID = saved.GetLastGroupId(); saved.GetSequence() == 0 {
		return v, nil
	}
	last := v.Get(v.lastGroupID)
	if last == nil || last.Sequence != saved.GetSequence() {
		return nil, errors.New("it ends on no commit that could be folded")
	}
	commit, sequence, err := log.Next(ctx, last.Cluster, last.ID, last.Sequence-1)
	if err != nil && !errors.Is(err, eventlog.ErrNoCommit) {
		return nil, err
	}
	if sequence != last.Sequence || commit.GetId() != last.Group.LastCommitID {
		return nil, fmt.Errorf("%w, at sequence %d", ErrOtherLog, last.Sequence)
	}
	return v, nil
}

// foldAgain tries a stopped group's commits once more, since an older release may have written the checkpoint.
func (v *View) foldAgain(ctx context.Context, entry *Entry, last uint64) *Entry {
	if entry.Broken == nil {
		return entry
	}
	mended := *entry
	mended.Broken = nil
	if again, err := v.readAhead(ctx, &mended, last); err == nil && again.Sequence > entry.Sequence {
		return again
	}
	return entry
}

func entryFrom(saved *checkpointv1.Entry) (entry *Entry, err error) {
	entry = &Entry{Cluster: saved.GetCluster(), ID: saved.GetId(), Sequence: saved.GetSequence(), ClaimSequence: saved.GetClaimSequence()}
	entry.Trace = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(saved.GetTrace())))
	if saved.GetBroken() != "" {
		entry.Broken = errors.New(saved.GetBroken())
	}
	if saved.GetGroup() != nil {
		if entry.Group, err = group.FromCheckpoint(saved.GetGroup()); err != nil {
			return nil, err
		}
		entry.Resource = sync.OnceValue(entry.Group.Resource)
	}
	return entry, nil
}
