// Package replay folds a group's history again, to show it or to check it. It has no effect and reads no clock.
package replay

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// History yields a group's commits, oldest first. An error is the last thing that it yields.
type History = iter.Seq2[Record, error]

// Record is one commit of a history.
type Record struct {
	Commit *v1.Commit
	// Line is 0 for a commit that is not from a file.
	Line int
	// Altered is set if the commit does not match its checksum. It is handed over all the same, so that a history that
	// was edited on purpose can be checked.
	Altered bool
	// State is set if the record stands for the commits up to its own, and is the group after them. Its Commit then has no events.
	State *group.Group
	// Skipped tells commits that a reader has no need of from those that were trimmed.
	Skipped bool
}

// StartFrom returns the first record of a history whose commits up to g's were trimmed.
func StartFrom(g *group.Group) Record {
	return Record{State: g, Commit: &v1.Commit{
		Format: group.Format, Id: g.LastCommitID, Cluster: g.Cluster, GroupId: g.ID, Version: g.Version,
		Time: timestamppb.New(g.LastCommitAt), Author: &v1.Commit_Service{Service: "checkpoint"},
	}}
}

// SkipTo returns the record that stands for commits which a reader has no need of.
func SkipTo(g *group.Group) Record {
	record := StartFrom(g)
	record.Skipped = true
	return record
}

// WhereItStarts says where a trimmed history starts, given its first record.
func WhereItStarts(first interface {
	GetVersion() uint64
	GetTime() *timestamppb.Timestamp
},
) string {
	return fmt.Sprintf("the history starts at version %d, of %s, because the commits before it were trimmed",
		first.GetVersion(), first.GetTime().AsTime().Format("2006-01-02 15:04:05 UTC"))
}

// LineError is what is wrong with a file, and where.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// Step is a commit and the group after it.
type Step struct {
	Record

	Group *group.Group
}

// Time is when the commit was decided.
func (s Step) Time() time.Time { return s.Commit.GetTime().AsTime() }

// Try runs code that reads the step, and says where in the history it failed.
func (s Step) Try(read func() error) error {
	err := catchPanic(read)
	if err != nil && s.Line > 0 {
		return &LineError{Line: s.Line, Err: err}
	}
	return err
}

// catchPanic turns a panic into an error. The rules trust what the api has admitted, and a file can hold anything.
func catchPanic(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the history holds values that Drover can't work with (%v)", cause)
		}
	}()
	return run()
}

func advance(g *group.Group, record Record) (Step, error) {
	step := Step{Record: record, Group: record.State}
	if record.State != nil {
		return step, nil
	}
	err := step.Try(func() (err error) {
		if step.Group, err = group.Fold(g, record.Commit); err != nil {
			return fmt.Errorf("the commit can't be folded (%w); --at with an earlier version shows the group before it", err)
		}
		return nil
	})
	return step, err
}

// Steps yields the group after each commit, and keeps none. An error is the last thing that it yields.
func Steps(history History) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		var step Step
		for record, err := range history {
			if err == nil {
				step, err = advance(step.Group, record)
			}
			if !yield(step, err) || err != nil {
				return
			}
		}
	}
}

// Moment is a place in a history: a version or, if that is 0, a time.
type Moment struct {
	Version uint64
	Time    time.Time
}

func (m Moment) includes(record Record) bool {
	if m.Version > 0 {
		return record.Commit.GetVersion() <= m.Version
	}
	// Times are shown to the millisecond, so a time copied from the output must match its commit.
	return !record.Commit.GetTime().AsTime().Truncate(time.Millisecond).After(m.Time)
}

// outOfRange is the error for a moment before the first commit or after the last. Nearest is that commit.
func (m Moment) outOfRange(nearest Record) error {
	if nearest.State != nil && !m.includes(nearest) {
		return errors.New(WhereItStarts(nearest.Commit) + "; use that or a later one")
	}
	if m.Version > 0 {
		return fmt.Errorf("the history ends at version %d; use that or an earlier one", nearest.Commit.GetVersion())
	}
	created := nearest.Commit.GetTime().AsTime().In(m.Time.Location())
	return fmt.Errorf("the group was created at %s; use a later time", created.Truncate(time.Millisecond).Format(time.RFC3339Nano))
}

// At returns the group as it was at a moment. It reads on to the end, so it may return both a step, which then has a
// Group, and an error about what comes after it.
func At(history History, moment Moment) (Step, error) {
	var step Step
	reached := false
	for record, err := range history {
		switch {
		case err != nil && reached:
			return step, err
		case err != nil:
			return Step{}, err
		case reached:
		case moment.includes(record):
			if step, err = advance(step.Group, record); err != nil {
				return Step{}, err
			}
			reached = step.Group.Version == moment.Version
		case step.Group == nil:
			return Step{}, moment.outOfRange(record)
		default:
			reached = true
		}
	}
	if !reached && moment.Version > 0 {
		return Step{}, moment.outOfRange(step.Record)
	}
	return step, nil
}
