package view

import (
	"context"

	"github.com/drover-project/drover/internal/explain/history"
)

// Place returns where the entry stands in its group's history.
func (e *Entry) Place() history.Place {
	return history.Place{Version: e.Group.Version, Sequence: e.Sequence}
}

// History returns the reader of the group's history up to the entry.
func (e *Entry) History(ctx context.Context, log history.Log, index history.Index) (*history.Reader, error) {
	return history.Open(ctx, log, index, e.Cluster, e.ID, e.Place())
}
