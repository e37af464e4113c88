package api

import (
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const maxTail = 10_000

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
	reader, err := s.readerOf(ctx, entry)
	if err != nil {
		return err
	}
	at, first, err := firstEvents(ctx, reader, entry, request, wanted)
	if err != nil {
		return err
	}
	for _, response := range append([]*v1.StreamEventsResponse{nil}, first...) {
		if err := stream.Send(response); err != nil {
			return err
		}
	}
	for {
		entry = s.View.Get(id)
		for stored, err := range reader.Until(entry.Place()).Commits(ctx, at, entry.Group.Version) {
			if err != nil {
				return err
			}
			at = stored.Place()
			if records := recordsOf(stored.Commit, wanted); len(records) > 0 && at.Version > request.GetAfterVersion() {
				if err := stream.Send(&v1.StreamEventsResponse{Items: records}); err != nil {
					return err
				}
			}
		}
		if !request.GetFollow() || entry.Group.Deleted {
			return nil
		}
		if _, err := changes.next(ctx, nil, nil); err != nil {
			return err
		}
	}
}

// firstEvents returns the answers that a stream begins with, and the place from which it goes on.
func firstEvents(
	ctx context.Context, reader *history.Reader, entry *view.Entry, request *v1.StreamEventsRequest, wanted map[string]bool,
) (at history.Place, first []*v1.StreamEventsResponse, err error) {
	after, reachesBack := request.GetAfterVersion(), true
	switch tail := int(request.GetTail()); {
	case tail < 0 || tail > maxTail:
		return at, nil, errorf(connect.CodeInvalidArgument, "tail %d is out of range; use 1 to %d", tail, maxTail)
	case tail == 0:
		at, err = reader.Seek(ctx, after)
	default:
		var records []*v1.EventRecord
		records, err = lastRecords(ctx, reader, entry.Group.Version, after, tail, wanted)
		for _, record := range records {
			if len(first) == 0 || first[len(first)-1].GetItems()[0].GetVersion() != record.GetVersion() {
				first = append(first, &v1.StreamEventsResponse{})
			}
			first[len(first)-1].Items = append(first[len(first)-1].Items, record)
		}
		at, reachesBack = entry.Place(), len(records) < tail
	}
	if base := reader.Base(); base != nil && reachesBack && after < base.Version {
		first = slices.Insert(first, 0, &v1.StreamEventsResponse{HistoryStart: &v1.HistoryStart{Version: base.Version, Time: timestamppb.New(base.LastCommitAt)}})
	}
	return at, first, err
}

// lastRecords reads back from the last version in growing steps, until it has so many of the wanted events.
func lastRecords(ctx context.Context, reader *history.Reader, last, after uint64, count int, wanted map[string]bool) (records []*v1.EventRecord, _ error) {
	after = max(after, reader.Start().Version)
	for step := uint64(count); last > after && len(records) < count; step *= 2 {
		from, err := reader.Seek(ctx, last-min(step, last-after))
		if err != nil {
			return nil, err
		}
		var earlier []*v1.EventRecord
		for stored, err := range reader.Commits(ctx, from, last) {
			if err != nil {
				return nil, err
			}
			earlier = append(earlier, recordsOf(stored.Commit, wanted)...)
			earlier = earlier[max(0, len(earlier)+len(records)-count):]
		}
		records, last = append(earlier, records...), from.Version
	}
	return records, nil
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
