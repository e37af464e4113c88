package autoscaler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// A reason is recorded once it has differed from the log's for shortestReportPause. While it keeps changing, the pause
	// doubles up to longestReportPause.
	shortestReportPause, longestReportPause = 5 * time.Second, 5 * time.Minute
	reportedPods, reportedNodes             = 50, 200
)

// pacer keeps the churn of a cluster out of the log.
type pacer struct {
	differsSince, reportedAt time.Time
	reports                  int
}

// due reports whether what differs from the log is to be recorded now.
func (s *clusterState) due(last map[string]*pacer, key string, differs bool) bool {
	if known := last[key]; !differs && (known == nil || s.Now.Sub(known.reportedAt) > 2*longestReportPause) {
		return false
	}
	p := carry(last, s.pacers, key)
	if !differs {
		p.differsSince = time.Time{}
		return false
	}
	p.differsSince = group.Earlier(p.differsSince, s.Now)
	if s.Before(group.Later(p.differsSince.Add(shortestReportPause), p.reportedAt.Add(group.ExponentialBackoff(shortestReportPause, longestReportPause, p.reports-1)))) {
		return false
	}
	p.differsSince, p.reportedAt, p.reports = time.Time{}, s.Now, p.reports+1
	return true
}

// report records why pods get no node, and why little used nodes stay.
func (s *clusterState) report(p *plan, unplaced []packing.Unplaced) {
	last, pending := s.pacers, s.pendingByGroup(unplaced)
	s.pacers = map[string]*pacer{}
	for _, g := range s.autoscaled {
		now := &v1.PendingPodsReported{Pods: pending[g.Name]}
		differs := func(g *group.Group) bool {
			return !proto.Equal(now, cmp.Or(g.Scaling.Pending, &v1.PendingPodsReported{}))
		}
		if s.due(last, g.ID, differs(g)) {
			p.proposalFor(g).add("", now, differs)
		}
		reported := 0
		for _, n := range g.Nodes {
			reason, known := s.stays[n.Name]
			if !known && n.StaysBecause != "" && s.usage.isLow(n.Name) {
				// Its delay has begun again, as after a restart.
				reason = n.StaysBecause
			}
			if reported == reportedNodes {
				s.WakeAt(s.Now)
				s.pacers[n.Name] = last[n.Name]
			} else if s.due(last, n.Name, reason != n.StaysBecause) {
				reported++
				p.proposalFor(g).add(n.Name, &v1.RemovalBlocked{Reason: reason}, func(latest *group.Group) bool {
					return latest.Node(n.Name) != nil && latest.Node(n.Name).StaysBecause != reason
				})
			}
		}
	}
}

// pendingByGroup lists each unplaced pod under the groups whose labels and taints suit it, or under all if none does.
func (s *clusterState) pendingByGroup(unplaced []packing.Unplaced) map[string][]*v1.PendingPods {
	first := map[*waitingPods]packing.Unplaced{}
	for _, left := range unplaced {
		if w := s.waitingOf[left.Pod]; first[w].Pod == nil || olderFirst(left.Pod, first[w].Pod) < 0 {
			first[w] = left
		}
	}
	pending := map[string][]*v1.PendingPods{}
	for _, w := range s.waiting {
		left, found := first[w]
		if !found {
			continue
		}
		filter := pods.NewNodeFilter(left.Pod)
		groups := slices.DeleteFunc(slices.Clone(s.autoscaled), func(g *group.Group) bool {
			return !slices.ContainsFunc(slices.Collect(maps.Values(s.templates[g.ID])), filter.Allows)
		})
		if len(groups) == 0 {
			groups = s.autoscaled
		}
		for _, g := range groups {
			reason := left.Problem
			if i := slices.IndexFunc(left.Reasons, func(r packing.Reason) bool { return r.Group == g.Name }); i >= 0 {
				reason = left.Reasons[i].Text
			}
			if _, backedOff := s.backoffs[g.ID][w.signature]; reason != "" && !backedOff && len(pending[g.Name]) < reportedPods {
				pending[g.Name] = append(pending[g.Name], &v1.PendingPods{PodSignature: w.signature, Pod: nameOf(left.Pod), Reason: fmt.Sprintf("%.500s", reason)})
			}
		}
	}
	return pending
}
