package packing_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/testing/seeded"
)

// grown is the cluster once every node of the plan has come, apart from the spares.
func grown(s snapshot, plan packing.Plan) *naive {
	c := newNaive(s)
	for _, g := range s.Groups {
		for _, n := range s.Nodes {
			if n.Group == g.Name && n.Starting {
				filled := maps.Clone(g.Template.Labels)
				maps.Copy(filled, n.Object.Labels)
				c.node(n.Object.Name).Labels = filled
				c.equip(c.node(n.Object.Name), g)
			}
		}
	}
	c.startAllDaemons()
	for _, g := range s.Groups {
		present := g.Coming - g.Spare
		if !plan.Unsettled {
			present += added(plan)[g.Name]
		}
		for serial := 1; serial <= present; serial++ {
			c.add(g, serial)
		}
	}
	return c
}

// bind replays the placements, each of which must pass the filters. A node that is not there yet comes when a pod needs it.
func (c *naive) bind(t require.TestingT, placements []packing.Placement) {
	for _, p := range placements {
		if !slices.ContainsFunc(c.nodes, func(n *naiveNode) bool { return n.Name == p.Node }) {
			g := c.Groups[slices.IndexFunc(c.Groups, func(g packing.Group) bool { return g.Name == p.Group })]
			require.Equal(t, p.Node, c.add(g, c.planned(g)+1).Name)
		}
		n := c.node(p.Node)
		require.Empty(t, c.objection(p.Pod, n), "%s on %s", p.Pod.Name, p.Node)
		n.pods = append(n.pods, p.Pod)
	}
}

func (c *naive) count(match func(*naiveNode) bool) (count int) {
	for _, n := range c.nodes {
		if match(n) {
			count++
		}
	}
	return count
}

func (c *naive) planned(g packing.Group) int {
	return c.count(func(n *naiveNode) bool { return strings.HasPrefix(n.Name, g.Name+"#") })
}

func (c *naive) empties(g packing.Group) int {
	return c.count(func(n *naiveNode) bool { return n.group == g.Name && n.empty() })
}

func seeking(s snapshot) pods {
	return slices.DeleteFunc(slices.Clone(s.Pending), func(p *corev1.Pod) bool { return p.Status.NominatedNodeName != "" })
}

func TestEveryPlacementIsFeasibleAndNoPodOrNodeIsLeftOver(t *testing.T) {
	seeded.Check(t, 1000, func(t *rapid.T) {
		s := roll(t).cluster()
		plan := packing.ScaleOut(s)
		c := grown(s, plan)
		c.bind(t, plan.Placements)

		var answered pods
		for _, p := range plan.Placements {
			answered = append(answered, p.Pod)
		}
		for _, u := range plan.Unplaced {
			answered = append(answered, u.Pod)
			require.Len(t, u.Reasons, len(s.Groups))
			require.False(t, slices.ContainsFunc(u.Reasons, func(r packing.Reason) bool { return r.Text == "" }), "%s has %v", u.Pod.Name, u.Reasons)
			for _, n := range c.nodes {
				require.NotEmpty(t, c.objection(u.Pod, n), "%s fits on %s", u.Pod.Name, n.Name)
			}
			for _, g := range s.Groups {
				if c.planned(g) < g.Coming || g.Blocked == "" && c.planned(g) < g.Coming+g.Room {
					require.NotEmpty(t, c.objection(u.Pod, c.add(g, c.planned(g)+1)), "%s could take %s", g.Name, u.Pod.Name)
					c.nodes = c.nodes[:len(c.nodes)-1]
				}
			}
		}
		require.Len(t, answered, len(seeking(s)))
		for _, p := range seeking(s) {
			require.True(t, slices.Contains(answered, p), "%s has no answer", p.Name)
		}

		for _, g := range s.Groups {
			add := added(plan)[g.Name]
			for c.planned(g) < g.Coming+add {
				c.add(g, c.planned(g)+1)
			}
			if g.Blocked != "" {
				g.Room = 0
			}
			require.LessOrEqual(t, add, g.Room)
			require.Equal(t, g.Coming+add, c.planned(g))
			require.True(t, c.empties(g) >= g.Spare || add == g.Room, "%s lacks spares", g.Name)
			idle := 0
			for serial := g.Coming + 1; serial <= g.Coming+add; serial++ {
				if c.node(fmt.Sprintf("%s#%d", g.Name, serial)).empty() {
					idle++
				}
			}
			require.True(t, idle == 0 || c.empties(g) <= g.Spare, "%s adds an empty node", g.Name)
			if i := slices.IndexFunc(plan.Growth, func(growth packing.Growth) bool { return growth.Group == g.Name }); i >= 0 {
				require.Equal(t, idle, plan.Growth[i].Spare)
				require.True(t, idle == add || len(plan.Growth[i].Passed) == len(s.Groups)-1)
			}
		}
	})
}

func TestNothingMoreIsAddedOnceTheAnswerIsOnItsWay(t *testing.T) {
	settled, unsettled := 0, 0
	seeded.Check(t, 1000, func(t *rapid.T) {
		s := roll(t).cluster()
		plan := packing.ScaleOut(s)
		if plan.Unsettled {
			unsettled++
			return
		}
		settled++
		require.Empty(t, added(packing.ScaleOut(onTheirWay(s, plan))))
	})
	t.Logf("%d settled, and %d didn't", settled, unsettled)
	require.LessOrEqual(t, unsettled, settled/100)
}

