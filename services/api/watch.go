package api

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// watchPause lets the commits of a busy group gather, since each answer costs a walk over all of its nodes.
const watchPause = 25 * time.Millisecond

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

// next waits for changes, and returns them in the order of the log.
func (f *follower) next(ctx context.Context) ([]*view.Entry, error) {
	select {
	case <-f.changed:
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

func (s *server) Watch(ctx context.Context, request *v1.WatchRequest, stream *connect.ServerStream[v1.WatchResponse]) error {
	id := request.GetId()
	var cluster string
	if id == "" {
		found, err := s.cluster(ctx, request.GetParentId())
		if err != nil {
			return err
		}
		cluster = found.Config.GetName()
	}
	changes := follow(s.View, func(entry *view.Entry) bool { return entry.ID == id || entry.Cluster == cluster })
	defer changes.stop()
	entries := s.live(cluster)
	if id != "" {
		entry, err := s.everByID(ctx, id)
		if err != nil {
			return err
		}
		entries = []*view.Entry{entry}
	}
	// The headers tell a client of an empty cluster that its watch has begun.
	err := stream.Send(nil)

	sent := map[string]*view.Entry{}
	for pace := time.Tick(watchPause); err == nil; entries, err = changes.next(ctx) {
		for _, entry := range entries {
			if last := sent[entry.ID]; last == entry || last != nil && last.Sequence > entry.Sequence {
				continue
			}
			// A slow reader may still be in its first batch when its token is revoked.
			if err := ctx.Err(); err != nil {
				return err
			}
			sent[entry.ID] = entry
			if err := stream.Send(&v1.WatchResponse{NodeGroup: resource(entry), Deleted: entry.Group.Deleted}); err != nil {
				return err
			}
			if entry.Group.Deleted {
				if delete(sent, entry.ID); id != "" {
					return nil
				}
			}
		}
		<-pace
	}
	return err
}
