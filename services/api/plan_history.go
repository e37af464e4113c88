package api

import (
	"context"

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
	reader, err := s.readerOf(ctx, entry)
	if err != nil {
		return err
	}
	for _, depth := range historyDepths {
		history := plan.NewHistory(p.Concurrency)
		from, err := reader.Seek(ctx, entry.Group.Version-min(depth, entry.Group.Version))
		if err != nil {
			return err
		}
		for stored, err := range reader.Commits(ctx, from, entry.Group.Version) {
			if err != nil {
				return err
			}
			history.Add(stored.Commit)
		}
		if p.History = history; history.Complete() || from == reader.Start() {
			break
		}
	}
	return nil
}
