package demo

import (
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// tally counts a group's nodes from its events, so that it misses no moment however short.
type tally struct {
	machines, ready, retired map[string]bool

	// The rest is about the time since the group's latest update. rollingSince is zero before the first.
	rollingSince time.Time
	peak, fewest int
	replaced     int
	took         time.Duration
}

func newTally() *tally {
	return &tally{machines: map[string]bool{}, ready: map[string]bool{}, retired: map[string]bool{}}
}

func (t *tally) nodes() int { return len(t.machines) }

// serving counts the nodes that can take workloads. A node stops at its retirement, ahead of its cordon.
func (t *tally) serving() int {
	count := 0
	for node := range t.ready {
		if !t.retired[node] {
			count++
		}
	}
	return count
}

func (t *tally) add(record *v1.EventRecord) {
	node, at := record.GetNode(), record.GetTime().AsTime()
	switch record.GetEvent().GetKind().(type) {
	case *v1.Event_NodeGroupUpdated:
		t.rollingSince, t.peak, t.fewest, t.replaced = at, 0, t.serving(), 0
	case *v1.Event_MachineCreated:
		t.machines[node] = true
	case *v1.Event_MachineDeleted, *v1.Event_MachineLost:
		delete(t.machines, node)
		delete(t.ready, node)
	case *v1.Event_NodeReady:
		t.ready[node] = true
	case *v1.Event_NodeNotReady:
		delete(t.ready, node)
	case *v1.Event_NodeRetired:
		t.retired[node] = true
	case *v1.Event_NodeUncordoned:
		delete(t.retired, node)
	case *v1.Event_NodeDeleted:
		t.replaced++
	}
	t.peak, t.fewest, t.took = max(t.peak, t.nodes()), min(t.fewest, t.serving()), at.Sub(t.rollingSince)
}
