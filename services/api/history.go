package api

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	defaultPoints = 1000
	// A batch of commits is sent once it is this large. With one more commit it is still far below gRPC's 4 MiB.
	commitBatchBytes = 256 << 10
	// These estimate the size of an answer before it is built.
	bytesPerPoint, bytesPerNode = 128, 256
)

func (s *server) StreamCommits(ctx context.Context, request *v1.StreamCommitsRequest, stream *connect.ServerStream[v1.StreamCommitsResponse]) error {
	entry, err := s.byIDOrName(ctx, request)
	if err != nil {
		return err
	}
	reader, err := s.readerOf(ctx, entry)
	if err != nil {
		return err
	}
	if base := reader.Base(); base != nil {
		start := &v1.StreamCommitsResponse{}
		if start.Checkpoint, err = group.Encode(base.Checkpoint()); err != nil {
			return err
		}
		if err := stream.Send(start); err != nil {
			return err
		}
	}
	batch, size := &v1.StreamCommitsResponse{}, 0
	for stored, err := range reader.Commits(ctx, reader.Start(), entry.Group.Version) {
		if err == nil && size >= commitBatchBytes {
			err = stream.Send(batch)
			batch, size = &v1.StreamCommitsResponse{}, 0
		}
		if err != nil {
			return err
		}
		batch.Items, size = append(batch.Items, stored.Commit), size+proto.Size(stored.Commit)
	}
	// Also send the commit that could not be folded, if it decodes, because a bug report needs it.
	if entry.Broken != nil {
		if commit, _, err := s.Log.Next(ctx, entry.Cluster, entry.ID, entry.Sequence); err == nil {
			batch.Items = append(batch.Items, commit)
		}
	}
	return stream.Send(batch)
}

func (s *server) GetTimeline(ctx context.Context, request *v1.GetTimelineRequest) (*v1.Timeline, error) {
	entry, err := s.byIDIncludingDeleted(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	limit := int(cmp.Or(request.GetMaxPoints(), defaultPoints))
	if limit < 0 || limit > history.MaxPoints {
		return nil, errorf(connect.CodeInvalidArgument, "max_points %d is out of range; use 1 to %d", limit, history.MaxPoints)
	}
	past, err := s.loadHistory(ctx, entry)
	if err != nil {
		return nil, err
	}
	points := past.Timeline(request.GetAfterVersion(), limit)
	if err := reservationOf(ctx).acquire(ctx, len(points)*bytesPerPoint); err != nil {
		return nil, err
	}
	return &v1.Timeline{Items: points}, nil
}

func (s *server) GetMoment(ctx context.Context, request *v1.GetMomentRequest) (*v1.Moment, error) {
	entry, err := s.byIDIncludingDeleted(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	if err := checkVersionExists(entry, request.GetVersion()); err != nil {
		return nil, err
	}
	at := request.GetTime()
	if at != nil && !at.IsValid() {
		return nil, errorf(connect.CodeInvalidArgument, "time is out of range; use one between the years 1 and 9999")
	}
	past, err := s.loadHistory(ctx, entry)
	if err != nil {
		return nil, err
	}
	if err := reservationOf(ctx).acquire(ctx, len(entry.Group.Nodes)*bytesPerNode); err != nil {
		return nil, err
	}
	var moment *v1.Moment
	if at != nil {
		moment, err = past.AtTime(ctx, at.AsTime())
	} else {
		moment, err = past.AtVersion(ctx, cmp.Or(request.GetVersion(), entry.Group.Version))
	}
	if err != nil {
		return nil, err
	}
	if moment == nil {
		return nil, errTooEarly(entry.Group.Name, past)
	}
	moment.NodeGroup = proto.CloneOf(moment.GetNodeGroup())
	cost.Priced(moment.GetNodeGroup().GetStatus().GetCost(), s.pricesOf(entry))
	admission.RedactUserData(moment.GetNodeGroup().GetSpec().GetTemplate())
	return moment, nil
}

func errTooEarly(name string, past history.Past) error {
	first, trimmed := past.First()
	if trimmed {
		return errorf(connect.CodeOutOfRange, "for %s, %s; use that or a later one", name, replay.WhereItStarts(first))
	}
	return errorf(connect.CodeOutOfRange, "%s did not exist before %s; use that time or a later one", name, first.GetTime().AsTime().Format(time.RFC3339Nano))
}

func checkVersionExists(entry *view.Entry, version uint64) error {
	if g := entry.Group; version > g.Version {
		return errorf(connect.CodeOutOfRange, "%s has no version %d; use 1 to %d", g.Name, version, g.Version)
	}
	return nil
}

func (s *server) loadHistory(ctx context.Context, entry *view.Entry) (history.Past, error) {
	reader, err := s.readerOf(ctx, entry)
	if err != nil {
		return history.Past{}, err
	}
	return s.history.Past(ctx, reader)
}
