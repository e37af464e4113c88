package packing_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/testing/seeded"
)

func TestChoiceOfGroup(t *testing.T) {
	between := func(pending pods, gs ...packing.Group) snapshot { return snapshot{Pending: pending, Groups: gs} }
	small, large := group("small", "cpu=3", ""), group("large", "cpu=16", "")
	keen := replicas(1, "web", "cpu=1", prefers(10, "group", "a"), prefers(50, "group", "b"), prefers(30, "disk", "ssd"))
	plain := replicas(1, "web", "cpu=1")
	runOut(t, map[string]outCase{
		"preferred weights add up, and beat priority": {
			Snapshot: between(keen, group("a", "cpu=1", "", ranked(9)), group("b", "cpu=4", "disk=ssd")),
			add:      adds{"b": 1}, passed: "its preferred affinity scores 10 against 80",
		},
		"priority beats waste": {
			Snapshot: between(plain, group("a", "cpu=1", ""), group("b", "cpu=4", "", ranked(2))), add: adds{"b": 1}, passed: "its priority is 0 against 2",
		},
		"one pod takes the small node": {
			Snapshot: between(replicas(1, "web", "cpu=2"), small, large), add: adds{"small": 1}, passed: "its nodes would be 88% unused against 33%",
		},
		"many fill the large one": {Snapshot: between(replicas(16, "web", "cpu=2"), small, large), add: adds{"large": 2}},
		"unless they keep apart":  {Snapshot: between(replicas(16, "web", "cpu=2", apart("web", host)), small, large), add: adds{"small": 16}},
		"or share a port":         {Snapshot: between(replicas(16, "web", "cpu=2", hostPort(80, "", "")), small, large), add: adds{"small": 16}},
		"GPUs aren't burnt": {
			Snapshot: between(plain, group("a", "cpu=1 gpu=1", ""), group("b", "cpu=64", "")),
			add:      adds{"b": 1}, passed: "its nodes have GPUs, and the pod asks for none",
		},
		"unless nothing else will do": {Snapshot: between(plain, group("a", "cpu=1 gpu=1", "")), add: adds{"a": 1}},
		"the fewest idle GPUs":        {Snapshot: between(replicas(1, "train", "gpu=1"), group("a", "gpu=8", ""), group("b", "gpu=1", "")), add: adds{"b": 1}},
		"the name comes last": {
			Snapshot: between(plain, group("b", "cpu=4", ""), group("a", "cpu=4", "")), add: adds{"a": 1}, passed: "it ties with a, whose name comes first",
		},
		"the preferred group is out of stock": {
			Snapshot: between(keen, group("a", "cpu=4", ""), group("b", "cpu=4", "", blocked("it is out of stock"))), add: adds{"a": 1}, passed: "it is out of stock",
		},
		"the rest go to the next group": {
			Snapshot: between(replicas(5, "web", "cpu=4"), group("a", "cpu=4", ""), group("b", "cpu=4", "", ranked(1), room(2))),
			add:      adds{"a": 3, "b": 2}, passed: "it is at its maximum size",
		},
		"boundless room": {Snapshot: between(replicas(2, "web", "cpu=4"), group("a", "cpu=4", "", coming(1), room(math.MaxInt))), add: adds{"a": 1}},
		"no template":    {Snapshot: between(plain, packing.Group{Name: "a", Room: 1, Spare: 1}), left: 1, why: "it has no template"},
		"a misfit is named before a block": {
			Snapshot: between(plain, group("a", "", "", blocked("it is out of stock"))), left: 1, why: "a node offers no cpu, and the pod asks for 1",
		},
	})
}

func TestHigherPriorityGetsTheLastRoom(t *testing.T) {
	urgent, bulk := pod("urgent", "cpu=2", priority(10)), pod("bulk", "cpu=4")
	plan := packing.ScaleOut(snapshot{Pending: pods{bulk, urgent}, Groups: groups{group("a", "cpu=4", "", room(1)), group("b", "cpu=1", "")}})
	assert.Equal(t, packing.Plan{
		Growth:     []packing.Growth{{Group: "a", Add: 1, Pods: pods{urgent}, Passed: []packing.Reason{{"b", "a node offers 1 cpu, and the pod asks for 2"}}}},
		Placements: []packing.Placement{{Pod: urgent, Node: "a#1", Group: "a", Stage: packing.Added}},
		Unplaced: []packing.Unplaced{{Pod: bulk, Reasons: []packing.Reason{
			{"a", "it is at its maximum size"}, {"b", "a node offers 1 cpu, and the pod asks for 4"},
		}}},
	}, plan)
}

