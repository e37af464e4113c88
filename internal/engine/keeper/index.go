package keeper

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/history"
)

// leastSegment is the fewest commits in a segment, and so about what `why` reads beyond those that it needs.
const leastSegment = 128

// keepIndex first brings every group's index up to date, and then each whenever it is due for another segment.
func (k *Keeper) keepIndex(ctx context.Context) {
	var (
		mu sync.Mutex
		// indexed has the version up to which each group that is not deleted was last indexed, or tried.
		indexed = map[string]uint64{}
		due     = map[string]bool{}
		wake    = make(chan struct{}, 1)
	)
	defer k.View.Listen(func(entry *view.Entry) {
		mu.Lock()
		defer mu.Unlock()
		if g := entry.Group; g != nil && (g.Deleted || history.SegmentDue(g, indexed[g.ID], leastSegment)) {
			due[g.ID] = true
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	})()
	for ids := k.View.IDs(); ; {
		for _, id := range ids {
			entry := k.View.Get(id)
			version := k.indexGroup(ctx, entry)
			mu.Lock()
			if indexed[id] = version; entry.Group == nil || entry.Group.Deleted {
				delete(indexed, id)
			}
			mu.Unlock()
		}
		select {
		case <-wake:
		case <-ctx.Done():
			return
		}
		mu.Lock()
		ids, due = slices.Sorted(maps.Keys(due)), map[string]bool{}
		mu.Unlock()
	}
}

// indexGroup returns the version from which the group's next segment counts.
func (k *Keeper) indexGroup(ctx context.Context, entry *view.Entry) uint64 {
	if entry.Group == nil || entry.Group.Version < leastSegment || ctx.Err() != nil {
		return 0
	}
	indexed, err := k.addSegments(ctx, entry)
	if err == nil {
		return indexed
	}
	if ctx.Err() == nil {
		slog.WarnContext(ctx, "a group's history can't be indexed, so `drover why` takes longer", "group", entry.Group.Name, "error", err)
	}
	return entry.Group.Version
}

func (k *Keeper) addSegments(ctx context.Context, entry *view.Entry) (uint64, error) {
	reader, err := entry.History(ctx, k.Log, k.Index)
	if err != nil {
		return 0, err
	}
	segments, indexed := reader.NewSegments(ctx, leastSegment)
	var place uint64
	for segment, err := range segments {
		if err != nil {
			return 0, err
		}
		if place != 0 {
			segment.Previous = place
		}
		if place, err = k.Index.Add(ctx, entry.ID, segment); err != nil {
			return 0, err
		}
		indexed = segment.GetVersion()
	}
	return indexed, nil
}
