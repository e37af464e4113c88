package packing_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/packing"
)

func TestUtilization(t *testing.T) {
	for name, c := range map[string]struct {
		allocatable string
		pods        pods
		want        float64
	}{
		"empty":                       {"cpu=4 memory=8Gi", nil, 0},
		"cpu is the greater":          {"cpu=4 memory=8Gi", pods{pod("a", "cpu=1 memory=1Gi"), pod("b", "cpu=1")}, 0.5},
		"memory is the greater":       {"cpu=4 memory=8Gi", pods{pod("a", "cpu=1 memory=6Gi")}, 0.75},
		"GPUs alone count":            {"cpu=4 gpu=8", pods{pod("a", "cpu=4 gpu=2")}, 0.25},
		"zero GPUs are none":          {"cpu=4 gpu=0", pods{pod("a", "cpu=4")}, 1},
		"daemons and mirrors":         {"cpu=4", pods{pod("a", "cpu=1"), pod("b", "cpu=1", ofDaemonSet("b")), pod("c", "cpu=1", mirror)}, 0.5},
		"daemons take everything":     {"cpu=4", pods{pod("b", "cpu=4", ofDaemonSet("b"))}, 0},
		"a request with nothing left": {"cpu=4", pods{pod("a", "cpu=1"), pod("b", "cpu=4", ofDaemonSet("b"))}, 1},
		"terminating, not finished":   {"cpu=4", pods{pod("a", "cpu=1", terminating), pod("b", "cpu=2", succeeded)}, 0.25},
		"effective requests":          {"cpu=4", pods{pod("a", "cpu=1", sidecar("cpu=1"))}, 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			assert.InDelta(t, c.want, packing.Utilization(machine(c.allocatable, ""), c.pods), 1e-9)
		})
	}
}

