package autoscaler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
)

const (
	// The levels of packing.Group.Doubt. A group's own trouble weighs more than that of its neighbours.
	doubtOfZone, doubtOfGroup = 1, 2
	// failingTime is how long a group is passed over after it has given up on nodes that failed.
	failingTime = 30 * time.Minute
)

// doubt says whether the new nodes of an offering may never work, and why.
func (s *clusterState) doubt(g *group.Group, o group.Offering) (level int, reason string) {
	switch {
	case g.LossBraked() || g.Any(func(n *group.Node) bool { return g.Braked(n) && (!g.Mixed() || n.Offering.Zone == o.Zone) }):
		return doubtOfGroup, "so many of its nodes are down that repairs are braked"
	case g.Mixed() && s.isFailing(g, o), !g.Mixed() && s.newNodesFail(g):
		return doubtOfGroup, "its new nodes fail"
	case s.zoneTroubles()[o.Zone] != "":
		return doubtOfZone, s.zoneTroubles()[o.Zone]
	default:
		return 0, ""
	}
}

// isFailing reports whether a mixed group passes over the offering for another cause than its stock or its zone's outage.
func (s *clusterState) isFailing(g *group.Group, o group.Offering) bool {
	shortage := g.PassesOver(o, &s.Deadlines)
	return shortage != nil && shortage.Kind != group.NoStock && shortage.Kind != group.ZoneDown
}

func (s *clusterState) newNodesFail(g *group.Group) bool {
	return failsNow(g) || s.Before(plus(g.Scaling.FailingAt, failingTime))
}

// failsNow gives the nodes that were started beside a failed one their chance first.
func failsNow(g *group.Group) bool {
	failures := g.RevisionForNewNodes().Failures
	startedBefore := func(n *group.Node) bool { return n.Starting() && n.RequestedAt.Before(failures.LastAt) }
	return failures.Count >= group.ManyFailures || failures.Count > 0 && !slices.ContainsFunc(g.Nodes, startedBefore) ||
		slices.ContainsFunc(g.Backoffs, func(b group.Backoff) bool { return !b.OutOfStock() && b.Rounds >= group.ManyFailures })
}

// readZoneTroubles says, by zone, what is wrong there. It counts the failures only of revisions that have worked before.
func (s *clusterState) readZoneTroubles() map[string]string {
	troubles := map[string]string{}
	for _, g := range s.groups {
		revision := g.RevisionForNewNodes()
		for _, zone := range group.ZonesOf(revision.Revision) {
			if revision.Proven && (g.Mixed() && g.ZoneTrouble(zone, &s.Deadlines) != "" || !g.Mixed() && s.newNodesFail(g)) {
				troubles[zone] = "new nodes of group " + g.Name + " fail in its zone"
			}
		}
	}
	for _, g := range s.groups {
		for _, n := range g.Select(g.Braked) {
			var label string
			if node := s.nodes.Get(n.Name); node != nil {
				label = node.Labels[corev1.LabelTopologyZone]
			}
			troubles[cmp.Or(label, n.Offering.Zone)] = "repairs are braked in its zone"
		}
	}
	delete(troubles, "")
	return troubles
}
