package packing_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/packing"
)

// outCase has one group, "a" with 4 cpu and 16Gi, unless it says otherwise.
type outCase struct {
	packing.Snapshot
	add adds
	// left is how many pods stay unplaced, and why is the first one's problem or its first group's reason.
	left int
	why  string
	// passed is the first reason of the first group that grows.
	passed string
}

type snapshot = packing.Snapshot

func runOut(t *testing.T, cases map[string]outCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if c.Groups == nil {
				c.Groups = groups{group("a", "cpu=4 memory=16Gi", "")}
			}
			if c.add == nil {
				c.add = adds{}
			}
			plan := packing.ScaleOut(c.Snapshot)
			assert.Equal(t, c.add, added(plan))
			require.Len(t, plan.Unplaced, c.left)
			if c.left > 0 {
				why := plan.Unplaced[0].Problem
				if why == "" {
					why = plan.Unplaced[0].Reasons[0].Text
				}
				assert.Equal(t, c.why, why)
			}
			if c.passed != "" {
				assert.Equal(t, c.passed, plan.Growth[0].Passed[0].Text)
			}
			assert.Empty(t, packing.ScaleOut(onTheirWay(c.Snapshot, plan)).Growth, "with the answer on its way")
			assert.Equal(t, describe(plan), describe(packing.ScaleOut(trimmed(c.Snapshot))), "on trimmed input")
		})
	}
}

func TestRequests(t *testing.T) {
	overhead := func(p *corev1.Pod) { p.Spec.Overhead = list("cpu=500m") }
	whole := func(p *corev1.Pod) { p.Spec.Resources = &corev1.ResourceRequirements{Requests: list("cpu=3")} }
	second := func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, container("cpu=1")) }
	shrinking := func(p *corev1.Pod) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: &corev1.ResourceRequirements{Requests: list("cpu=4")}}}
	}
	onNode := func(bound *corev1.Pod) snapshot {
		return snapshot{Pending: replicas(1, "web", "cpu=1"), Nodes: nodes{node("a-1", "cpu=4", "", bound)}}
	}
	runOut(t, map[string]outCase{
		"cpu":                    {Snapshot: snapshot{Pending: replicas(9, "web", "cpu=1")}, add: adds{"a": 3}},
		"memory":                 {Snapshot: snapshot{Pending: replicas(3, "web", "memory=8Gi")}, add: adds{"a": 2}},
		"containers add up":      {Snapshot: snapshot{Pending: replicas(4, "web", "cpu=1", second)}, add: adds{"a": 2}},
		"a large init container": {Snapshot: snapshot{Pending: replicas(4, "web", "cpu=1", initContainer("cpu=2"))}, add: adds{"a": 2}},
		"a small init container": {Snapshot: snapshot{Pending: replicas(4, "web", "cpu=1", initContainer("cpu=1"))}, add: adds{"a": 1}},
		"a sidecar":              {Snapshot: snapshot{Pending: replicas(4, "web", "cpu=1", sidecar("cpu=1"))}, add: adds{"a": 2}},
		"init beside a sidecar":  {Snapshot: snapshot{Pending: replicas(2, "web", "cpu=1", sidecar("cpu=1"), initContainer("cpu=2"))}, add: adds{"a": 2}},
		"overhead":               {Snapshot: snapshot{Pending: replicas(4, "web", "cpu=1", overhead)}, add: adds{"a": 2}},
		"pod-level requests":     {Snapshot: snapshot{Pending: replicas(4, "web", "cpu=1", whole)}, add: adds{"a": 4}},
		"max pods":               {Snapshot: snapshot{Pending: replicas(111, "web", "")}, add: adds{"a": 2}},
		"large pods go first": {
			Snapshot: snapshot{Pending: slices.Concat(replicas(4, "api", "cpu=1"), replicas(4, "web", "cpu=3"))}, add: adds{"a": 4},
		},
		"GPUs": {
			Snapshot: snapshot{Pending: replicas(3, "train", "gpu=4"), Groups: groups{group("a", "cpu=4", ""), group("b", "gpu=8", "")}},
			add:      adds{"b": 2}, passed: "a node offers no nvidia.com/gpu, and the pod asks for 4",
		},
		"ephemeral storage": {
			Snapshot: snapshot{Pending: replicas(1, "web", "ephemeral-storage=100G"), Groups: groups{group("a", "ephemeral-storage=64Gi", "")}},
			left:     1, why: "a node offers 64Gi ephemeral-storage, and the pod asks for 100G",
		},
		"slightly more than a node has": {
			Snapshot: snapshot{Pending: replicas(1, "web", "cpu=4001m")}, left: 1, why: "a node offers 4 cpu, and the pod asks for 4001m",
		},
		"more than a number holds": {
			Snapshot: snapshot{Pending: replicas(1, "web", "cpu=1e30")}, left: 1, why: "a node offers 4 cpu, and the pod asks for 4503599627370496m",
		},
		"a terminating pod holds its room":                      {Snapshot: onNode(pod("old", "cpu=4", terminating)), add: adds{"a": 1}},
		"a finished pod holds none":                             {Snapshot: onNode(pod("old", "cpu=4", succeeded))},
		"a pod holds its size until shrunk":                     {Snapshot: onNode(pod("old", "cpu=1", shrinking)), add: adds{"a": 1}},
		"an overdrawn resource stops only those who ask for it": {Snapshot: onNode(pod("old", "memory=1Gi"))},
	})
}

