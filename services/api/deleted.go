package api

import (
	"context"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/history"
)

func (s *server) readerOf(ctx context.Context, entry *view.Entry) (*history.Reader, error) {
	return entry.History(ctx, s.Log, s.Index)
}

// withLastState gives the entry of a deleted group its last state, from its history, in place of its tombstone.
func (s *server) withLastState(ctx context.Context, entry *view.Entry) (*view.Entry, error) {
	if !entry.Group.Deleted || entry.Broken != nil {
		return entry, nil
	}
	reader, err := s.readerOf(ctx, entry)
	if err != nil {
		return nil, err
	}
	whole := *entry
	if whole.Group, err = reader.Last(ctx); err != nil {
		return nil, err
	}
	whole.Resource = whole.Group.Resource
	return &whole, nil
}

// withOwnOperation is withLastState, but reads the history only if that may have this call's operation.
func (s *server) withOwnOperation(ctx context.Context, entry *view.Entry) (*view.Entry, error) {
	if !entry.Group.MayHaveHad(ownOperationID(ctx, entry.ID)) {
		return entry, nil
	}
	return s.withLastState(ctx, entry)
}
