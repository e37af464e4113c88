package packing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/testing/seeded"
)

const mightNot = "might find no room, depending on where the other pods land"

// removalCase has a part of the first reason to stay in why.
type removalCase struct {
	snapshot
	try, remove, why string
}

func checkRemoval(t *testing.T, cases map[string]removalCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			result, why := packing.ScaleIn(c.snapshot, packing.Candidates{Nodes: strings.Fields(c.try)}), ""
			if len(result.Stay) > 0 {
				why = result.Stay[0].Reason
			}
			assert.Equal(t, c.remove, strings.Join(result.Remove, " "))
			assert.Equal(t, c.why == "", why == "", why)
			assert.Contains(t, why, c.why)
		})
	}
}

func TestPodsMayLandInAnyOrder(t *testing.T) {
	// from has the pods on x-0, and then a node with each of these free amounts, in the zones a, b, a and so on.
	from := func(moving pods, free ...string) snapshot {
		s := snapshot{Nodes: nodes{node("x-0", "cpu=64", "zone=a", moving...)}}
		for i, allocatable := range free {
			s.Nodes = append(s.Nodes, node(fmt.Sprint("n-", i), allocatable, "zone="+"ab"[i%2:i%2+1], pod(fmt.Sprint("old-", i), "")))
		}
		return s
	}
	goes := func(s snapshot) removalCase { return removalCase{s, "x-0", "x-0", ""} }
	stays := func(name string, s snapshot) removalCase {
		return removalCase{s, "x-0", "", "pod default/" + name + " " + mightNot}
	}
	apiAndDB := func() pods { return pods{pod("api", "cpu=1200m"), pod("db", "cpu=2400m")} }
	picky := func(options ...option) pods {
		return pods{pod("api", "", options...), pod("db", "cpu=1", options...)}
	}
	disks := withDisks(from(picky(ownDisk), "cpu=4", ""))
	disks.CSINodes = []*storagev1.CSINode{csiNode("n-0", new(int32(1)))}
	waiting := func(free string) snapshot {
		s := from(nil, "cpu=2500m", "cpu=1500m")
		s.Nodes[0], s.Pending = node("x-0", free, ""), apiAndDB()
		return s
	}
	draining := from(pods{pod("api", "cpu=1200m")}, "cpu=2500m", "cpu=1500m")
	draining.Nodes = append(draining.Nodes, leaving(node("y-0", "", "", pod("db", "cpu=2400m"))))
	var mixed pods
	for i := range 60 {
		mixed = append(mixed, pod(fmt.Sprint("app", i), fmt.Sprintf("cpu=%dm memory=%dMi", 50+i*37%900, 100+i*411%3000)))
	}
	ample := slices.Repeat([]string{"cpu=8 memory=32Gi"}, 6)
	checkRemoval(t, map[string]removalCase{
		"a small pod can take a large one's room": stays("db", from(apiAndDB(), "cpu=2500m", "cpu=1500m")),
		"unless both fit there":                   goes(from(apiAndDB(), "cpu=3600m", "cpu=1500m")),
		"or it can't go there":                    goes(from(pods{pod("api", "cpu=1200m", selects("zone=b")), pod("db", "cpu=2400m")}, "cpu=2500m", "cpu=1500m")),
		"like pods into just enough":              goes(from(replicas(200, "web", "cpu=300m"), slices.Repeat([]string{"cpu=800m"}, 100)...)),
		"pods come whole":                         goes(from(append(replicas(3, "web", "cpu=2"), pod("db", "cpu=3")), "cpu=5", "cpu=5")),
		"a mix with plenty of room":               goes(from(mixed, ample...)),
		"pod slots":                               stays("db", from(picky(), "cpu=4 pods=2", "")),
		"host ports":                              stays("db", from(picky(hostPort(80, "TCP", "")), "cpu=4", "")),
		"attach limits":                           stays("db", disks),
		"anti-affinity":                           stays("db", from(picky(apart("db", host)), "cpu=4", "")),
		"anti-affinity over zones":                stays("db", from(picky(apart("db", zone)), "cpu=4", "", "cpu=4")),
		"a node for each replica":                 goes(from(replicas(3, "web", "cpu=1", apart("web", host)), "cpu=1", "cpu=1", "cpu=1")),
		"a zone for each replica":                 goes(from(replicas(2, "web", "cpu=1", apart("web", zone)), ample...)),
		"a spread over zones":                     goes(from(replicas(6, "web", "cpu=1", spreads(zone)), ample...)),
		"over hostnames":                          goes(from(replicas(6, "web", "cpu=1", spreads(host)), ample...)),
		"over both":                               goes(from(replicas(3, "web", "cpu=1", spreads(zone), spreads(host)), ample...)),
		"affinity to a pod that stays":            goes(from(pods{pod("web", "cpu=1", near("old", host))}, "cpu=1")),
		"to its own kind":                         goes(from(replicas(2, "web", "cpu=1", near("web", zone)), ample...)),
		"to a pod that moves":                     goes(from(pods{pod("db", "cpu=2"), pod("web", "cpu=1", near("db", host))}, ample...)),
		"which may land where it can't follow":    stays("web", from(pods{pod("db", "cpu=2"), pod("web", "cpu=1", near("db", host))}, "cpu=3", "cpu=2")),
		"a leaving node's pod competes":           stays("db", draining),
		"an unsafe pod keeps no useless node":     goes(waiting("cpu=1")),
		"but one that it needs":                   stays("db", waiting("cpu=4")),
	})
}