func TestDaemonSets(t *testing.T) {
	with := func(set ...option) snapshot {
		return snapshot{
			Pending: replicas(4, "web", "cpu=1", tolerates("")), DaemonSets: daemonSets{daemonSet("agent", "cpu=2", set...)},
			Groups: groups{group("a", "cpu=4", "")},
		}
	}
	onTainted := func(key string, set ...option) snapshot {
		s := with(set...)
		tainted(key, corev1.TaintEffectNoSchedule)(&s.Groups[0])
		return s
	}
	bare := func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = nil }
	podLimit := func(p *corev1.Pod) { p.Spec.Resources = &corev1.ResourceRequirements{Limits: list("cpu=3")} }
	hostNetwork := func(p *corev1.Pod) {
		p.Spec.HostNetwork, p.Spec.Containers[0].Ports = true, []corev1.ContainerPort{{ContainerPort: 9100}}
	}
	deleted := with()
	deleted.DaemonSets[0].DeletionTimestamp = &metav1.Time{}
	runOut(t, map[string]outCase{
		"overhead":                           {Snapshot: with(), add: adds{"a": 2}},
		"limits alone":                       {Snapshot: with(bare, limits("cpu=3")), add: adds{"a": 4}},
		"a request wins over a limit":        {Snapshot: with(limits("cpu=3")), add: adds{"a": 2}},
		"a pod-level limit alone":            {Snapshot: with(bare, podLimit), add: adds{"a": 4}},
		"a request wins over a pod's limit":  {Snapshot: with(podLimit), add: adds{"a": 2}},
		"another selector":                   {Snapshot: with(selects("group=b")), add: adds{"a": 1}},
		"another affinity":                   {Snapshot: with(requires(nodeTerm("group", corev1.NodeSelectorOpNotIn, "a"))), add: adds{"a": 1}},
		"too large to run":                   {Snapshot: with(limits("gpu=1")), add: adds{"a": 1}},
		"being deleted":                      {Snapshot: deleted, add: adds{"a": 1}},
		"kept off by a taint":                {Snapshot: onTainted("dedicated"), add: adds{"a": 1}},
		"tolerating everything":              {Snapshot: onTainted("dedicated", tolerates("")), add: adds{"a": 2}},
		"the controller's tolerations":       {Snapshot: onTainted(corev1.TaintNodeDiskPressure), add: adds{"a": 2}},
		"no network, and the pod needs one":  {Snapshot: onTainted(corev1.TaintNodeNetworkUnavailable), add: adds{"a": 1}},
		"no network, and it uses the host's": {Snapshot: onTainted(corev1.TaintNodeNetworkUnavailable, hostNetwork), add: adds{"a": 2}},
		"the reason names them": {
			Snapshot: snapshot{Pending: replicas(1, "web", "cpu=6"), DaemonSets: daemonSets{daemonSet("agent", "cpu=2")}, Groups: groups{group("a", "cpu=6", "")}},
			left:     1, why: "a node offers 4 cpu after DaemonSets, and the pod asks for 6",
		},
		"a ready node has yet to get its own": {
			Snapshot: snapshot{
				Nodes: []packing.Node{node("a-1", "cpu=4", "")}, Pending: pods{pod("large", "cpu=3"), pod("web", "cpu=2")},
				DaemonSets: daemonSets{daemonSet("agent", "cpu=2")}, Groups: groups{group("a", "cpu=4", "")},
			},
			left: 1, why: "a node offers 2 cpu after DaemonSets, and the pod asks for 3",
		},
		"they take a pod's slot": {
			Snapshot: snapshot{Pending: replicas(1, "web", ""), DaemonSets: daemonSets{daemonSet("agent", "")}, Groups: groups{group("a", "pods=1", "")}},
			left:     1, why: "a node has no room for a pod after DaemonSets",
		},
		"their ports on the host's network": {
			Snapshot: snapshot{Pending: replicas(1, "web", "", hostPort(9100, "", "")), DaemonSets: daemonSets{daemonSet("agent", "", hostNetwork)}},
			left:     1, why: "a DaemonSet takes host port 9100/TCP",
		},
	})
}

