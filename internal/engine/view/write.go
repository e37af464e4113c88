package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// ErrUnfoldable means that a writer's own commit is wrong. It was not written.
var ErrUnfoldable = errors.New("the commit can't be folded")

// NextCommit returns the commit that would follow the entry, without an author. For a new group, the entry needs only
// its cluster and id. Events that don't fit are left out, to be decided again.
func (e *Entry) NextCommit(id string, now time.Time, events []*v1.Event) *v1.Commit {
	commit := &v1.Commit{Format: group.Format, Id: id, Cluster: e.Cluster, GroupId: e.ID, Version: 1, Time: timestamppb.New(now)}
	if e.Group != nil {
		commit.Version = e.Group.Version + 1
	}
	size := 0
	for i, event := range events {
		if size += group.SizeOf(event); size > group.MaxCommitBytes && i > 0 {
			break
		}
		commit.Events = events[:i+1]
	}
	return commit
}

// Write appends a commit that was decided on base, if base is still the group's state, and returns once the view shows
// it. After eventlog.ErrConflict the view has caught up, and the caller decides again. After another error the commit
// may yet appear. A halted view writes nothing, and nothing is written to a broken group.
func (v *View) Write(ctx context.Context, base *Entry, commit *v1.Commit) error {
	if err := cmp.Or(v.Err(), base.Broken); err != nil {
		return err
	}
	next, err := group.Fold(base.Group, commit)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnfoldable, err)
	}
	// A conflict that the view already shows needs no trip to the server.
	if v.hasNewerThan(base) {
		return eventlog.ErrConflict
	}
	after, err := v.expectedSequence(ctx, base)
	if err != nil {
		return err
	}
	applied := v.Position()
	traced, span := startCommitSpan(ctx, commit, next.Name)
	sequence, err := v.log.Append(traced, commit, after)
	// A decision that lost came to nothing, so its span is dropped.
	if !errors.Is(err, eventlog.ErrConflict) {
		spans.End(span, err)
	}
	if err == nil && sequence <= applied {
		v.stop(fmt.Errorf("a commit got sequence %d, and this process has folded %d: %w", sequence, applied, eventlog.ErrReplaced))
	}
	if errors.Is(err, eventlog.ErrConflict) {
		if err := v.Sync(ctx); err != nil {
			return err
		}
		if v.inHole(ctx, base) {
			return fmt.Errorf("the group's last commit, at sequence %d, is missing from the copy that leads: %w", base.Sequence, eventlog.ErrHole)
		}
	}
	if err != nil {
		return err
	}
	return v.WaitFor(ctx, sequence)
}

func (v *View) hasNewerThan(base *Entry) bool {
	latest := v.Get(base.ID)
	return latest != nil && latest.Sequence != base.Sequence
}

// expectedSequence returns the sequence of the group's last commit that the log still has, or 0 if it has none.
func (v *View) expectedSequence(ctx context.Context, base *Entry) (uint64, error) {
	if head := v.Extent(); !head.HasBase || base.Sequence >= head.First {
		return base.Sequence, nil
	}
	// The compare-and-swap can't tell one trimmed commit from another, so the view has to.
	if err := v.Sync(ctx); err != nil {
		return 0, err
	}
	if v.hasNewerThan(base) {
		return 0, eventlog.ErrConflict
	}
	if base.Sequence > v.Extent().Base {
		return base.Sequence, nil
	}
	return 0, nil
}

// inHole reports whether a conflict comes from a copy that lacks the group's last commit, and so won't go away.
func (v *View) inHole(ctx context.Context, base *Entry) bool {
	head := v.Extent()
	if head.Missing == 0 || base.Group == nil || base.Sequence <= head.Base {
		return false
	}
	_, err := v.Has(ctx, head.LogID, base.Sequence, base.Group.LastCommitID)
	return errors.Is(err, eventlog.ErrHole)
}
