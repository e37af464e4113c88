package api

import (
	"context"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/engine/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// watchInterval batches the commits of a busy group, since each answer costs a pass over all of its nodes.
const watchInterval = 25 * time.Millisecond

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
	troubled := s.Troubles.nextChange()
	entries := sortedByName(s.live(cluster))
	if id != "" {
		entry, err := s.byIDIncludingDeleted(ctx, id)
		if err == nil {
			entry, err = s.withLastState(ctx, entry)
		}
		if err != nil {
			return err
		}
		entries = []*view.Entry{entry}
	}
	// The headers tell a client of an empty cluster that its watch has begun.
	err := stream.Send(nil)

	sent := map[string]*view.Entry{}
	for pace := time.Tick(watchInterval); err == nil; entries, err = changes.next(ctx, troubled) {
		select {
		case <-troubled:
			// Every group's waits may have changed without a commit.
			troubled = s.Troubles.nextChange()
			entries = slices.Concat(slices.Collect(maps.Values(sent)), entries)
			clear(sent)
		default:
		}
		for _, entry := range entries {
			if last := sent[entry.ID]; last == entry || last != nil && last.Sequence > entry.Sequence {
				continue
			}
			// A slow reader may still be in its first batch when its token is revoked.
			if err := ctx.Err(); err != nil {
				return err
			}
			sent[entry.ID] = entry
			if err := stream.Send(&v1.WatchResponse{NodeGroup: s.resourceOf(entry), Deleted: entry.Group.Deleted}); err != nil {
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
