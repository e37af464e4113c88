// Package scheduler is the service that decides which nodes a group adds and retires. It touches nothing but the log.
package scheduler

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// New returns the scheduler of a cluster with these thresholds, which may be nil.
func New(thresholds *v1.RolloutThresholds) loop.Service {
	if proto.Size(thresholds) == 0 {
		thresholds = nil
	}
	decide := func(s *loop.Step) {
		// Thresholds go through the log, so that a replay needs no configuration.
		if !s.Group.Deleted && !proto.Equal(s.Group.Thresholds, thresholds) {
			s.Record("", &v1.ThresholdsChanged{Thresholds: thresholds})
			return
		}
		events, wakeAt := rollout.Decide(s.Group, s.Now)
		s.RecordAll(events)
		s.WakeAt(wakeAt)
	}
	return loop.Service{Start: func(context.Context, *loop.Loop) (loop.Decide, error) { return decide, nil }}
}
