// Package keeper looks after the log. It saves checkpoints and indexes the history, so that neither a start nor a question
// takes longer as the log grows, and it trims what is older than the retention. No rollout waits for it.
package keeper

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	leastCommits = 1000
	// bytesPerCommit spaces large checkpoints further apart, so that what they cost for each commit stays the same.
	bytesPerCommit = 1 << 10

	// checkInterval is the time between two looks at whether the log is due for a trim, or has a wrong base or a hole.
	checkInterval = 5 * time.Second
	// retryAfter follows a trim that failed, and a request for another leader.
	retryAfter = time.Minute
)

// Keeper looks after one log. Only one should run at a time, but two do no harm. It judges the base and holes by the view's
// last head, so its process has to keep asking the view for one.
type Keeper struct {
	Log   *eventlog.Log
	View  *view.View
	Store *checkpoint.Store
	Index *checkpoint.Index

	// Retention is 0 to keep everything. ArchiveDir may be empty.
	Retention  time.Duration
	ArchiveDir string
	// Spare is how many trimmed commits stay in the stream, in case the trim's limit comes late. Default: 10,000.
	Spare uint64
	// Release goes into the archive's files.
	Release string
}

// Run returns when ctx ends or the view halts. A log that doesn't grow has nothing written, until it is due for a trim.
func (k *Keeper) Run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var jobs sync.WaitGroup
	defer jobs.Wait()
	defer cancel()
	jobs.Go(func() { k.keepIndex(ctx) })
	if k.Retention > 0 {
		jobs.Go(func() { every(ctx, k.trimIfDue) })
	}
	jobs.Go(func() { every(ctx, k.mendBase) })
	jobs.Go(func() { every(ctx, k.avoidHole) })
	k.keepCheckpoints(ctx)
}

// every runs a job until ctx ends. The job returns the pause before its next run.
func every(ctx context.Context, job func(context.Context) time.Duration) {
	for {
		select {
		case <-time.After(job(ctx)):
		case <-ctx.Done():
			return
		}
	}
}

// Spacing returns how many commits pass between a checkpoint of so many bytes and the next.
func Spacing(size int) uint64 { return uint64(max(leastCommits, size/bytesPerCommit)) }

func (k *Keeper) keepCheckpoints(ctx context.Context) {
	due := Spacing(0)
	if saved, err := k.Store.Latest(ctx); err == nil {
		if _, err := view.FromCheckpoint(ctx, k.Log, saved); err == nil {
			due = saved.GetSequence() + Spacing(proto.Size(saved))
		}
	}
	for pruned := false; k.View.WaitFor(ctx, due) == nil; {
		saved := k.View.Checkpoint()
		due = saved.GetSequence() + Spacing(proto.Size(saved))
		if err := k.Store.SaveLatest(ctx, saved); err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "no checkpoint was saved, so the next start takes longer", "error", err)
		} else if !pruned {
			pruned = k.Store.Prune(ctx, k.View.Extent()) == nil
		}
	}
}

// avoidHole has another copy lead, since history and a compare-and-swap are read from the leader's.
func (k *Keeper) avoidHole(ctx context.Context) time.Duration {
	head := k.View.Extent()
	if head.Missing == 0 || head.Copies < 2 {
		return checkInterval
	}
	slog.WarnContext(ctx, "the copy of the log that leads has a hole, so another is asked to lead; `drover doctor` says how to mend it",
		"missing", head.Missing, "error", k.Log.StepDown(ctx))
	return retryAfter
}
