package plan

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// inspect answers the scheduler as the drainer would. Where Kubernetes can't be read, the log's last findings stand.
func (r *run) inspect() {
	if r.Workloads != nil {
		r.spent += len(r.g.Nodes)
		for _, n := range r.g.Select(func(n *group.Node) bool { return n.Active() && n.Joined && !n.Unneeded }) {
			r.inspectNode(n)
		}
	}
	r.record("", &v1.InspectionFinished{})
}

func (r *run) inspectNode(n *group.Node) {
	seen, found := r.Workloads.Hosts[n.Name], &v1.NodeInspected{}
	if volumes := r.cluster.volumes[n.Name]; len(volumes) > 0 {
		found.LocalVolume, found.LocalVolumeCount = volumes[0], int32(len(volumes))
	}
	found.DoNotDisrupt = r.stillHolds(seen.Hold)
	if h := r.cluster.hosts[n.Name]; h != nil && (r.g.Surplus > 0 || r.g.Outdated(n) || n.Expired) {
		r.spent += len(h.pods) / 50
		found.Held = slices.ContainsFunc(h.pods, func(p *pod) bool { return p.fixedBlocker() != v1.Blocker_KIND_UNSPECIFIED || r.stillHolds(p.Hold) })
		found.Empty = r.g.Surplus > 0 && len(h.pods) == 0
	}
	if h := r.cluster.hosts[n.Name]; h != nil && len(r.g.RevisionForNewNodes().GetZones()) > 1 && (r.g.Surplus > 0 || r.g.Stale(n)) {
		found.ZonalVolumes = slices.ContainsFunc(h.pods, func(p *pod) bool { return p.Zones != nil && !p.leaving })
	}
	if !group.FindingsOf(found).Equal(n.Findings) {
		r.record(n.Name, found)
	}
}

func (r *run) stillHolds(hold *v1.DrainBlocked) bool {
	return hold != nil && (hold.GetUntil() == nil || r.now.Before(hold.GetUntil().AsTime()))
}

// followProtections lifts each Node's do-not-disrupt when its duration is up.
func (r *run) followProtections() {
	for _, n := range r.g.Nodes {
		if until := r.cluster.seen[n.Name].Hold.GetUntil(); until != nil {
			r.timeline.add(until.AsTime(), func() {
				if n := r.g.Node(n.Name); n != nil && n.Findings.DoNotDisrupt {
					r.cluster.blockers.addNode(v1.Blocker_NODE_DO_NOT_DISRUPT, v1.Blocker_SLOWS, n.Name, nil)
					r.inspectNode(n)
				}
			})
		}
	}
}

// foreseeProtection notes what keeps a node that is to go, or is lost with it. It reports whether the node is kept.
func (c *cluster) foreseeProtection(n *group.Node) (kept bool) {
	seen, volumes, inspected := c.seen[n.Name], c.volumes[n.Name], *n
	inspected.Findings = group.Findings{DoNotDisrupt: seen.Hold != nil && seen.Hold.GetUntil() == nil}
	if len(volumes) > 0 {
		inspected.Findings.LocalVolume = volumes[0]
	}
	switch {
	case c.g.KeepsForData(&inspected):
		c.blockers.addNode(v1.Blocker_LOCAL_VOLUME, v1.Blocker_WAITS_FOR_EVER, n.Name, volumes)
	case c.g.KeepsForAnnotation(&inspected):
		c.blockers.addNode(v1.Blocker_NODE_DO_NOT_DISRUPT, v1.Blocker_WAITS_FOR_EVER, n.Name, nil)
	case len(volumes) > 0:
		c.blockers.addNode(v1.Blocker_LOCAL_VOLUME, v1.Blocker_DATA_LOST, n.Name, volumes)
	}
	return c.g.Keeps(&inspected)
}
