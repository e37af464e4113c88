package packing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/testing/seeded"
)

func nodeOfSize(serial, vcpus int, bound ...*corev1.Pod) packing.Node {
	n := node(fmt.Sprint("g-", serial), sized(vcpus), "zone=a", bound...)
	n.Offering = fmt.Sprint("a", vcpus)
	return n
}

// anySwap lets all nodes go, at a cost of 1 for each vCPU.
func anySwap(s snapshot) packing.Consolidation {
	request := packing.Consolidation{
		Costs: map[string]float64{}, MayLose: map[string]int{}, MinSaving: 0.1, EvictionCost: 0.25, Allows: func(packing.Swap) bool { return true },
	}
	for _, n := range s.Nodes {
		request.Costs[n.Object.Name] = n.Object.Status.Allocatable.Cpu().AsApproximateFloat64()
		request.MayLose[n.Group]++
	}
	return request
}

func describeSwap(swap *packing.Swap) string {
	if swap == nil {
		return ""
	}
	text := strings.Join(slices.Sorted(slices.Values(swap.Remove)), " ") + " for"
	for _, added := range swap.Add {
		text += " " + added.Offering
	}
	return text
}

func TestAConsolidationSavesMostForTheFewestEvictions(t *testing.T) {
	for name, c := range map[string]struct {
		nodes
		edit func(*packing.Consolidation)
		want string
	}{
		"a smaller node": {nodes: nodes{nodeOfSize(1, 16, pod("web", "cpu=100m"))}, want: "g-1 for a2"},
		"room elsewhere": {nodes: nodes{nodeOfSize(1, 8, pod("web", "cpu=1")), nodeOfSize(2, 8, pod("db", "cpu=7"))}, want: "g-1 for"},
		"several for one": {
			nodes: nodes{nodeOfSize(1, 8, pod("a", "cpu=5")), nodeOfSize(2, 8, pod("b", "cpu=5")), nodeOfSize(3, 8, pod("c", "cpu=5"))}, want: "g-1 g-2 g-3 for a16",
		},
		"the node with fewer pods":           {nodes: nodes{nodeOfSize(1, 8, replicas(8, "web", "cpu=500m")...), nodeOfSize(2, 8, pod("db", "cpu=4"))}, want: "g-2 for"},
		"not many evictions for a few vCPUs": {nodes: nodes{nodeOfSize(1, 16, replicas(14, "web", "cpu=1")...)}},
		"not below the least saving": {
			nodes: nodes{nodeOfSize(1, 4, pod("web", "cpu=1"))}, edit: func(r *packing.Consolidation) { r.MinSaving = 0.6 },
		},
		"not a pod that fits nowhere else": {nodes: nodes{nodeOfSize(1, 16, pod("web", "cpu=1", selects(host+"=g-1")))}},
		"a group at its minimum keeps its number": {
			nodes: nodes{nodeOfSize(1, 8, pod("web", "cpu=1")), nodeOfSize(2, 8, pod("db", "cpu=7"))},
			edit:  func(r *packing.Consolidation) { r.MayLose["g"] = 0 }, want: "g-1 for a2",
		},
		"only what the caller allows": {
			nodes: nodes{nodeOfSize(1, 16, pod("web", "cpu=1", apart("db", host))), nodeOfSize(2, 8, pod("db", "cpu=1"))},
			edit:  func(r *packing.Consolidation) { r.Allows = func(s packing.Swap) bool { return len(s.Remove) == 1 } }, want: "g-1 for a2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := snapshot{Nodes: c.nodes, Groups: offerings("a", 2, 4, 8, 16)}
			request := anySwap(s)
			if c.edit != nil {
				c.edit(&request)
			}
			assert.Equal(t, c.want, describeSwap(packing.Consolidate(s, request)))
		})
	}
}

func TestNoOrderOfLandingThatKeepsToASwapsWavesStrandsAPod(t *testing.T) {
	inWaves := 0
	seeded.Check(t, 4000, func(t *rapid.T) {
		d := roll(t)
		s := d.smallCluster()
		s.Pending, s.Nodes[3].Leaving, s.Groups = nil, false, offerings("a", 2)
		swap := packing.Swap{Remove: []string{"g-0", "g-1"}, Add: []packing.NewNode{{Group: "g", Offering: "a2"}}[:d.IntN(2)]}
		reason, waves := swap.WhyNot(s)
		if reason != "" {
			return
		}
		c := newNaive(s)
		for range swap.Add {
			c.add(s.Groups[0], 1)
		}
		moving := append(c.evict(c.node("g-0")), c.evict(c.node("g-1"))...)
		if waves == nil {
			waves = []pods{moving}
		} else {
			inWaves++
		}
		require.ElementsMatch(t, moving, slices.Concat(waves...))
		if stranded := c.strands(waves, map[string]bool{}); stranded != nil {
			require.Fail(t, "a pod is stranded", stranded.Name)
		}
	})
	require.Greater(t, inWaves, 10)
}

// halfEmpty has nodes of several sizes, whose pods have several sizes too.
func (d dice) halfEmpty() snapshot {
	s := snapshot{Groups: offerings("a", 2, 4, 8, 16)}
	for i := range 4 + d.IntN(16) {
		var bound pods
		vcpus := 2 << d.IntN(4)
		for left := 500 * vcpus; left > 0; {
			size := min(2000, 1000*vcpus-left, []int{250, 500, 1000, 1500, 2000}[d.IntN(5)])
			bound, left = append(bound, pod(fmt.Sprintf("app%d-%d-%d", size, i, left), fmt.Sprintf("cpu=%dm", size))), left-size
		}
		s.Nodes = append(s.Nodes, nodeOfSize(i, vcpus, bound...))
	}
	return s
}

func TestAConsolidationSavesAndStillHoldsOnceItsNodesHaveNames(t *testing.T) {
	seeded.Check(t, 150, func(t *rapid.T) {
		d := roll(t)
		s := d.halfEmpty()
		request := anySwap(s)
		swap := packing.Consolidate(s, request)
		require.NotNil(t, swap, "half of the cluster is idle")
		require.Equal(t, describeSwap(swap), describeSwap(packing.Consolidate(d.shuffled(s), request)), "shuffled")

		before, after := 0.0, 0.0
		for _, name := range swap.Remove {
			before += request.Costs[name]
		}
		for i, added := range swap.Add {
			g := s.Groups[slices.IndexFunc(s.Groups, func(g packing.Group) bool { return g.Offering == added.Offering })]
			after, s.Nodes = after+g.Cost, append(s.Nodes, nodeOfSize(100*(1+d.IntN(1000))+i, int(g.Size.VCPUs)))
		}
		require.LessOrEqual(t, after, before*(1-request.MinSaving))
		reason, _ := packing.Swap{Remove: swap.Remove}.WhyNot(s)
		require.Empty(t, reason)
	})
}

func TestAConsolidationTakesFewerNodesWhereTopologyRulesMakeManyUnsure(t *testing.T) {
	s := mixedBenchCluster(210, mixes[1].pods("old", 2100))
	require.NotNil(t, packing.Consolidate(s, anySwap(s)))
}
