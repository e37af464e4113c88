package autoscaler

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// rebalance looks for nodes to move from the fullest zones to those that have two fewer. One fewer is enough for a zone that
// a pod can't do without.
func (s *clusterState) rebalance(snapshot packing.Snapshot, uneven []*peers, unplaced []packing.Unplaced) *swap {
	for _, set := range uneven {
		groups := slices.DeleteFunc(slices.Clone(set.groups), func(g *group.Group) bool { return !s.maySwap(g) })
		var nodes []candidate
		for _, g := range groups {
			nodes = append(nodes, s.freeToMove(s.usage.inService(s, g))...)
		}
		if len(nodes) == 0 {
			continue
		}
		slices.SortStableFunc(nodes, func(a, b candidate) int { return cmp.Compare(a.share, b.share) })
		behind := s.turnsByZone(nodes)
		slices.SortStableFunc(nodes, func(a, b candidate) int { return behind[a.node.Name] - behind[b.node.Name] })
		needed := s.zonesThatPodsNeed(snapshot, set, unplaced)
		found := s.oneByOne(snapshot, v1.SwapStarted_BALANCE, nodes, func(w swap, c candidate) *machine {
			counts := s.countsAfter(set, machinesOf(w.old), w.added)
			from, counted := counts[c.node.Offering.Zone]
			zones := slices.Sorted(maps.Keys(counts))
			slices.SortStableFunc(zones, func(a, b string) int { return counts[a] - counts[b] })
			for _, zone := range zones {
				if gap := from - counts[zone]; counted && (gap > 1 || gap == 1 && needed.Has(zone) && len(w.old) == 0) {
					if m := s.substituteIn(zone, groups, c); m != nil {
						return m
					}
				}
			}
			return nil
		})
		if found != nil {
			return found
		}
	}
	return nil
}

// substituteIn returns a machine in the zone for the node, or nil: a fixed group's first type, or the cheapest that is as large.
func (s *clusterState) substituteIn(zone string, groups []*group.Group, c candidate) (best *machine) {
	for _, g := range groups {
		for _, o := range group.Offerings(g.RevisionForNewNodes().Revision) {
			switch m := (machine{g, o}); {
			case o.Zone != zone || !s.mayAdd(m):
			case !g.Autoscaled():
				return &m
			case !c.group.SizeOfOffering(c.node.Offering).Within(g.SizeOfOffering(o)) || o.Preemptible && !c.node.Offering.Preemptible:
			case best == nil || s.costOf(g, o) < s.costOf(best.group, best.offering):
				best = &m
			}
		}
	}
	return best
}

// zonesThatPodsNeed returns the zones in which alone a new node of the peers would take one of the pods.
func (s *clusterState) zonesThatPodsNeed(snapshot packing.Snapshot, set *peers, unplaced []packing.Unplaced) sets.Set[string] {
	needed, helpedIn := sets.New[string](), map[*corev1.Pod][]string{}
	if len(unplaced) == 0 {
		return needed
	}
	entries := snapshot.Groups
	snapshot.Pending = nil
	for _, left := range unplaced {
		snapshot.Pending = append(snapshot.Pending, left.Pod)
	}
	for zone := range set.counts {
		snapshot.Groups = slices.Clone(entries)
		for i := range snapshot.Groups {
			entry := &snapshot.Groups[i]
			if entry.Room, entry.Limits, entry.Spare = 0, nil, 0; entry.Peers == set.name() && entry.Zone == zone {
				entry.Room, entry.Blocked = len(unplaced), ""
			}
		}
		for _, growth := range packing.ScaleOut(snapshot).Growth {
			for _, pod := range growth.Pods {
				helpedIn[pod] = append(helpedIn[pod], zone)
			}
		}
	}
	for _, zones := range helpedIn {
		if len(zones) == 1 {
			needed.Insert(zones[0])
		}
	}
	return needed
}