func TestScaleIn(t *testing.T) {
	holding := func(name, requests string, options ...option) packing.Node {
		return node(name, "cpu=4", "zone="+name[:1], pod("web-"+name, requests, options...))
	}
	idle := func(name string) packing.Node {
		return node(name, "cpu=4", "zone="+name[:1], pod("agent-"+name, "", ofDaemonSet("agent")))
	}
	of := func(ns ...packing.Node) snapshot { return snapshot{Nodes: ns} }
	sparing := func(ns ...packing.Node) snapshot {
		return snapshot{Nodes: ns, Groups: groups{group("a", "cpu=4", "", spare(1))}}
	}
	const stuck = "pod default/web-a-1 fits on no other node"
	for name, c := range map[string]struct {
		snapshot
		try, remove string
		limits      map[string]int
		// why is the reason of the first node that stays.
		why string
	}{
		"pods that fit":   {snapshot: of(holding("a-1", "cpu=1"), holding("a-2", "cpu=3")), try: "a-1", remove: "a-1"},
		"pods that don't": {snapshot: of(holding("a-1", "cpu=2"), holding("a-2", "cpu=3")), try: "a-1", why: stuck},
		"room that a DaemonSet is about to take": {
			snapshot: snapshot{Nodes: []packing.Node{holding("a-1", "cpu=1"), holding("a-2", "cpu=3")}, DaemonSets: daemonSets{daemonSet("agent", "cpu=1")}},
			try:      "a-1", why: stuck,
		},
		"pods that needn't": {
			snapshot: of(node("a-1", "cpu=4", "", pod("a", "", ofDaemonSet("a")), pod("b", "", mirror), pod("c", "", succeeded), pod("d", "", terminating))),
			try:      "a-1", remove: "a-1",
		},
		"room is used once": {
			snapshot: of(holding("a-2", "cpu=2"), holding("a-1", "cpu=2"), holding("a-3", "cpu=2")), try: "a-2 a-1", remove: "a-2", why: stuck,
		},
		"a chosen node is no destination": {snapshot: of(idle("a-2"), holding("a-1", "cpu=1")), try: "a-2 a-1", remove: "a-2", why: stuck},
		"moved pods must move on": {
			snapshot: of(holding("a-1", "cpu=1"), idle("a-2")), try: "a-1 a-2", remove: "a-1", why: stuck,
		},
		"four quarters make one": {
			snapshot: of(holding("a-1", "cpu=1"), holding("a-2", "cpu=1"), holding("a-3", "cpu=1"), holding("a-4", "cpu=1")),
			try:      "a-1 a-2 a-3 a-4", remove: "a-1 a-2 a-3", why: stuck,
		},
		"a failed try gives its room back": {
			snapshot: of(node("a-1", "cpu=4", "", pod("api", "cpu=2"), pod("web-a-1", "cpu=2", selects("disk=ssd"))), holding("a-2", "cpu=2"), holding("a-3", "cpu=2")),
			try:      "a-1 a-2", remove: "a-2", why: stuck,
		},
		"pending pods go first": {
			snapshot: snapshot{Nodes: nodes{holding("a-1", "cpu=2"), holding("a-2", "cpu=2")}, Pending: replicas(1, "api", "cpu=1")}, try: "a-1", why: stuck,
		},
		"but not those that fit nowhere": {
			snapshot: snapshot{Nodes: nodes{holding("a-1", "cpu=2"), holding("a-2", "cpu=2")}, Pending: replicas(1, "api", "cpu=9")}, try: "a-1", remove: "a-1",
		},
		"a leaving node's pods need room": {
			snapshot: of(holding("a-1", "cpu=2"), holding("a-2", "cpu=2"), leaving(holding("a-3", "cpu=1"))), try: "a-1", why: stuck,
		},
		"no destinations": {
			snapshot: of(holding("a-1", "cpu=1"), leaving(idle("a-2")), cordoned(idle("a-3")), starting(idle("a-4")), withTaint("x", idle("a-5"))), try: "a-1", why: stuck,
		},
		"anti-affinity": {snapshot: of(holding("a-1", "cpu=1", apart("web", host)), holding("a-2", "cpu=1")), try: "a-1", why: stuck},
		"a pod isn't in its own way": {
			snapshot: of(holding("a-1", "cpu=1", apart("web", zone)), idle("a-2")), try: "a-1", remove: "a-1",
		},
		"a draining node is still a domain": {snapshot: of(holding("a-1", "cpu=1", spreads(host)), holding("a-2", "cpu=1")), try: "a-1", why: stuck},
		"unless taints are honoured": {
			snapshot: of(holding("a-1", "cpu=1", spreads(host, honourTaints)), holding("a-2", "cpu=1")), try: "a-1", remove: "a-1",
		},
		"resource claims": {
			snapshot: of(holding("a-1", "cpu=1", claimsDevice), idle("a-2")), try: "a-1",
			why: "pod default/web-a-1 can't move: its resource claim gpu has not been created yet",
		},
		"a limit for each group": {
			snapshot: of(idle("a-1"), idle("a-2"), idle("b-1")), try: "a-1 a-2 b-1", limits: map[string]int{"a": 1}, remove: "a-1 b-1",
			why: "group a may lose no more nodes now",
		},
		"a spare stays":         {snapshot: sparing(idle("a-1"), idle("a-2")), try: "a-1 a-2", remove: "a-1", why: "group a would be short of spare nodes"},
		"and stays empty":       {snapshot: sparing(holding("b-1", "cpu=1"), idle("a-2")), try: "b-1", why: "group a would be short of spare nodes"},
		"a lack isn't worsened": {snapshot: sparing(holding("a-1", "cpu=1"), holding("a-2", "cpu=1")), try: "a-1", remove: "a-1"},
		"an unknown node":       {snapshot: of(idle("a-1")), try: "a-9 a-1 a-1", remove: "a-1", why: "it is not in the cluster"},
		"a leaving node":        {snapshot: of(leaving(idle("a-1"))), try: "a-1", why: "it is leaving already"},
		"a starting node":       {snapshot: of(starting(idle("a-1"))), try: "a-1", why: "it is still starting"},
	} {
		t.Run(name, func(t *testing.T) {
			result := packing.ScaleIn(c.snapshot, packing.Candidates{Nodes: strings.Fields(c.try), Limits: c.limits})
			assert.Equal(t, c.remove, strings.Join(result.Remove, " "))
			why := ""
			if len(result.Stay) > 0 {
				why = result.Stay[0].Reason
			}
			assert.Equal(t, c.why, why)
		})
	}
}

