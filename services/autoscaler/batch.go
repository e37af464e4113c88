package autoscaler

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
)

// longestBatch is in units of autoscaler.batch_time.
const longestBatch = 10

// burst is the pods that a group with several sizes has yet to add nodes for. A controller makes its pods one by one, and a node
// for each few of them would be a fleet of small nodes.
type burst struct {
	// arrivals has when each was first seen.
	arrivals map[types.UID]time.Time
}

// burstGoesOn reports whether more pods are worth waiting for.
func (s *clusterState) burstGoesOn(packed packing.Plan) bool {
	last := s.burst.arrivals
	if s.burst.arrivals = nil; !slices.ContainsFunc(s.autoscaled, hasSizes) {
		return false
	}
	s.burst.arrivals = make(map[types.UID]time.Time, len(s.waitingOf))
	var newest, oldest time.Time
	for pod := range s.waitingOf {
		s.burst.arrivals[pod.UID] = group.Earlier(last[pod.UID], s.Now)
	}
	for _, growth := range packed.Growth {
		for _, pod := range growth.Pods {
			oldest = group.Earlier(oldest, s.burst.arrivals[pod.UID])
		}
	}
	for _, at := range packed.Placements {
		newest = group.Later(newest, s.burst.arrivals[at.Pod.UID])
	}
	batch := s.config.GetAutoscaler().GetBatchTime().AsDuration()
	return !oldest.IsZero() && s.Before(group.Earlier(newest.Add(batch), oldest.Add(longestBatch*batch)))
}

// onlyLargest leaves the nodes that no further pod could make larger: those of the group's largest size.
func onlyLargest(g *group.Group, growth packing.Growth) packing.Growth {
	largest := 0.0
	for _, t := range group.TypesOf(g.RevisionForNewNodes().Revision) {
		largest = max(largest, group.SizeOfPreset(t.GetPreset()).Weight())
	}
	kept := packing.Growth{Group: growth.Group, Passed: growth.Passed}
	for _, part := range growth.Parts {
		if g.SizeOfOffering(offeringNamed(g, part.Offering)).Weight() == largest {
			kept.Add, kept.Pods, kept.Parts = kept.Add+part.Add, append(kept.Pods, part.Pods...), append(kept.Parts, part)
		}
	}
	return kept
}
