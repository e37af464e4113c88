package demo

import (
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// stats folds a group's events one at a time, so that it sees even the counts that last for only one event.
type stats struct {
	group.Counts

	state group.Group
	// version is that of the last event's commit.
	version uint64

	// The other fields cover the time since the group's latest update. rollingSince is zero before the first.
	rollingSince           time.Time
	peak, fewest, replaced int
	took                   time.Duration
}

func (t *stats) add(record *v1.EventRecord) error {
	at := record.GetTime().AsTime()
	draft := t.state.Draft(at)
	if err := draft.Apply(record.GetEvent()); err != nil {
		return err
	}
	t.state, t.Counts, t.version = draft.Group, draft.Counts(), record.GetVersion()
	switch record.GetEvent().GetKind().(type) {
	case *v1.Event_NodeGroupUpdated:
		t.rollingSince, t.peak, t.fewest, t.replaced = at, 0, t.Ready, 0
	case *v1.Event_NodeDeleted:
		t.replaced++
	}
	t.peak, t.fewest, t.took = max(t.peak, t.Nodes), min(t.fewest, t.Ready), at.Sub(t.rollingSince)
	return nil
}