func (c *naive) evict(n *naiveNode) (evicted pods) {
	n.closed = true
	n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable})
	n.pods = slices.DeleteFunc(n.pods, func(p *corev1.Pod) bool {
		moves := len(p.OwnerReferences) == 0 && p.DeletionTimestamp == nil
		if moves {
			evicted = append(evicted, p)
		}
		return moves
	})
	return evicted
}

func TestRemovedNodesPodsAllHaveRoomAndSparesStay(t *testing.T) {
	seeded.Check(t, 1000, func(t *rapid.T) {
		d := roll(t)
		s := d.cluster()
		s.Pending = s.Pending[:d.IntN(min(3, len(s.Pending))+1)]
		candidates := d.candidates(s)
		result := packing.ScaleIn(s, candidates)
		require.Len(t, candidates.Nodes, len(result.Remove)+len(result.Stay))
		if len(candidates.Nodes) == 0 {
			return
		}

		c := newNaive(s)
		for _, n := range s.Nodes {
			if c.node(n.Object.Name).closed = n.Starting; n.Leaving {
				c.evict(c.node(n.Object.Name))
			}
		}
		c.doubting = true
		c.startAllDaemons()
		// With every candidate vetoed, only the pods that need room anyway are placed.
		first := len(packing.ScaleIn(s, packing.Candidates{Nodes: candidates.Nodes, Veto: func(string, []string) string { return "no" }}).Placements)
		c.bind(t, result.Placements[:first])
		rest, spares := result.Placements[first:], map[string]int{}
		for _, g := range s.Groups {
			spares[g.Name] = min(g.Spare, c.empties(g))
		}
		for _, name := range candidates.Nodes {
			n := c.node(name)
			if !slices.Contains(result.Remove, name) {
				requireStuck(t, c, n, result)
				continue
			}
			evicted := c.evict(n)
			for _, p := range evicted {
				require.True(t, slices.ContainsFunc(rest[:len(evicted)], func(to packing.Placement) bool { return to.Pod == p }), "%s has no room", p.Name)
			}
			c.bind(t, rest[:len(evicted)])
			rest = rest[len(evicted):]
		}
		require.Empty(t, rest)
		for _, g := range s.Groups {
			require.GreaterOrEqual(t, c.empties(g), spares[g.Name])
		}
	})
}

// requireStuck checks a node that stays for its only pod. With more, whether they fit depends on the packing.
func requireStuck(t *rapid.T, c *naive, n *naiveNode, result packing.Removal) {
	reason := result.Stay[slices.IndexFunc(result.Stay, func(s packing.Stay) bool { return s.Node == n.Name })].Reason
	bound, taints, closed := slices.Clone(n.pods), n.Spec.Taints, n.closed
	if evicted := c.evict(n); len(evicted) == 1 && strings.HasSuffix(reason, "fits on no other node") {
		for _, other := range c.nodes {
			require.NotEmpty(t, c.objection(evicted[0], other), "%s fits on %s", evicted[0].Name, other.Name)
		}
	}
	n.pods, n.Spec.Taints, n.closed = bound, taints, closed
}

func answers(s snapshot, candidates packing.Candidates) string {
	removal, shares := packing.ScaleIn(s, candidates), map[string]float64{}
	for _, n := range s.Nodes {
		shares[n.Object.Name] = packing.Utilization(n.Object, n.Pods)
	}
	return describe(packing.ScaleOut(s)) + fmt.Sprintln(removal.Remove, removal.Stay, shares) + describe(packing.Plan{Placements: removal.Placements})
}

func TestOrderAndTrimmingChangeNoAnswer(t *testing.T) {
	seeded.Check(t, 500, func(t *rapid.T) {
		d := roll(t)
		s := d.cluster()
		candidates := d.candidates(s)
		want := answers(s, candidates)
		require.Equal(t, want, answers(d.shuffled(s), candidates), "shuffled")
		require.Equal(t, want, answers(trimmed(s), candidates), "trimmed")
		require.Equal(t, want, answers(trimmed(trimmed(s)), candidates), "trimmed twice")
	})
}

func TestInputIsNeverChanged(t *testing.T) {
	seeded.Check(t, 100, func(t *rapid.T) {
		d := roll(t)
		s := d.cluster()
		spell := func() string {
			all := []any{s.Nodes, s.Pending, s.DaemonSets, s.Claims, s.Volumes, s.StorageClasses, s.Namespaces, s.CSINodes, s.ResourceClaims, s.ResourceSlices, s.DeviceClasses}
			for _, g := range s.Groups {
				all = append(all, g.Name, g.Template, g.Coming, g.Room, g.AttachLimits, g.Slices, g.NodePods)
			}
			text, err := json.Marshal(all)
			require.NoError(t, err)
			return string(text)
		}
		before := spell()
		answers(s, d.candidates(s))
		trimmed(s)
		require.Equal(t, before, spell())
	})
}

// In this cluster the node that a spread asks for is an empty domain, which changes the packing so that no pod uses it.
func TestAnAnswerThatNeverSettlesCountsOnNoNodeThatItLeavesOut(t *testing.T) {
	s := dice{rand.New(rand.NewPCG(0x5f29, 0))}.bareCluster()
	plan := packing.ScaleOut(s)
	require.True(t, plan.Unsettled)
	c := grown(s, plan)
	c.bind(t, plan.Placements)
	require.NotEmpty(t, plan.Unplaced)
	for _, u := range plan.Unplaced {
		for _, n := range c.nodes {
			require.NotEmpty(t, c.objection(u.Pod, n), "%s fits on %s", u.Pod.Name, n.Name)
		}
	}
}