func TestNodeFilters(t *testing.T) {
	taint := func(effect corev1.TaintEffect, options ...option) snapshot {
		return snapshot{Pending: replicas(1, "web", "", options...), Groups: groups{group("a", "", "", tainted(gpu, effect))}}
	}
	ports := func(a, b option) snapshot { return snapshot{Pending: pods{pod("api", "", a), pod("web", "", b)}} }
	onSidecar := func(p *corev1.Pod) {
		sidecar("")(p)
		p.Spec.InitContainers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	}
	onInit := func(p *corev1.Pod) { onSidecar(p); p.Spec.InitContainers[0].RestartPolicy = nil }
	one := func(options ...option) pods { return replicas(1, "web", "cpu=1", options...) }
	runOut(t, map[string]outCase{
		"NoSchedule":       {Snapshot: taint(corev1.TaintEffectNoSchedule), left: 1, why: "taint nvidia.com/gpu is not tolerated"},
		"NoExecute":        {Snapshot: taint(corev1.TaintEffectNoExecute), left: 1, why: "taint nvidia.com/gpu is not tolerated"},
		"PreferNoSchedule": {Snapshot: taint(corev1.TaintEffectPreferNoSchedule), add: adds{"a": 1}},
		"a toleration":     {Snapshot: taint(corev1.TaintEffectNoSchedule, tolerates(gpu)), add: adds{"a": 1}},
		"a free node":      {Snapshot: snapshot{Pending: one(), Nodes: nodes{node("a-1", "cpu=4", "")}}},
		"a cordon":         {Snapshot: snapshot{Pending: one(), Nodes: nodes{cordoned(node("a-1", "cpu=4", ""))}}, add: adds{"a": 1}},
		"a tolerated cordon": {
			Snapshot: snapshot{Pending: one(tolerates("")), Nodes: nodes{cordoned(node("a-1", "cpu=4", ""))}},
		},
		"a leaving node": {
			Snapshot: snapshot{Pending: one(tolerates("")), Nodes: nodes{leaving(node("a-1", "cpu=4", ""))}}, add: adds{"a": 1},
		},
		"a selector, from zero": {Snapshot: snapshot{Pending: one(selects("group=a"))}, add: adds{"a": 1}},
		"another selector":      {Snapshot: snapshot{Pending: one(selects("disk=ssd"))}, left: 1, why: "a node lacks the label disk=ssd"},
		"any required term": {
			Snapshot: snapshot{Pending: one(requires(nodeTerm("disk", corev1.NodeSelectorOpExists), nodeTerm(host, corev1.NodeSelectorOpExists)))},
			add:      adds{"a": 1},
		},
		"the template's hostname is nobody's": {
			Snapshot: snapshot{Pending: one(requires(nodeTerm(host, corev1.NodeSelectorOpIn, "a-1"))), Groups: groups{group("a", "cpu=4", host+"=a-1")}},
			left:     1, why: "a node doesn't match the pod's required node affinity",
		},
		"tenancy holds on old nodes too": {
			Snapshot: snapshot{
				Pending: pods{pod("api", "cpu=1"), pod("web", "cpu=1", in("ml"))}, Nodes: nodes{node("a-1", "cpu=4", "")},
				Groups: groups{group("a", "cpu=4", "", onlyFor("ml"))},
			},
			left: 1, why: "it is reserved for namespace ml",
		},
		"one port":                {Snapshot: ports(hostPort(80, "", ""), hostPort(80, "TCP", "")), add: adds{"a": 2}},
		"two protocols":           {Snapshot: ports(hostPort(80, "UDP", ""), hostPort(80, "TCP", "")), add: adds{"a": 1}},
		"two addresses":           {Snapshot: ports(hostPort(80, "", "127.0.0.1"), hostPort(80, "", "127.0.0.2")), add: adds{"a": 1}},
		"one address against all": {Snapshot: ports(hostPort(80, "", "127.0.0.1"), hostPort(80, "", "")), add: adds{"a": 2}},
		"a sidecar's port":        {Snapshot: ports(onSidecar, hostPort(80, "", "")), add: adds{"a": 2}},
		"an init container's":     {Snapshot: ports(onInit, hostPort(80, "", "")), add: adds{"a": 1}},
	})
}

func TestPodsThatCauseNoScaleOut(t *testing.T) {
	alone := func(o option) snapshot { return snapshot{Pending: replicas(1, "web", "cpu=1", o)} }
	beside := func(options ...option) snapshot {
		return snapshot{Pending: pods{pod("first", "cpu=4", options...), pod("web", "cpu=1")}, Nodes: nodes{node("a-1", "cpu=4", "")}}
	}
	forNode := requires(corev1.NodeSelectorTerm{MatchFields: nodeTerm("metadata.name", corev1.NodeSelectorOpIn, "a-1").MatchExpressions})
	runOut(t, map[string]outCase{
		"gated":         {Snapshot: alone(gated)},
		"nominated":     {Snapshot: alone(nominated("a-1"))},
		"a DaemonSet's": {Snapshot: alone(ofDaemonSet("agent"))},
		"terminating":   {Snapshot: alone(terminating)},
		"finished":      {Snapshot: alone(succeeded)},
		"resource claims": {
			Snapshot: alone(claimsDevice), left: 1, why: "its resource claim gpu has not been created yet",
		},
		"a nominated pod holds its room":   {Snapshot: beside(nominated("a-1")), add: adds{"a": 1}},
		"a DaemonSet's pod holds its room": {Snapshot: beside(ofDaemonSet("agent"), forNode), add: adds{"a": 1}},
		"a gated pod holds none":           {Snapshot: beside(gated)},
	})
}
