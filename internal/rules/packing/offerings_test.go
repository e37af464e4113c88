package packing_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	nodegroup "github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/testing/seeded"
)

func sized(vcpus int) string { return fmt.Sprintf("cpu=%d memory=%dGi", vcpus, 4*vcpus) }

// offerings returns the entries of group g, named like "a8" for 8 vCPUs in zone a. A vCPU costs 1.
func offerings(zones string, vcpus ...int) (entries groups) {
	for _, z := range zones {
		for _, count := range vcpus {
			g := group("g", sized(count), "zone="+string(z))
			g.Offering, g.Cost, g.Zone, g.Peers = fmt.Sprint(string(z), count), float64(count), string(z), "g"
			g.Size = nodegroup.Size{VCPUs: int64(count)}
			entries = append(entries, g)
		}
	}
	return entries
}

func addedOfferings(plan packing.Plan) adds {
	counts := adds{}
	for _, g := range plan.Growth {
		for _, part := range g.Parts {
			counts[part.Offering] = part.Add
		}
	}
	return counts
}

func TestNewNodesAreTheCheapestSetInTheZonesThatNeedThem(t *testing.T) {
	priced := offerings("a", 2, 8)
	priced[1].Cost = 9
	softly := spreads(zone, func(c *constraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway })
	full := func(name, z string) packing.Node {
		n := node(name, sized(2), "zone="+z, pod("old-"+name, "cpu=2"))
		n.Offering = z + "2"
		return n
	}
	for name, c := range map[string]struct {
		snapshot
		want adds
	}{
		"a small pod":              {snapshot{Groups: offerings("a", 64, 2), Pending: replicas(1, "web", "cpu=100m")}, adds{"a2": 1}},
		"the larger of two equals": {snapshot{Groups: offerings("a", 2, 8), Pending: replicas(8, "web", "cpu=1")}, adds{"a8": 1}},
		"a dearer large node":      {snapshot{Groups: priced, Pending: replicas(80, "web", "cpu=1")}, adds{"a2": 40}},
		"unless each node has DaemonSets": {
			snapshot{Groups: priced, Pending: replicas(70, "web", "cpu=1"), DaemonSets: daemonSets{daemonSet("agent", "cpu=1")}}, adds{"a8": 10},
		},
		"a node for each replica":                {snapshot{Groups: offerings("a", 2, 8), Pending: replicas(3, "web", "cpu=1", apart("web", host))}, adds{"a2": 3}},
		"the emptier zones":                      {snapshot{Groups: offerings("abc", 2), Nodes: nodes{full("g-1", "a")}, Pending: replicas(2, "web", "cpu=2")}, adds{"b2": 1, "c2": 1}},
		"the pod's own zone":                     {snapshot{Groups: offerings("ab", 2), Pending: replicas(3, "web", "cpu=2", selects("zone=b"))}, adds{"b2": 3}},
		"all zones for a spread":                 {snapshot{Groups: offerings("abc", 2, 8, 32), Pending: replicas(12, "web", "cpu=2", spreads(zone))}, adds{"a8": 1, "b8": 1, "c8": 1}},
		"for a soft one too":                     {snapshot{Groups: offerings("abc", 2, 8, 16), Pending: replicas(12, "web", "cpu=2", softly)}, adds{"a8": 1, "b8": 1, "c8": 1}},
		"unless the nodes would be mostly empty": {snapshot{Groups: offerings("abc", 2, 8), Pending: replicas(3, "web", "cpu=100m", softly)}, adds{"a2": 1}},
		"a soft spread before the nodes' balance": {
			snapshot{Groups: offerings("ab", 2), Nodes: nodes{full("g-1", "a"), full("g-2", "a")}, Pending: replicas(2, "web", "cpu=2", softly)}, adds{"a2": 1, "b2": 1},
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, addedOfferings(packing.ScaleOut(c.snapshot))) })
	}
}

