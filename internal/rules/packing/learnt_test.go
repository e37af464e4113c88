package packing_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/packing"
)

func asIs(s snapshot) snapshot { return s }

func learnt(name, requests string) func(*packing.Group) {
	return func(g *packing.Group) {
		if g.NodePods == nil {
			g.NodePods = map[string]corev1.ResourceList{}
		}
		g.NodePods[name] = list(requests)
	}
}

func TestNodePods(t *testing.T) {
	const agent, static = "DaemonSet default/agent", "Pod default/proxy"
	with := func(name, requests string, pending int, ns ...packing.Node) snapshot {
		return snapshot{
			Groups: groups{group("a", "cpu=4", "", learnt(name, requests))}, DaemonSets: daemonSets{daemonSet("agent", "cpu=1")},
			Pending: replicas(pending, "web", "cpu=1"), Nodes: ns,
		}
	}
	checkGrowth(t, asIs, map[string]growthCase{
		"more than the template":        {snapshot: with(agent, "cpu=2", 6), add: adds{"a": 3}},
		"less than the template":        {snapshot: with(agent, "", 8), add: adds{"a": 2}},
		"a node that lacks the pod":     {snapshot: with(agent, "cpu=2", 3, node("a-1", "cpu=4", "")), add: adds{"a": 1}},
		"a node that has it":            {snapshot: with(agent, "cpu=2", 3, node("a-1", "cpu=4", "", pod("agent", "cpu=1", ofDaemonSet("agent"))))},
		"another group's node":          {snapshot: with(agent, "cpu=2", 3, node("b-1", "cpu=4", ""))},
		"a static pod":                  {snapshot: with(static, "cpu=1", 6), add: adds{"a": 3}},
		"on a starting node":            {snapshot: with(static, "cpu=1", 3, starting(node("a-1", "", ""))), add: adds{"a": 1}},
		"that has it already":           {snapshot: with(static, "cpu=1", 2, starting(node("a-1", "", "", pod("proxy-a-1", "cpu=1", mirror))))},
		"not on a node that is running": {snapshot: with(static, "cpu=1", 3, node("a-1", "cpu=4", ""))},
		"it leaves no room":             {snapshot: with(static, "cpu=3", 1), why: "a node offers no cpu after DaemonSets"},
	})
	checkRemoval(t, map[string]removalCase{
		"in a scale-in": {snapshot: with(agent, "cpu=2", 0, node("a-1", "cpu=4", ""), node("b-1", "cpu=4", "", pod("web", "cpu=3"))), try: "b-1", why: "fits on no other node"},
	})
}

func TestDoubt(t *testing.T) {
	doubted := func(level int) func(*packing.Group) {
		return func(g *packing.Group) { g.Doubt, g.DoubtReason = level, "its last node never got ready" }
	}
	of := func(a, b packing.Group, ns ...packing.Node) snapshot {
		return snapshot{Groups: groups{a, b}, Nodes: ns, Pending: replicas(2, "web", "cpu=4", prefers(100, "group", "a"))}
	}
	a, b := group("a", "cpu=4", "", doubted(1), ranked(9)), group("b", "cpu=4", "")
	busy := starting(node("a-1", "", "", pod("early", "")))
	checkGrowth(t, asIs, map[string]growthCase{
		"outweighs preference and priority": {snapshot: of(a, b), add: adds{"b": 2}},
		"the lesser wins":                   {snapshot: of(a, group("b", "cpu=4", "", doubted(2))), add: adds{"a": 2}},
		"it gets what is left":              {snapshot: of(a, group("b", "cpu=4", "", room(1))), add: adds{"a": 1, "b": 1}},
		"a node that is coming":             {snapshot: of(group("a", "cpu=4", "", doubted(1), coming(2)), b), add: adds{"b": 2}},
		"a starting node":                   {snapshot: of(a, b, starting(node("a-1", "", ""))), add: adds{"b": 2}},
		"a starting node with a pod":        {snapshot: of(a, b, busy), add: adds{"b": 2}},
		"which still gets what is left":     {snapshot: of(a, group("b", "cpu=4", "", room(1)), busy), add: adds{"b": 1}},
		"a running node is not in doubt":    {snapshot: of(a, b, node("a-1", "cpu=4", "")), add: adds{"b": 1}},
	})
	assert.Equal(t, []packing.Reason{{Group: "a", Text: a.DoubtReason}}, packing.ScaleOut(of(a, b)).Growth[0].Passed)
}

func TestANodeThatMayNeverComeIsNoDomainForASpread(t *testing.T) {
	web := replicas(3, "web", "cpu=4", spreads(zone))
	s := snapshot{
		Groups: groups{group("a", "cpu=4", "zone=a", coming(1), room(0), func(g *packing.Group) { g.Doubt = 1 }), group("b", "cpu=4", "zone=b")},
		Nodes:  nodes{node("b-1", "cpu=4", "zone=b", web[0])}, Pending: web[1:],
	}
	assert.Equal(t, adds{"b": 2}, added(packing.ScaleOut(s)))
}

func TestOverruled(t *testing.T) {
	of := func(n packing.Node, onTheWay int, pending ...*corev1.Pod) snapshot {
		return snapshot{
			Groups: groups{group("a", "cpu=4", "", coming(onTheWay))}, Nodes: nodes{n}, Pending: pending,
			Overruled: func(p *corev1.Pod) bool { return p.Name == "web-0" },
		}
	}
	roomy := node("a-1", "cpu=4", "")
	checkGrowth(t, asIs, map[string]growthCase{
		"it gets a new node":              {snapshot: of(roomy, 0, pod("web-0", "cpu=1")), add: adds{"a": 1}},
		"its like keeps the old one":      {snapshot: of(roomy, 0, replicas(2, "web", "cpu=4")...), add: adds{"a": 1}},
		"a node that is coming will do":   {snapshot: of(roomy, 1, pod("web-0", "cpu=1"))},
		"and so will a starting one":      {snapshot: of(starting(node("a-1", "", "", pod("early", ""))), 0, pod("web-0", "cpu=1"))},
		"it follows no pod to an old one": {snapshot: of(roomy, 0, pod("db", "cpu=2"), pod("web-0", "cpu=1", near("db", host))), why: "the pod's affinity needs a pod"},
	})
}
