package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	elasticFile = "groups/elastic.yaml"
	burstFile   = "workloads/burst.yaml"
)

// burst is what was measured of the autoscaled group.
type burst struct {
	stats

	id    string
	began time.Time
	// firstRequest and allReady are the times from sending the pods until the first node was requested, and until all pods
	// were ready.
	firstRequest, allReady time.Duration
}

func (s *scenario) scaleOut(ctx context.Context) error {
	s.live.Linef("4. Create an autoscaled group without nodes (examples/%s),", elasticFile)
	s.live.Linef("   and send a burst of pods (examples/%s)", burstFile)
	applied, _, err := s.create(ctx, elasticFile)
	if err != nil {
		return err
	}
	s.live.Linef("")
	s.live.Linef("    TIME  NODES  READY")
	b := &burst{id: applied.GetId(), began: time.Now()}
	s.burst = b
	if err := sendManifests(ctx, s.api.Sim.ApplyManifests, burstFile); err != nil {
		return err
	}
	if err := s.followBurst(ctx, func() bool { return b.peak > 0 }); err != nil {
		return err
	}
	if _, err := s.waitForPods(ctx); err != nil {
		return err
	}
	b.allReady = time.Since(b.began)
	s.burstLine(time.Now(), "all pods are ready")
	return nil
}

func (s *scenario) scaleIn(ctx context.Context) error {
	s.live.Linef("5. End the burst")
	s.live.Linef("")
	if err := sendManifests(ctx, s.api.Sim.DeleteManifests, burstFile); err != nil {
		return err
	}
	if err := s.followBurst(ctx, func() bool { return s.burst.Nodes == 0 }); err != nil {
		return err
	}
	s.burstLine(time.Now(), "the idle nodes are deleted")
	return s.measure(ctx)
}

// followBurst shows the autoscaler's decisions until the group has converged and done returns true.
func (s *scenario) followBurst(ctx context.Context, done func() bool) error {
	b := s.burst
	for {
		err := s.readUntilAtRest(ctx, b.id, &b.stats, func(record *v1.EventRecord) {
			switch at := record.GetTime().AsTime(); {
			case record.GetEvent().GetTargetChanged() != nil:
				s.burstLine(at, summary(record.GetEvent().GetTargetChanged()))
			case record.GetEvent().GetNodeRequested() != nil && b.firstRequest == 0:
				b.firstRequest = at.Sub(b.began)
			}
		})
		if err != nil || done() {
			return err
		}
	}
}

func summary(change *v1.TargetChanged) string {
	cause := group.Plural(change.GetPodCount(), "pending pod")
	if change.GetReason() == v1.TargetChanged_NODES_UNNEEDED {
		cause = group.Plural(len(change.GetNodes()), "node") + " " + change.GetDetail()
	}
	return fmt.Sprintf("the target goes from %d to %d: %s", change.GetFrom(), change.GetTo(), cause)
}

func (s *scenario) burstLine(at time.Time, text string) {
	s.live.Linef("   %4.1fs  %5d  %5d  %s", at.Sub(s.burst.began).Seconds(), s.burst.Nodes, s.burst.Ready, text)
}
