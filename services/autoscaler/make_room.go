package autoscaler

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// makeRoom is for groups that may have no more nodes while pods wait. It looks for one node to swap for a larger one, or for
// one in another zone, such that its own pods and the waiting ones all have room.
func (s *clusterState) makeRoom(snapshot packing.Snapshot, full []*group.Group, unplaced []packing.Unplaced) *swap {
	if len(unplaced) == 0 {
		return nil
	}
	for _, g := range full {
		nodes, held := s.freeToMove(s.usage.inService(s, g)), g.ZoneCounts()
		slices.SortStableFunc(nodes, func(a, b candidate) int {
			return cmp.Or(cmp.Compare(a.share*s.costOfNode(a), b.share*s.costOfNode(b)), held[b.node.Offering.Zone]-held[a.node.Offering.Zone])
		})
		tries := 0
		for _, o := range s.offeringsForRoom(g) {
			others := slices.DeleteFunc(slices.Clone(nodes), func(c candidate) bool { return !isGain(g, c.node.Offering, o) })
			if len(others) == 0 || tries >= mostSwapChecks || !takesAny(snapshot, g, o, unplaced) {
				continue
			}
			tries++
			found := s.oneByOne(snapshot, v1.SwapStarted_ROOM, others, func(w swap, _ candidate) *machine {
				if len(w.old) > 0 {
					return nil
				}
				return &machine{g, o}
			})
			if found != nil {
				return found
			}
		}
	}
	return nil
}

// offeringsForRoom returns those that may be had: an autoscaled group's by cost, and of a fixed group the first in each zone.
func (s *clusterState) offeringsForRoom(g *group.Group) (offerings []group.Offering) {
	for _, o := range group.Offerings(g.RevisionForNewNodes().Revision) {
		sameZone := func(other group.Offering) bool { return other.Zone == o.Zone }
		if s.mayAdd(machine{g, o}) && (g.Autoscaled() || !slices.ContainsFunc(offerings, sameZone)) {
			offerings = append(offerings, o)
		}
	}
	if g.Autoscaled() {
		slices.SortStableFunc(offerings, func(a, b group.Offering) int { return cmp.Compare(s.costOf(g, a), s.costOf(g, b)) })
	}
	return offerings
}

// isGain reports whether the second offering may take a pod that the first can't.
func isGain(g *group.Group, from, to group.Offering) bool {
	return from.Zone != to.Zone || g.Autoscaled() && from != to
}

// takesAny reports whether a new node of the offering would take one of the pods.
func takesAny(snapshot packing.Snapshot, g *group.Group, o group.Offering, unplaced []packing.Unplaced) bool {
	snapshot.Pending, snapshot.Groups = nil, slices.Clone(snapshot.Groups)
	for _, left := range unplaced {
		snapshot.Pending = append(snapshot.Pending, left.Pod)
	}
	for i := range snapshot.Groups {
		entry := &snapshot.Groups[i]
		if entry.Room, entry.Limits, entry.Spare, entry.Blocked = 1, nil, 0, "it is not asked"; entry.Name == g.Name && entry.Offering == entryName(g, o) {
			entry.Blocked = ""
		}
	}
	return len(packing.ScaleOut(snapshot).Growth) > 0
}
