package packing_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/packing"
)

func zonal() groups { return groups{group("a", "cpu=4", "zone=a"), group("b", "cpu=4", "zone=b")} }

// full is a node of the zonal groups that takes no more pods.
func full(name string, bound ...*corev1.Pod) packing.Node {
	return node(name, "pods=0", "zone="+name[:1], bound...)
}

func TestPodAffinity(t *testing.T) {
	const lonely = "the pod's affinity needs a pod that doesn't run in the same topology.kubernetes.io/zone"
	beside := func(db *corev1.Pod, options ...option) snapshot {
		return snapshot{
			Pending: replicas(1, "web", "cpu=1", options...), Nodes: nodes{full("b-1", db)}, Groups: zonal(),
			Namespaces: []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "data", Labels: pairs("team=data")}}},
		}
	}
	inData := func(t *podTerm) { t.Namespaces = []string{"data"} }
	ofTeam := func(labels string) func(*podTerm) { return func(t *podTerm) { t.NamespaceSelector = selector(labels) } }
	sameRelease := func(t *podTerm) { t.MatchLabelKeys = []string{"release"} }
	mergedOnce := func(t *podTerm) {
		t.LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "release", Operator: metav1.LabelSelectorOpIn, Values: []string{"1"}}}
	}
	twoFriends := beside(pod("db", ""), near("db", zone), near("cache", zone))
	twoFriends.Nodes = append(twoFriends.Nodes, full("b-2", pod("cache", "")))
	runOut(t, map[string]outCase{
		"a friend's zone":       {Snapshot: beside(pod("db", ""), near("db", zone)), add: adds{"b": 1}, passed: lonely},
		"a terminating friend":  {Snapshot: beside(pod("db", "", terminating), near("db", zone)), add: adds{"b": 1}},
		"a finished one":        {Snapshot: beside(pod("db", "", succeeded), near("db", zone)), left: 1, why: lonely},
		"another namespace":     {Snapshot: beside(pod("db", "", in("data")), near("db", zone)), left: 1, why: lonely},
		"a named namespace":     {Snapshot: beside(pod("db", "", in("data")), near("db", zone, inData)), add: adds{"b": 1}},
		"a selected namespace":  {Snapshot: beside(pod("db", "", in("data")), near("db", zone, ofTeam("team=data"))), add: adds{"b": 1}},
		"all namespaces":        {Snapshot: beside(pod("db", "", in("other")), near("db", zone, ofTeam(""))), add: adds{"b": 1}},
		"not its own, then":     {Snapshot: beside(pod("db", ""), near("db", zone, ofTeam("team=data"))), left: 1, why: lonely},
		"one pod for all terms": {Snapshot: twoFriends, left: 1, why: lonely},
		"matchLabelKeys": {
			Snapshot: beside(pod("db", "", labelled("release", "1")), labelled("release", "2"), near("db", zone, sameRelease)), left: 1, why: lonely,
		},
		"a merged key outlasts a change of the label": {
			Snapshot: beside(pod("db", "", labelled("release", "1")), labelled("release", "2"), near("db", zone, sameRelease, mergedOnce)), add: adds{"b": 1},
		},
		"the first of a set starts anywhere": {Snapshot: snapshot{Pending: replicas(8, "web", "cpu=1", near("web", zone)), Groups: zonal()}, add: adds{"a": 2}},
		"a later one joins it":               {Snapshot: beside(pod("web-old", ""), near("web", zone)), add: adds{"b": 1}},
		"even the first needs the key": {
			Snapshot: beside(pod("db", ""), near("web", "rack")), left: 1, why: "a node lacks the label rack, which the pod's affinity needs",
		},
		"a set on one node": {
			Snapshot: snapshot{Pending: replicas(5, "web", "cpu=1", near("web", host))}, add: adds{"a": 1},
			left: 1, why: "the pod's affinity needs a pod that doesn't run in the same kubernetes.io/hostname",
		},
		"a DaemonSet's pod is a friend": {
			Snapshot: snapshot{Pending: replicas(1, "web", "cpu=1", near("agent", host)), DaemonSets: daemonSets{daemonSet("agent", "")}}, add: adds{"a": 1},
		},
		"a chain of pending pods, last first": {
			Snapshot: snapshot{Groups: zonal(), Pending: pods{
				pod("web", "cpu=4", near("api", zone), priority(2)), pod("api", "cpu=4", near("db", zone), priority(1)), pod("db", "cpu=4", selects("zone=b")),
			}},
			add: adds{"b": 3},
		},
		"room is kept beside a pending friend": {
			Snapshot: snapshot{Pending: slices.Concat(replicas(4, "db", "cpu=2"), replicas(1, "web", "cpu=1", near("db", host)))}, add: adds{"a": 3},
		},
		"an unreadable selector": {
			Snapshot: beside(pod("db", ""), near("a/b/c", zone)), left: 1, why: "a label selector in its affinity or spread is not valid",
		},
	})
}

