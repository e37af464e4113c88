package keeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// Load returns the view of the latest checkpoint or, if that can't be used, that from which the log's history starts.
func Load(ctx context.Context, log *eventlog.Log, store *checkpoint.Store) (*view.View, error) {
	head, err := log.Head(ctx)
	if err != nil {
		return nil, err
	}
	saved, err := store.Latest(ctx)
	if err == nil && saved.GetSequence() >= head.Base {
		var v *view.View
		if v, err = view.FromCheckpoint(ctx, log, saved); err == nil {
			return v, nil
		}
	}
	if err != nil && !errors.Is(err, checkpoint.ErrNone) {
		slog.WarnContext(ctx, "the latest checkpoint can't be used, so the log is read from its start", "error", err)
	}
	return loadBase(ctx, log, store, head)
}

// loadBase returns the view from which the log's history starts, which is empty unless the log was trimmed.
func loadBase(ctx context.Context, log *eventlog.Log, store *checkpoint.Store, head eventlog.Head) (*view.View, error) {
	var v *view.View
	saved, err := store.Base(ctx, head)
	if err == nil {
		v, err = view.FromCheckpoint(ctx, log, saved)
	}
	switch {
	case errors.Is(err, view.ErrOtherLog) && head.Missing > 0 && head.Copies > 1:
		// No keeper runs to ask for another leader if no process can start.
		hole := fmt.Errorf("%w; if every copy lacks sequence %d, on which the base ends, `drover restore` a backup", eventlog.ErrHole, head.Base)
		return nil, errors.Join(hole, log.StepDown(ctx))
	case errors.Is(err, view.ErrOtherLog):
		return nil, retry.Permanent(fmt.Errorf("the log has gone back to before the start of its history: %w; `drover restore` a backup", err))
	case errors.Is(err, group.ErrNewerCheckpoint):
		return nil, retry.Permanent(err)
	default:
		return v, err
	}
}

// Read returns a view that has caught up with the log, and follows it until ctx ends. It is for commands.
func Read(ctx context.Context, log *eventlog.Log, store *checkpoint.Store) (*view.View, error) {
	v, err := Load(ctx, log, store)
	if err != nil {
		return nil, err
	}
	return v, catchUp(ctx, v)
}

// ReadFromBase is Read for a command that doesn't trust the latest checkpoint.
func ReadFromBase(ctx context.Context, log *eventlog.Log, store *checkpoint.Store) (*view.View, error) {
	head, err := log.Head(ctx)
	if err != nil {
		return nil, err
	}
	v, err := loadBase(ctx, log, store, head)
	if err != nil {
		return nil, err
	}
	return v, catchUp(ctx, v)
}

func catchUp(ctx context.Context, v *view.View) error {
	// Sync returns the reason if this ends early.
	go func() { _ = v.Follow(ctx) }()
	return v.Sync(ctx)
}