func TestNodesOnTheirWay(t *testing.T) {
	gpus := groups{group("a", "cpu=4 gpu=1", "driver=ready")}
	train := replicas(1, "train", "cpu=3 gpu=1", selects("driver=ready"))
	booting := func(bound ...*corev1.Pod) nodes {
		return nodes{starting(withTaint(corev1.TaintNodeNotReady, node("a-1", "cpu=4", "", bound...)))}
	}
	agent := func(requests string) daemonSets { return daemonSets{daemonSet("agent", requests)} }
	runOut(t, map[string]outCase{
		"they are filled first": {
			Snapshot: snapshot{Pending: replicas(9, "web", "cpu=1"), Groups: groups{group("a", "cpu=4", "", coming(2))}}, add: adds{"a": 1},
		},
		"even in a lesser group that can't grow": {Snapshot: snapshot{
			Pending: replicas(4, "web", "cpu=1"), Groups: groups{group("a", "cpu=4", "", ranked(1)), group("b", "cpu=4", "", coming(1), blocked("it is off"))},
		}},
		"a choosy pod keeps its node": {Snapshot: snapshot{
			Pending: pods{pod("any", "cpu=4"), pod("choosy", "cpu=3", selects("group=a"))},
			Groups:  groups{group("a", "cpu=4", "", coming(1)), group("b", "cpu=4", "", coming(1))},
		}},
		"a node that has yet to advertise its GPUs": {Snapshot: snapshot{Pending: train, Groups: gpus, Nodes: booting()}},
		"its bound pods count": {
			Snapshot: snapshot{Pending: train, Groups: gpus, Nodes: booting(pod("web", "cpu=2"))}, add: adds{"a": 1},
		},
		"its DaemonSet pods count once": {
			Snapshot: snapshot{Pending: train, Groups: gpus, DaemonSets: agent("cpu=1"), Nodes: booting(pod("agent-x", "cpu=1", ofDaemonSet("agent")))},
		},
		"those yet to come count too": {
			Snapshot: snapshot{Pending: replicas(2, "web", "cpu=2"), Groups: gpus, DaemonSets: agent("cpu=1"), Nodes: booting()}, add: adds{"a": 1},
		},
	})
}

func TestSpares(t *testing.T) {
	of := func(pending pods, ns nodes, edits ...func(*packing.Group)) snapshot {
		return snapshot{Pending: pending, Nodes: ns, Groups: groups{group("a", "cpu=4", "", append(edits, spare(2))...)}}
	}
	idle := func(name string) packing.Node {
		return node(name, "cpu=4", "", pod("agent", "", ofDaemonSet("agent")), pod("static", "", mirror), pod("job", "", succeeded))
	}
	web := replicas(1, "web", "cpu=1")
	runOut(t, map[string]outCase{
		"from zero":                {Snapshot: of(nil, nil), add: adds{"a": 2}},
		"within the room":          {Snapshot: of(nil, nil, room(1)), add: adds{"a": 1}},
		"not while blocked":        {Snapshot: of(nil, nil, blocked("it is off"))},
		"idle and coming count":    {Snapshot: of(nil, nodes{idle("a-1")}, coming(1))},
		"cordoned, leaving do not": {Snapshot: of(nil, nodes{cordoned(idle("a-1")), leaving(idle("a-2"))}), add: adds{"a": 2}},
		"a used one is replaced":   {Snapshot: of(web, nodes{idle("a-1"), idle("a-2")}), add: adds{"a": 1}},
		"busy nodes fill first":    {Snapshot: of(web, nodes{idle("a-1"), idle("a-2"), node("a-3", "cpu=4", "", pod("api", "cpu=1"))})},
		"on top of the pods'":      {Snapshot: of(replicas(8, "web", "cpu=1", spreads(host)), nil), add: adds{"a": 4}},
	})
	growth := packing.ScaleOut(of(web, nil)).Growth
	assert.Equal(t, []packing.Growth{{Group: "a", Add: 3, Spare: 2, Pods: web, Passed: []packing.Reason{}}}, growth)
}

func TestFiveHundredPodsGetAHundredNodesHoweverTheyArrive(t *testing.T) {
	all := replicas(500, "web", "cpu=1 memory=1Gi")
	seeded.Check(t, 30, func(t *rapid.T) {
		s := snapshot{Groups: groups{group("a", "cpu=6 memory=16Gi", "")}, DaemonSets: daemonSets{daemonSet("agent", "cpu=200m")}}
		for len(s.Pending) < len(all) {
			s.Pending = all[:len(s.Pending)+rapid.IntRange(1, len(all)-len(s.Pending)).Draw(t, "burst")]
			s = onTheirWay(s, packing.ScaleOut(s))
			require.Equal(t, (len(s.Pending)+4)/5, s.Groups[0].Coming)
		}
	})
}

func TestAnAddedNodeIsForThePodThatCameLast(t *testing.T) {
	pending := replicas(5, "web", "cpu=1")
	pending[0].CreationTimestamp = metav1.Unix(1, 0)
	plan := packing.ScaleOut(snapshot{Pending: pending, Groups: groups{group("a", "cpu=4", "", coming(1))}})
	require.Len(t, plan.Growth, 1)
	assert.Equal(t, pending[:1], plan.Growth[0].Pods)
}
