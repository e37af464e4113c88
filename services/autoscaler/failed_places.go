package autoscaler

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// failedPlaces returns the change that would drop the places whose nodes keep failing, or nil.
func (s *clusterState) failedPlaces(g *group.Group) *v1.TargetChanged {
	settings := g.Spec.GetAutoscaling()
	if settings.GetMode() == v1.NodeGroupAutoscalingSpec_OFF || slices.ContainsFunc(g.Scaling.Orders, group.Order.Open) {
		return nil
	}
	change := &v1.TargetChanged{From: int64(g.Target()), Reason: v1.TargetChanged_NODES_FAILING, Detail: g.RevisionForNewNodes().Failures.Last}
	if len(g.Backoffs) > 0 {
		change.Detail = g.Backoffs[0].Message
	}
	places := 0
	switch {
	case g.Mixed():
		places, change.Nodes = s.failedOrders(g)
	case failsNow(g) && !g.RollingOut && g.Halt == nil && !g.Any(g.Stale):
		// A rollout and a halt have rules of their own.
		filled := g.Count(func(n *group.Node) bool { return n.Active() && !n.Unneeded && s.hasStarted(g, n) })
		places = g.Target() - filled - int(settings.GetSpareNodeCount())
	}
	return dropPlaces(g, change, places)
}

// dropPlaces completes a change that gives up so many places, as far as the minimum allows. It returns nil if that is none.
func dropPlaces(g *group.Group, change *v1.TargetChanged, places int) *v1.TargetChanged {
	if places = min(places, g.Target()-g.MinNodeCount()); places <= 0 {
		return nil
	}
	change.To, change.Nodes = int64(g.Target()-places), change.GetNodes()[:min(places, len(change.GetNodes()))]
	change.EmptyNodes = change.GetNodes()
	return change
}

// failedOrders counts the places that were ordered for pods from offerings that fail: the vacant ones, or else those of the nodes that
// it names. A node that was started beside the failed one gets its chance first.
func (s *clusterState) failedOrders(g *group.Group) (places int, nodes []string) {
	for _, v := range g.Vacancies {
		if v.Tie == v1.NodeRequested_OFFERING && s.isFailing(g, v.Offering) {
			places += v.Count
		}
	}
	if places > 0 {
		return places, nil
	}
	for _, n := range g.Select(func(n *group.Node) bool { return n.Tie == v1.NodeRequested_OFFERING && n.Starting() && !n.Unneeded }) {
		if s.isFailing(g, n.Offering) && !s.hasStarted(g, n) && !g.Keeps(n) && (n.Pending() || !n.RequestedAt.Before(g.ShortageOf(n.Offering).At)) {
			nodes = append(nodes, n.Name)
		}
	}
	return len(nodes), nodes
}

// hasStarted asks the caches too, since they learn of it before the log does.
func (s *clusterState) hasStarted(g *group.Group, n *group.Node) bool {
	node := objectOf(g, n, s.nodes.Get(n.Name))
	return n.EverAvailable || n.Ready || node != nil && ready(g, n, node) || !packing.IsEmpty(s.Pods.Indexed(n.Name))
}

// podsWaitFor reports whether pods count on the places, or would ask for them again once the target has dropped.
func (s *clusterState) podsWaitFor(g *group.Group, change *v1.TargetChanged, snapshot packing.Snapshot, packed packing.Plan) bool {
	// Behind a blocked drain the packing lacks a place, whichever one that is.
	anyPlace := !g.Mixed() || unrequested(g) < g.OpenPlaces()
	onFailing := func(at packing.Placement) bool {
		return at.Group == g.Name && at.Stage != packing.Existing && (anyPlace || s.isFailing(g, offeringNamed(g, at.Offering)))
	}
	switch {
	case slices.ContainsFunc(packed.Placements, onFailing):
		return true
	case len(packed.Unplaced) == 0:
		return false
	case s.Before(g.RequestBackoffUntil()):
		// For a moment after each failure, no pod is put on what has failed.
		return true
	}
	snapshot.Groups = slices.Clone(snapshot.Groups)
	for i := range snapshot.Groups {
		if entry := &snapshot.Groups[i]; entry.Name == g.Name {
			entry.Room, entry.Limits = entry.Room+int(change.GetFrom()-change.GetTo()), nil
		}
	}
	return slices.ContainsFunc(packing.ScaleOut(snapshot).Placements, onFailing)
}

// giveUpFailedPlaces lowers the targets of failing groups whose pods have gone elsewhere, and reports whether it has.
func (s *clusterState) giveUpFailedPlaces(p *plan, snapshot packing.Snapshot, packed packing.Plan) (changed bool) {
	for _, g := range s.autoscaled {
		if change := s.failedPlaces(g); change != nil && !s.podsWaitFor(g, change, snapshot, packed) {
			p.proposalFor(g).change, changed = change, true
		}
	}
	return changed
}
