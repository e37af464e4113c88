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

	snapshotv1 "github.com/drover-project/drover/internal/gen/snapshot/v1"
	"github.com/drover-project/drover/internal/group"
)

// Snapshot returns the whole view.
func (v *View) Snapshot() *snapshotv1.Snapshot {
	v.mu.RLock()
	snapshot, entries := &snapshotv1.Snapshot{Sequence: v.applied}, slices.Collect(maps.Values(v.entries))
	v.mu.RUnlock()
	for _, entry := range entries {
		saved := &snapshotv1.Entry{Cluster: entry.Cluster, Id: entry.ID, Sequence: entry.Sequence, Trace: map[string]string{}}
		propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), entry.Trace), propagation.MapCarrier(saved.GetTrace()))
		if entry.Broken != nil {
			saved.Broken = strings.ToValidUTF8(entry.Broken.Error(), "?")
		}
		if entry.Group != nil {
			saved.Group = entry.Group.Snapshot()
		}
		snapshot.Entries = append(snapshot.Entries, saved)
	}
	return snapshot
}

// FromSnapshot returns a view for Follow to continue. It fails unless the log still has the commit that the snapshot
// ends on, because a log that was rewound has other commits at the same sequences.
func FromSnapshot(ctx context.Context, log Log, snapshot *snapshotv1.Snapshot) (*View, error) {
	v := New(log)
	var last *Entry
	for _, saved := range snapshot.GetEntries() {
		entry, err := entryFrom(saved)
		if err != nil {
			return nil, err
		}
		v.put(entry, snapshot.GetSequence())
		if entry.Sequence == snapshot.GetSequence() {
			last = entry
		}
	}
	if last == nil || last.Group == nil {
		return nil, errors.New("it ends on no commit that could be folded")
	}
	commit, sequence, err := log.Next(ctx, last.Cluster, last.ID, last.Sequence-1)
	if err != nil {
		return nil, err
	}
	if sequence != last.Sequence || commit.GetId() != last.Group.LastCommitID {
		return nil, fmt.Errorf("the log has another commit at sequence %d", last.Sequence)
	}
	return v, nil
}

func entryFrom(saved *snapshotv1.Entry) (entry *Entry, err error) {
	entry = &Entry{Cluster: saved.GetCluster(), ID: saved.GetId(), Sequence: saved.GetSequence()}
	entry.Trace = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(saved.GetTrace())))
	if saved.GetBroken() != "" {
		entry.Broken = errors.New(saved.GetBroken())
	}
	if saved.GetGroup() != nil {
		entry.Group, err = group.FromSnapshot(saved.GetGroup())
		entry.Resource = sync.OnceValue(entry.Group.Resource)
	}
	return entry, err
}
