package view

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-project/drover/internal/group"
)

// snapshotHead is followed by one savedEntry for each group.
type snapshotHead struct {
	Applied uint64
	Groups  int
}

type savedEntry struct {
	Cluster, ID string
	Group       []byte
	Sequence    uint64
	Broken      string
	Trace       propagation.MapCarrier
}

// Save writes the whole view, and returns the sequence that it stands at.
func (v *View) Save(w io.Writer) (uint64, error) {
	v.mu.RLock()
	applied, entries := v.applied, slices.Collect(maps.Values(v.entries))
	v.mu.RUnlock()
	out := gob.NewEncoder(w)
	err := out.Encode(snapshotHead{Applied: applied, Groups: len(entries)})
	for _, entry := range entries {
		saved := savedEntry{Cluster: entry.Cluster, ID: entry.ID, Sequence: entry.Sequence, Trace: propagation.MapCarrier{}}
		propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), entry.Trace), saved.Trace)
		if entry.Broken != nil {
			saved.Broken = entry.Broken.Error()
		}
		if err == nil && entry.Group != nil {
			saved.Group, err = entry.Group.Encode()
		}
		if err == nil {
			err = out.Encode(saved)
		}
	}
	return applied, err
}

// Load returns the view that Save wrote, for Follow to go on from. It fails unless the log still has the commit that
// the view ends on, because a log that was rewound has other commits at the same sequences.
func Load(ctx context.Context, log Log, r io.Reader) (*View, error) {
	in, v := gob.NewDecoder(r), New(log)
	var head snapshotHead
	if err := in.Decode(&head); err != nil {
		return nil, err
	}
	var last *Entry
	for range head.Groups {
		entry, err := loadEntry(in)
		if err != nil {
			return nil, err
		}
		v.put(entry, head.Applied)
		if entry.Sequence == head.Applied {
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

func loadEntry(in *gob.Decoder) (*Entry, error) {
	var saved savedEntry
	if err := in.Decode(&saved); err != nil {
		return nil, err
	}
	entry := &Entry{Cluster: saved.Cluster, ID: saved.ID, Sequence: saved.Sequence}
	entry.Trace = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), saved.Trace))
	if saved.Broken != "" {
		entry.Broken = errors.New(saved.Broken)
	}
	if saved.Group == nil {
		return entry, nil
	}
	g, err := group.Decode(saved.Group)
	entry.Group, entry.Resource = g, sync.OnceValue(g.Resource)
	return entry, err
}
