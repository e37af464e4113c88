package api

import (
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *server) StreamEvents(ctx context.Context, request *v1.StreamEventsRequest, stream *connect.ServerStream[v1.StreamEventsResponse]) error {
	entry, err := s.byIDOrName(ctx, request)
	if err != nil {
		return err
	}
	wanted, err := eventTypes(request.GetTypes())
	if err != nil {
		return err
	}
	id := entry.ID
	changes := follow(s.View, func(changed *view.Entry) bool { return changed.ID == id })
	defer changes.stop()
	if err := stream.Send(nil); err != nil {
		return err
	}
	for read := uint64(0); ; {
		entry = s.View.Get(id)
		for read < entry.Sequence {
			var commit *v1.Commit
			if commit, read, err = s.Log.Next(ctx, entry.Cluster, id, read); err != nil {
				return err
			}
			if records := recordsOf(commit, wanted); len(records) > 0 && commit.GetVersion() > request.GetAfterVersion() {
				if err := stream.Send(&v1.StreamEventsResponse{Items: records}); err != nil {
					return err
				}
			}
		}
		if !request.GetFollow() || entry.Group.Deleted {
			return nil
		}
		if _, err := changes.next(ctx); err != nil {
			return err
		}
	}
}

// groupRequest names a group by its id, or else by its name.
type groupRequest interface {
	GetId() string
	GetParentId() string
	GetName() string
}

func (s *server) byIDOrName(ctx context.Context, request groupRequest) (*view.Entry, error) {
	if request.GetId() != "" {
		return s.byIDIncludingDeleted(ctx, request.GetId())
	}
	return s.byName(ctx, request.GetParentId(), request.GetName(), true)
}

// eventTypes checks the requested types, ignoring case, and returns them as the schema spells them.
func eventTypes(asked []string) (map[string]bool, error) {
	known, wanted := group.EventTypes(), map[string]bool{}
	for _, name := range asked {
		i := slices.IndexFunc(known, func(known string) bool { return strings.EqualFold(known, name) })
		if i < 0 {
			return nil, errorf(connect.CodeInvalidArgument, "there is no event type %.80q; use one of %s", name, strings.Join(known, ", "))
		}
		wanted[known[i]] = true
	}
	return wanted, nil
}

func recordsOf(commit *v1.Commit, wanted map[string]bool) []*v1.EventRecord {
	var records []*v1.EventRecord
	for _, event := range commit.GetEvents() {
		if kind := group.TypeOf(event); len(wanted) == 0 || wanted[kind] {
			records = append(records, &v1.EventRecord{
				Type: kind, Time: commit.GetTime(), Node: event.GetNode(), Message: group.Describe(event), Version: commit.GetVersion(),
				Author: group.Author(commit), CommitId: commit.GetId(), Cause: commit.GetCause(), Event: event,
			})
		}
	}
	return records
}