func TestPodAntiAffinity(t *testing.T) {
	against := func(db *corev1.Pod, options ...option) snapshot {
		return snapshot{Pending: replicas(1, "web", "cpu=1", options...), Nodes: nodes{full("a-1", db)}, Groups: zonal()}
	}
	otherTenants := func(t *podTerm) { t.MismatchLabelKeys = []string{"tenant"} }
	runOut(t, map[string]outCase{
		"one to a node": {Snapshot: snapshot{Pending: replicas(3, "web", "", apart("web", host))}, add: adds{"a": 3}},
		"two such sets share nodes": {
			Snapshot: snapshot{Pending: slices.Concat(replicas(3, "web", "", apart("web", host)), replicas(3, "api", "", apart("api", host)))}, add: adds{"a": 3},
		},
		"one to a zone": {
			Snapshot: snapshot{Pending: replicas(3, "web", "", apart("web", zone)), Groups: zonal()}, add: adds{"a": 1, "b": 1},
			left: 1, why: "the pod's anti-affinity names a pod in the same topology.kubernetes.io/zone",
		},
		"a node without the key is free": {Snapshot: snapshot{Pending: replicas(3, "web", "", apart("web", zone))}, add: adds{"a": 1}},
		"that of an existing pod": {
			Snapshot: against(pod("db", "", apart("web", zone))), add: adds{"b": 1}, passed: "a pod in the same topology.kubernetes.io/zone has anti-affinity to it",
		},
		"which holds in its own namespace": {Snapshot: against(pod("db", "", in("data"), apart("web", zone))), add: adds{"a": 1}},
		"that of a pending pod":            {Snapshot: snapshot{Pending: pods{pod("db", "cpu=2", apart("web", host)), pod("web", "cpu=1")}}, add: adds{"a": 2}},
		"that of a DaemonSet": {
			Snapshot: snapshot{Pending: replicas(1, "web", ""), DaemonSets: daemonSets{daemonSet("agent", "", apart("web", host))}},
			left:     1, why: "a pod in the same kubernetes.io/hostname has anti-affinity to it",
		},
		"mismatchLabelKeys, same":  {Snapshot: against(pod("db", "", labelled("tenant", "x")), labelled("tenant", "x"), apart("db", zone, otherTenants)), add: adds{"a": 1}},
		"mismatchLabelKeys, other": {Snapshot: against(pod("db", "", labelled("tenant", "y")), labelled("tenant", "x"), apart("db", zone, otherTenants)), add: adds{"b": 1}},
	})
}

func TestTopologySpread(t *testing.T) {
	const uneven = "the pod's spread over topology.kubernetes.io/zone would be too uneven"
	// after has a pod in zone a, and none in zone b.
	after := func(old *corev1.Pod, options ...option) snapshot {
		return snapshot{Pending: replicas(1, "web", "cpu=1", options...), Nodes: nodes{full("a-1", old), withTaint("x", full("b-1"))}, Groups: zonal()}
	}
	old := func(options ...option) *corev1.Pod { return pod("web-old", "", options...) }
	inA, inB := adds{"a": 1}, adds{"b": 1}
	runOut(t, map[string]outCase{
		"the emptier zone":          {Snapshot: after(old(), spreads(zone)), add: inB, passed: uneven},
		"a greater skew":            {Snapshot: after(old(), spreads(zone, func(c *constraint) { c.MaxSkew = 2 })), add: inA},
		"ScheduleAnyway":            {Snapshot: after(old(), spreads(zone, func(c *constraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway })), add: inA},
		"a terminating pod":         {Snapshot: after(old(terminating), spreads(zone)), add: inA},
		"another namespace":         {Snapshot: after(old(in("data")), spreads(zone)), add: inA},
		"an empty selector":         {Snapshot: after(old(), spreads(zone, func(c *constraint) { c.LabelSelector = selector("") })), add: inA},
		"a pod outside its own set": {Snapshot: after(old(), spreads(zone), labelled("app", "other")), add: inA},
		"matchLabelKeys": {
			Snapshot: after(old(labelled("release", "1")), labelled("release", "2"), spreads(zone, func(c *constraint) { c.MatchLabelKeys = []string{"release"} })),
			add:      inA,
		},
		"affinity is honoured":              {Snapshot: after(old(), selects("zone=a"), spreads(zone)), add: inA},
		"or ignored":                        {Snapshot: after(old(), selects("zone=a"), spreads(zone, ignoreAffinity)), left: 1, why: uneven},
		"taints are honoured":               {Snapshot: after(old(), spreads(zone, honourTaints)), add: inA},
		"a missing key":                     {Snapshot: after(old(), spreads("rack")), left: 1, why: "a node lacks the label rack, which the pod spreads over"},
		"a zone without nodes is no domain": {Snapshot: snapshot{Pending: replicas(8, "web", "cpu=1", spreads(zone)), Groups: zonal()}, add: adds{"a": 2}},
		"minDomains opens it": {
			Snapshot: snapshot{Pending: replicas(8, "web", "cpu=1", spreads(zone, atLeast(2))), Groups: zonal()}, add: adds{"a": 1, "b": 1},
		},
		"minDomains out of reach": {
			Snapshot: snapshot{Pending: replicas(3, "web", "cpu=1", spreads(zone, atLeast(3))), Groups: zonal()}, add: adds{"a": 1, "b": 1}, left: 1, why: uneven,
		},
		"a zone that another pod opens counts": {
			Snapshot: snapshot{Pending: append(replicas(4, "web", "cpu=4", spreads(zone)), pod("db", "cpu=1", selects("zone=b"))), Groups: zonal()},
			add:      adds{"a": 2, "b": 3},
		},
		"hostnames, from zero":          {Snapshot: snapshot{Pending: replicas(8, "web", "cpu=1", spreads(host))}, add: adds{"a": 2}},
		"hostnames, beside a full node": {Snapshot: snapshot{Pending: replicas(8, "web", "cpu=1", spreads(host)), Nodes: nodes{full("a-1")}}, add: adds{"a": 8}},
		"two pinned halves take turns": {
			Snapshot: snapshot{Groups: zonal(), Nodes: nodes{full("a-1"), full("b-1")}, Pending: slices.Concat(
				replicas(8, "web-a", "cpu=1", selects("zone=a"), spreads(zone, ignoreAffinity)),
				replicas(8, "web-b", "cpu=1", selects("zone=b"), spreads(zone, ignoreAffinity)),
			)},
			add: adds{"a": 2, "b": 2},
		},
	})
}
