package api

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/drover-project/drover/internal/engine/view"
)

// follower collects the latest entry of each group that changes. It never makes the view wait, however slow its reader.
type follower struct {
	view    *view.View
	stop    func()
	changed chan struct{}

	mu     sync.Mutex
	latest map[string]*view.Entry
}

func follow(v *view.View, wanted func(*view.Entry) bool) *follower {
	f := &follower{view: v, changed: make(chan struct{}, 1), latest: map[string]*view.Entry{}}
	f.stop = v.Listen(func(entry *view.Entry) {
		if entry.Group == nil || !wanted(entry) {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.latest[entry.ID] = entry
		select {
		case f.changed <- struct{}{}:
		default:
		}
	})
	return f
}

// next waits for changes, or until one of the other channels is closed, and returns them in the order of the log.
func (f *follower) next(ctx context.Context, other, another <-chan struct{}) ([]*view.Entry, error) {
	select {
	case <-f.changed:
	case <-other:
	case <-another:
	case <-f.view.Halted():
		return nil, f.view.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	entries := slices.SortedFunc(maps.Values(f.latest), func(a, b *view.Entry) int { return int(a.Sequence - b.Sequence) })
	clear(f.latest)
	return entries, nil
}
