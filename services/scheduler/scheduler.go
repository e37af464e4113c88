// Package scheduler is the service that decides which nodes a group adds and retires. It touches nothing but the log.
package scheduler

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// New returns the scheduler of a cluster with these thresholds, which may be nil.
func New(thresholds *v1.RolloutThresholds) loop.Service {
	if proto.Size(thresholds) == 0 {
		thresholds = nil
	}
	return loop.Service{Start: func(_ context.Context, l *loop.Loop) (loop.Decide, error) {
		s := &scheduler{loop: l, thresholds: thresholds}
		l.OnCommit(func(*view.Entry) { s.queued.Wake(l) })
		return s.decide, nil
	}}
}

type scheduler struct {
	loop       *loop.Loop
	thresholds *v1.RolloutThresholds
	// queued are the groups with a claim. Any commit in the cluster may free a place for them.
	queued loop.Waiters
}

func (s *scheduler) decide(step *loop.Step) {
	g := step.Group
	// Thresholds go through the log, so that a replay needs no configuration.
	if !g.Deleted && !proto.Equal(g.Thresholds, s.thresholds) {
		step.Record("", &v1.ThresholdsChanged{Thresholds: s.thresholds})
		return
	}
	s.queued.Set(g.ID, g.Claim != nil)
	var cluster rollout.Cluster
	if s.thresholds.GetMaxDisruptedNodes() != nil && !g.Deleted {
		cluster = s.clusterOf(g)
	}
	events, wakeAt := cluster.Decide(g, step.Now)
	step.RecordAll(events)
	step.WakeAt(wakeAt)
}

// clusterOf reads the view after the group's own state was read from it, so it has every claim that is older than the group's.
func (s *scheduler) clusterOf(g *group.Group) (cluster rollout.Cluster) {
	own := s.loop.View().Get(g.ID)
	for _, entry := range s.loop.Groups() {
		if entry.Broken != nil {
			continue
		}
		if cluster.Nodes += entry.Group.SizeForLimit(); entry.ID == g.ID {
			continue
		}
		if cluster.Taken += entry.Group.Count((*group.Node).Disrupted); entry.ClaimSequence < own.ClaimSequence {
			cluster.Taken += int(entry.Group.Claim.GetCount())
		}
	}
	return cluster
}
