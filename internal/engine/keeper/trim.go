package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// A trim is due once the oldest commit is past the retention by this part of it. So there are ten in one retention.
const trimSlackDivisor = 10

// defaultSpare takes about 3 MB, and is more than the services write while a connection stalls.
const defaultSpare = 10_000

var errRecent = errors.New("the commit is to stay")

func (k *Keeper) trimIfDue(ctx context.Context) time.Duration {
	head, err := k.Log.Head(ctx)
	if err != nil {
		return checkInterval
	}
	oldest := head.Time
	if head.Last > head.Base {
		oldest, err = k.Log.TimeOf(ctx, head.Base+1)
	}
	if wait := oldest.Add(k.Retention + k.Retention/trimSlackDivisor).Sub(head.Time); err == nil && wait > 0 {
		return min(wait, time.Hour)
	}
	if err == nil {
		err = k.Trim(ctx, head.Time.Add(-k.Retention))
	}
	if err == nil {
		return checkInterval
	}
	if ctx.Err() == nil {
		slog.WarnContext(ctx, "the log can't be trimmed, and keeps its commits meanwhile", "error", err)
	}
	return retryAfter
}

// Trim drops the commits from before a time, once the archive has them and a checkpoint covers them.
func (k *Keeper) Trim(ctx context.Context, before time.Time) error {
	if err := cmp.Or(k.Log.CheckTrim(ctx), k.View.Sync(ctx)); err != nil {
		return err
	}
	head := k.View.Extent()
	base, err := loadBase(ctx, k.Log, k.Store, head)
	if err != nil {
		return err
	}
	changed, stopped := k.foldUpTo(ctx, base, head, before)
	if base.Position() == head.Base {
		return stopped
	}
	for _, id := range changed {
		if err := k.archive(ctx, base.Get(id)); err != nil {
			return fmt.Errorf("archive the commits of %s: %w", base.Get(id).Group.Name, err)
		}
	}
	// With the latest one, a start doesn't depend on the commits that come just after the base.
	if err := cmp.Or(k.Store.SaveLatest(ctx, k.View.Checkpoint()), k.Store.SaveBase(ctx, base.Checkpoint())); err != nil {
		return err
	}
	if err := k.Log.Trim(ctx, base.Position(), cmp.Or(k.Spare, defaultSpare)); err != nil {
		return err
	}
	slog.InfoContext(ctx, "trimmed the log", "commits", base.Position()-head.Base, "before", before)
	err = errors.Join(stopped, k.View.Sync(ctx), k.Store.Prune(ctx, k.View.Extent()))
	for _, id := range changed {
		err = cmp.Or(err, k.Index.Forget(ctx, id, base.Get(id).Group.Version))
	}
	return err
}

// mendBase undoes what a request of an earlier trim does if it arrives late: it puts that trim's base back. NATS has no
// compare-and-swap for a stream's settings.
func (k *Keeper) mendBase(ctx context.Context) time.Duration {
	head := k.View.Extent()
	if !head.HasBase {
		return checkInterval
	}
	base, err := k.Store.UsableBase(ctx, head)
	if err == nil && base > head.Base {
		err = k.Log.AdvanceBase(ctx, base)
	}
	if err != nil && ctx.Err() == nil {
		slog.WarnContext(ctx, "the checkpoint from which the trimmed log starts can't be checked", "error", err)
		return retryAfter
	}
	return checkInterval
}

// foldUpTo moves base on to a time, and returns the ids of the groups that changed. It stops with an error at a commit that
// can't be folded, which a later release may need.
func (k *Keeper) foldUpTo(ctx context.Context, base *view.View, head eventlog.Head, before time.Time) ([]string, error) {
	changed := map[string]bool{}
	err := k.Log.Read(ctx, head.Base, head.Last, func(m eventlog.Message) error {
		commit, at := &v1.Commit{}, eventlog.Position{Cluster: m.Cluster, GroupID: m.GroupID, Sequence: base.Position() + 1}
		if proto.Unmarshal(m.Data, commit) == nil && !group.TimeOf(commit.GetTime()).Before(before) {
			return errRecent
		}
		if err := base.Apply(ctx, at, m.Data); err != nil {
			return fmt.Errorf("sequence %d can't be folded, so it and those after it stay: %w", at.Sequence, err)
		}
		changed[m.GroupID] = true
		return nil
	})
	if errors.Is(err, errRecent) {
		err = nil
	}
	return slices.Sorted(maps.Keys(changed)), err
}
