package api

import (
	"context"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/plan"
)

// historyDepths are how many of a group's latest commits a plan reads. It takes the next depth only if it has found no
// timing for some step of a node's life.
var historyDepths = []uint64{500, 5000}

func (s *server) readHistory(ctx context.Context, p *groupPlan) error {
	entry := p.entry
	if entry.Group == nil {
		return nil
	}
	for _, depth := range historyDepths {
		history := plan.NewHistory(p.Concurrency)
		sequence, err := s.sequenceAfter(ctx, entry, entry.Group.Version-min(depth, entry.Group.Version))
		for err == nil && sequence < entry.Sequence {
			commit, next, failure := s.Log.Next(ctx, entry.Cluster, entry.ID, sequence)
			history.Add(commit)
			sequence, err = next, failure
		}
		if err != nil {
			return err
		}
		if p.History = history; history.Complete() || depth >= entry.Group.Version {
			break
		}
	}
	return nil
}

// sequenceAfter returns the log sequence from which to read a group's commits after a version. It takes a binary search,
// because other groups' commits lie between them.
func (s *server) sequenceAfter(ctx context.Context, entry *view.Entry, version uint64) (uint64, error) {
	low, high := uint64(0), entry.Sequence
	for version > 0 && low < high {
		middle := low + (high-low)/2
		commit, sequence, err := s.Log.Next(ctx, entry.Cluster, entry.ID, middle)
		switch {
		case err != nil:
			return 0, err
		case commit.GetVersion() > version:
			high = middle
		default:
			low = sequence
		}
	}
	return low, nil
}
