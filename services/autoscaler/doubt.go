package autoscaler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// The levels of packing.Group.Doubt. A group's own trouble weighs more than that of its neighbours.
	doubtOfZone, doubtOfGroup = 1, 2
	// failingTime is how long a group is passed over after it has given up on nodes that failed.
	failingTime = 30 * time.Minute
	// manyFailures tells a cause that lasts from one bad machine, or one bad answer of the provider.
	manyFailures = 3
)

// doubt says whether the group's new nodes may never work, and why.
func (s *clusterState) doubt(g *group.Group) (level int, reason string) {
	zone := g.RevisionForNewNodes().GetZone()
	switch {
	case g.Any(g.Braked) || g.LossBraked():
		return doubtOfGroup, "so many of its nodes are down that repairs are braked"
	case s.newNodesFail(g):
		return doubtOfGroup, "its new nodes fail"
	case s.zoneTroubles()[zone] != "":
		return doubtOfZone, s.zoneTroubles()[zone]
	default:
		return 0, ""
	}
}

func (s *clusterState) newNodesFail(g *group.Group) bool {
	return failsNow(g) || s.Before(plus(g.Scaling.FailingAt, failingTime))
}

// failsNow gives the nodes that were started beside a failed one their chance first.
func failsNow(g *group.Group) bool {
	failures := g.RevisionForNewNodes().Failures
	startedBefore := func(n *group.Node) bool { return n.Starting() && n.RequestedAt.Before(failures.LastAt) }
	return failures.Count >= manyFailures || failures.Count > 0 && !slices.ContainsFunc(g.Nodes, startedBefore) ||
		g.Backoff != nil && g.Backoff.Class == v1.MachineFailed_PASSING && g.Backoff.Rounds >= manyFailures
}

// readZoneTroubles says, by zone, what is wrong there. It counts the failures only of revisions that have worked before.
func (s *clusterState) readZoneTroubles() map[string]string {
	troubles := map[string]string{}
	for _, g := range s.groups {
		if revision := g.RevisionForNewNodes(); revision.Proven && s.newNodesFail(g) {
			troubles[revision.GetZone()] = "new nodes of group " + g.Name + " fail in its zone"
		}
		for _, n := range g.Select(g.Braked) {
			var label string
			if node := s.nodes.Get(n.Name); node != nil {
				label = node.Labels[corev1.LabelTopologyZone]
			}
			troubles[cmp.Or(label, g.Revision(n.Revision).GetZone())] = "repairs are braked in its zone"
		}
	}
	delete(troubles, "")
	return troubles
}

// failedPlaces returns how far the target could drop without the nodes that keep failing. A rollout and a halt have rules of their own.
func (s *clusterState) failedPlaces(g *group.Group) int {
	settings := g.Spec.GetAutoscaling()
	if !failsNow(g) || g.RollingOut || g.Halt != nil || settings.GetMode() == v1.NodeGroupAutoscalingSpec_OFF ||
		slices.ContainsFunc(g.Scaling.Orders, group.Order.Open) || g.Any(g.Stale) {
		return 0
	}
	filled := g.Count(func(n *group.Node) bool { return n.Active() && !n.Unneeded && s.hasStarted(g, n) })
	return max(0, g.Target()-max(filled+int(settings.GetSpareNodeCount()), int(settings.GetMinNodeCount())))
}

// hasStarted asks the caches too, since they learn of it before the log does.
func (s *clusterState) hasStarted(g *group.Group, n *group.Node) bool {
	node := objectOf(g, n, s.nodes.Get(n.Name))
	return n.EverAvailable || n.Ready || node != nil && ready(g, n, node) || !packing.IsEmpty(s.Pods.Indexed(n.Name))
}

// podsWaitFor reports whether pods count on the places, or would ask for them again once the target has dropped.
func (s *clusterState) podsWaitFor(g *group.Group, places int, snapshot packing.Snapshot, packed packing.Plan) bool {
	switch {
	case slices.ContainsFunc(packed.Placements, func(at packing.Placement) bool { return at.Group == g.Name && at.Stage != packing.Existing }):
		return true
	case len(packed.Unplaced) == 0:
		return false
	case s.Before(g.RequestBackoffUntil()):
		// For a moment after each failure, no pod is put on the group.
		return true
	}
	snapshot.Groups = slices.Clone(snapshot.Groups)
	snapshot.Groups[slices.IndexFunc(snapshot.Groups, func(other packing.Group) bool { return other.Name == g.Name })].Room += places
	return slices.ContainsFunc(packing.ScaleOut(snapshot).Growth, func(growth packing.Growth) bool { return growth.Group == g.Name })
}

// giveUpFailedPlaces lowers the targets of failing groups whose pods have gone elsewhere, and reports whether it has.
func (s *clusterState) giveUpFailedPlaces(p *plan, snapshot packing.Snapshot, packed packing.Plan) (changed bool) {
	for _, g := range s.autoscaled {
		places := s.failedPlaces(g)
		if places == 0 || s.podsWaitFor(g, places, snapshot, packed) {
			continue
		}
		detail := g.RevisionForNewNodes().Failures.Last
		if g.Backoff != nil {
			detail = g.Backoff.Message
		}
		changed = true
		p.proposalFor(g).change = &v1.TargetChanged{From: int64(g.Target()), To: int64(g.Target() - places), Reason: v1.TargetChanged_NODES_FAILING, Detail: detail}
	}
	return changed
}