func TestADaemonSetPodThatMayNeverComeLetsNoNodeGo(t *testing.T) {
	agent := func(name string) *corev1.Pod { return pod(name, "", ofDaemonSet("agent")) }
	promised := pod("agent-2", "", ofDaemonSet("agent"), nominated("a-2"))
	for name, c := range map[string]struct {
		rule      option
		set       []option
		pending   pods
		neighbour pods
		goes      bool
	}{
		"affinity to one that isn't made":       {rule: near("agent", host)},
		"affinity to one that is pending":       {rule: near("agent", host), pending: pods{promised}},
		"affinity to one that is there":         {rule: near("agent", host), neighbour: pods{agent("agent-2")}, goes: true},
		"anti-affinity to one that is to come":  {rule: apart("agent", host)},
		"anti-affinity of one that is to come":  {rule: labelled("app", "web"), set: []option{apart("web", host)}},
		"a spread that only it would even out":  {rule: spreads(host, honourTaints), set: []option{labelled("app", "web"), selects("zone=b")}, neighbour: pods{pod("web-2", "")}},
		"a pod that has nothing to do with one": {rule: labelled("app", "web"), goes: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := snapshot{
				Nodes: nodes{
					node("a-1", "cpu=4", "", agent("agent-1"), pod("web-1", "cpu=1", c.rule)),
					node("a-2", "cpu=4", "", c.neighbour...),
					node("b-1", "cpu=0", "zone=b"),
				},
				Pending: c.pending, DaemonSets: daemonSets{daemonSet("agent", "", c.set...)},
			}
			assert.Equal(t, c.goes, len(packing.ScaleIn(s, packing.Candidates{Nodes: []string{"a-1"}}).Remove) == 1)
		})
	}
}

func TestAVetoSeesWhatHasBeenChosen(t *testing.T) {
	s := snapshot{Nodes: nodes{node("a-1", "", ""), node("a-2", "", ""), node("a-3", "", "")}}
	veto := func(name string, chosen []string) string {
		if name == "a-2" && slices.Contains(chosen, "a-1") {
			return "budget web is spent"
		}
		return ""
	}
	assert.Equal(t, packing.Removal{Remove: []string{"a-1", "a-3"}, Stay: []packing.Stay{{Node: "a-2", Reason: "budget web is spent"}}},
		packing.ScaleIn(s, packing.Candidates{Nodes: []string{"a-1", "a-2", "a-3"}, Veto: veto}))
}

func TestAVolumeKeepsItsPodInItsZone(t *testing.T) {
	s := snapshot{
		Nodes:  nodes{node("a-1", "", "zone=a", pod("db", "", mounts("data"))), node("b-1", "", "zone=b")},
		Claims: []*claimObject{claim("data", "", "pv")}, Volumes: []*volumeObject{volume("pv", "zone=a")},
	}
	s.Claims[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	candidates := packing.Candidates{Nodes: []string{"a-1"}}
	assert.Empty(t, packing.ScaleIn(s, candidates).Remove)
	s.Nodes = append(s.Nodes, node("a-2", "", "zone=a"))
	assert.Equal(t, []packing.Placement{{Pod: s.Nodes[0].Pods[0], Node: "a-2", Group: "a"}}, packing.ScaleIn(s, candidates).Placements)
}