func TestAPodMayFollowOneThatFollowsAPodThatStays(t *testing.T) {
	chain := func(free string) snapshot {
		return snapshot{Nodes: nodes{
			node("x-0", "cpu=64", "zone=a", pod("api", "cpu=2", near("db", zone)), pod("web", "cpu=1", near("api", zone))),
			node("n-0", free, "zone=a", pod("db", "")), node("n-1", "cpu=64", "zone=b"),
		}}
	}
	checkRemoval(t, map[string]removalCase{"with room for both": {chain("cpu=3"), "x-0", "x-0", ""}})
}

func TestLikePodsConsolidateFully(t *testing.T) {
	var s snapshot
	var all packing.Candidates
	for i := range 40 {
		name := fmt.Sprint("a-", i)
		s.Nodes, all.Nodes = append(s.Nodes, node(name, "cpu=4", "", pod(fmt.Sprint("web-", i), "cpu=800m"))), append(all.Nodes, name)
	}
	assert.Len(t, packing.ScaleIn(s, all).Remove, 32)
}

func TestALargeScaleInTakesSeveralCalls(t *testing.T) {
	s, all := benchCluster(200, "cpu=64 memory=256Gi", mixes[1].pods("old", 2000)), packing.Candidates{}
	for _, n := range s.Nodes {
		all.Nodes = append(all.Nodes, n.Object.Name)
	}
	result := packing.ScaleIn(s, all)
	assert.NotEmpty(t, result.Remove)
	assert.Equal(t, "enough pods are moving already", result.Stay[len(result.Stay)-1].Reason)
}

// strands tries every order and every node that fits, one wave after another. It returns a pod that can end up without room, or nil.
func (c *naive) strands(waves []pods, seen map[string]bool) *corev1.Pod {
	if len(waves) == 0 {
		return nil
	}
	moving := waves[0]
	if len(moving) == 0 {
		return c.strands(waves[1:], seen)
	}
	state := ""
	for _, n := range c.nodes {
		var names []string
		for _, p := range n.pods {
			names = append(names, p.Name)
		}
		state += fmt.Sprint(slices.Sorted(slices.Values(names)))
	}
	if seen[state] {
		return nil
	}
	seen[state] = true
	stranded := moving[0]
	for i, p := range moving {
		for _, n := range c.nodes {
			if c.objection(p, n) != "" {
				continue
			}
			n.pods = append(n.pods, p)
			stranded = c.strands(append([]pods{slices.Delete(slices.Clone(moving), i, i+1)}, waves[1:]...), seen)
			if n.pods = n.pods[:len(n.pods)-1]; stranded != nil {
				return stranded
			}
		}
	}
	return stranded
}

func TestNoOrderOfLandingStrandsAPod(t *testing.T) {
	chosen, doubted, needlessly := 0, 0, 0
	seeded.Check(t, 3000, func(t *rapid.T) {
		d := roll(t)
		s := d.smallCluster()
		strands := func(gone ...string) (moving pods, stranded *corev1.Pod) {
			c := newNaive(s)
			moving = slices.Clone(s.Pending)
			for _, n := range s.Nodes {
				if n.Leaving || slices.Contains(gone, n.Object.Name) {
					moving = append(moving, c.evict(c.node(n.Object.Name))...)
				}
			}
			return moving, c.strands([]pods{moving}, map[string]bool{})
		}
		var candidates packing.Candidates
		for _, n := range s.Nodes[:2] {
			candidates.Nodes = append(candidates.Nodes, n.Object.Name)
		}
		if _, already := strands(); already != nil {
			return
		}
		result := packing.ScaleIn(s, candidates)
		moving, stranded := strands(result.Remove...)
		if stranded != nil {
			require.Failf(t, "a pod is stranded", "%s, once %v have gone", stranded.Name, result.Remove)
		}
		if len(moving) > 1 {
			chosen++
		}
		if len(result.Stay) > 0 && result.Stay[0].Node == candidates.Nodes[0] && strings.HasSuffix(result.Stay[0].Reason, mightNot) {
			doubted++
			if _, stranded := strands(candidates.Nodes[0]); stranded == nil {
				needlessly++
			}
		}
	})
	t.Logf("%d moved several pods. %d first candidates were doubted, %d of them needlessly", chosen, doubted, needlessly)
	require.LessOrEqual(t, needlessly, chosen/10)
}