// mixedCluster has one group with several offerings, which share its room and its limit.
func (d dice) mixedCluster() snapshot {
	s := snapshot{Groups: offerings(d.of("a", "ab", "abc"), shuffle(d, []int{2, 4, 8, 16})[:1+d.IntN(4)]...)}
	most, limit := []int{3, 10, 1000}[d.IntN(3)], &nodegroup.Size{VCPUs: []int64{12, 40, 10000}[d.IntN(3)]}
	for i := range s.Groups {
		if s.Groups[i].Room, s.Groups[i].Limits = most, limit; d.oneIn(8) {
			s.Groups[i].Blocked = "it is out of stock"
		}
	}
	if d.oneIn(2) {
		s.DaemonSets = daemonSets{daemonSet("agent", "cpu=300m")}
	}
	for i := range 1 + d.IntN(6) {
		app, options := fmt.Sprint("app", i), []option(nil)
		for _, o := range []option{apart(app, host), spreads(zone), selects("zone=" + d.of("a", "b")), hostPort(80, "TCP", "")} {
			if d.oneIn(8) {
				options = append(options, o)
			}
		}
		s.Pending = append(s.Pending, replicas(1+d.IntN(8), app, fmt.Sprintf("cpu=%dm memory=%dGi", 250*(1+d.IntN(14)), d.IntN(10)), options...)...)
	}
	return s
}

func TestAGroupWithSeveralOfferingsPlacesPodsWithinItsRoomAndItsLimits(t *testing.T) {
	seeded.Check(t, 1000, func(t *rapid.T) {
		d := roll(t)
		s := d.mixedCluster()
		plan, c := packing.ScaleOut(s), newNaive(s)
		count, vcpus := 0, int64(0)
		for _, g := range s.Groups {
			add := addedOfferings(plan)[g.Offering]
			if len(s.Groups) == 1 {
				add = added(plan)[g.Name]
			}
			require.True(t, add == 0 || g.Blocked == "")
			count, vcpus = count+add, vcpus+int64(add)*g.Size.VCPUs
			for g.Name += " " + g.Offering; c.planned(g) < add; {
				c.add(g, c.planned(g)+1)
			}
		}
		require.Equal(t, added(plan)["g"], count)
		require.LessOrEqual(t, count, s.Groups[0].Room)
		require.LessOrEqual(t, vcpus, s.Groups[0].Limits.VCPUs)
		require.Len(t, s.Pending, len(plan.Placements)+len(plan.Unplaced))
		require.Equal(t, addedOfferings(plan), addedOfferings(packing.ScaleOut(d.shuffled(s))), "shuffled")
		if plan.Unsettled {
			return
		}
		c.bind(t, plan.Placements)
		require.Zero(t, c.count((*naiveNode).empty), "an empty node is added")
		for _, g := range s.Groups {
			if g.Blocked == "" && count < g.Room && vcpus+g.Size.VCPUs <= g.Limits.VCPUs {
				for _, u := range plan.Unplaced {
					require.NotEmpty(t, c.objection(u.Pod, c.add(g, 1)), "%s could take %s", g.Offering, u.Pod.Name)
					c.nodes = c.nodes[:len(c.nodes)-1]
				}
			}
		}
	})
}

func TestPodsWithoutAZoneOfTheirOwnLeaveTheZonesBalanced(t *testing.T) {
	seeded.Check(t, 500, func(t *rapid.T) {
		d := roll(t)
		s, byZone := snapshot{Groups: offerings("abc", 2, 4, 16)}, map[byte]int{'a': 0, 'b': 0, 'c': 0}
		for i := range 1 + d.IntN(8) {
			s.Pending = append(s.Pending, replicas(1+d.IntN(20), fmt.Sprint("app", i), fmt.Sprintf("cpu=%dm", 250*(1+d.IntN(14))))...)
		}
		for name, count := range addedOfferings(packing.ScaleOut(s)) {
			byZone[name[0]] += count
		}
		counts := slices.Sorted(maps.Values(byZone))
		require.LessOrEqual(t, counts[2]-counts[0], 1, byZone)
	})
}
