package memory_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube/memory"
)

const (
	tolerating  = container + ", tolerations: [{key: team, value: ml}]"
	onHostPort  = "containers: [{name: main, ports: [{containerPort: 80, hostPort: 80}]}]"
	inWestZone  = "{matchExpressions: [{key: zone, operator: In, values: [west]}]}"
	requireWest = container + ", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + inWestZone + "]}}}"
)

func TestAPodWaitsWithAReasonUntilANodeSuitsIt(t *testing.T) {
	const unmatched = "1 node(s) didn't match Pod's node affinity/selector"
	asItIs := func(*corev1.Node) {}
	untainted := func(node *corev1.Node) { node.Spec.Taints = nil }
	for name, c := range map[string]struct {
		spec        string
		spoil, mend func(*corev1.Node)
		reason      string
	}{
		"cordon":     {container, cordoned, func(node *corev1.Node) { node.Spec.Unschedulable = false }, "1 node(s) were unschedulable"},
		"not ready":  {container, readiness("False"), readiness("True"), "1 node(s) had untolerated taint {node.kubernetes.io/not-ready: }"},
		"NoSchedule": {container, tainted("NoSchedule"), untainted, "1 node(s) had untolerated taint {team: ml}"},
		"NoExecute":  {container, tainted("NoExecute"), tainted("PreferNoSchedule"), "1 node(s) had untolerated taint {team: ml}"},
		"selector":   {container + ", nodeSelector: {zone: west}", asItIs, inZone("west"), unmatched},
		"affinity":   {requireWest, inZone("east"), inZone("west"), unmatched},
		"max pods":   {container, holding("pods", "0"), holding("pods", "1"), "1 Too many pods"},
		"requests": {
			requesting("cpu: 4001m, memory: 1Gi"), holding("memory", "1G"),
			func(node *corev1.Node) { holding("cpu", "5")(node); holding("memory", "1Gi")(node) }, "1 Insufficient cpu, 1 Insufficient memory",
		},
		"a limit alone": {
			"containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]", asItIs, holding("nvidia.com/gpu", "1"), "1 Insufficient nvidia.com/gpu",
		},
		"an init container": {
			requesting("cpu: 1") + ", initContainers: [{name: setup, resources: {requests: {cpu: 5}}}]", asItIs, holding("cpu", "5"), "1 Insufficient cpu",
		},
		"a sidecar": {
			requesting("cpu: 3") + ", initContainers: [{name: proxy, restartPolicy: Always, resources: {requests: {cpu: 2}}}]",
			asItIs, holding("cpu", "5"), "1 Insufficient cpu",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := open(t, instant)
			w.addNode("a", c.spoil)
			w.apply(pod("web", c.spec))
			status, reason := memory.PodStatus(w.Pods()[0])
			require.Equal(t, "Pending", status)
			require.Equal(t, "0/1 nodes are available: "+c.reason+".", reason)

			w.editNode("a", c.mend)

			require.Equal(t, map[string]int{"Running": 1}, w.statuses())
		})
	}
}

func TestAReasonFollowsTheNodes(t *testing.T) {
	w := open(t, instant)
	reason := func() string { _, reason := memory.PodStatus(w.Pods()[0]); return reason }
	w.apply(pod("web", requesting("cpu: 5")))
	require.Equal(t, "no nodes available to schedule pods", reason())

	w.addNode("a")
	w.addNode("b")
	w.addNode("c", cordoned)
	require.Equal(t, "0/3 nodes are available: 1 node(s) were unschedulable, 2 Insufficient cpu.", reason())

	w.deleteNode("c")
	require.Equal(t, "0/2 nodes are available: 2 Insufficient cpu.", reason())
}

func TestPodsGoWhereTheyAreMostWelcome(t *testing.T) {
	preferWest := container + ", affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: " + inWestZone + "}]}}"
	for name, c := range map[string]struct {
		spec string
		a    func(*corev1.Node)
		want map[string]int
	}{
		"evenly":                     {container, inZone("west"), map[string]int{"a": 3, "b": 3}},
		"by share of the node":       {requesting("cpu: 1"), holding("cpu", "8"), map[string]int{"a": 4, "b": 2}},
		"past a tolerated taint":     {tolerating, tainted("NoSchedule"), map[string]int{"a": 3, "b": 3}},
		"away from PreferNoSchedule": {container, tainted("PreferNoSchedule"), map[string]int{"b": 6}},
		"onto it as a last resort":   {requesting("cpu: 1"), tainted("PreferNoSchedule"), map[string]int{"a": 2, "b": 4}},
		"by preferred affinity":      {preferWest, inZone("west"), map[string]int{"a": 6}},
		"one to a host port":         {onHostPort, inZone("west"), map[string]int{"a": 1, "b": 1, "": 4}},
		"where they name the node":   {container + ", nodeName: a", cordoned, map[string]int{"a": 6}},
	} {
		t.Run(name, func(t *testing.T) {
			w := open(t, instant)
			w.addNode("a", c.a)
			w.addNode("b")
			w.apply(deployment("web", 6, c.spec))
			require.Equal(t, c.want, w.spread())
		})
	}
}

func TestAPodHoldsItsRoomUntilItIsGoneOrFinished(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		w.addNode("a")
		w.apply(pod("p1", requesting("cpu: 4")) + pod("p2", requesting("cpu: 4")) + pod("p3", requesting("cpu: 4")))

		require.NoError(t, w.evict(w.Pods()[0]))
		require.Equal(t, map[string]int{"Terminating": 1, "Pending": 2}, w.statuses())
		pass(stopTime)
		require.Equal(t, map[string]int{"Starting": 1, "Pending": 1}, w.statuses())

		w.editPod(w.Pods()[0], func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
		pass(startTime)
		require.Equal(t, map[string]int{"Succeeded": 1, "Running": 1}, w.statuses())
	})
}

func TestANewNodeTakesDaemonAndCriticalPodsFirst(t *testing.T) {
	w := open(t, instant)
	w.apply(pod("web", requesting("cpu: 2")))
	w.apply(pod("dns", requesting("cpu: 2")+", priorityClassName: system-cluster-critical") + agent(requesting("cpu: 2")))

	w.addNode("a")

	require.Equal(t, map[string]int{"a": 2, "": 1}, w.spread())
	require.Empty(t, w.Pods()[2].Spec.NodeName)
}

func TestManyKindsOfPodAreAllPlaced(t *testing.T) {
	w := open(t, instant)
	w.addNode("a", holding("pods", "600"))
	for i := range 600 {
		w.apply(pod(fmt.Sprint("p", i), requesting(fmt.Sprintf("memory: %d", i%300+1))))
	}
	require.Equal(t, map[string]int{"Running": 600}, w.statuses())
}

func TestAPodsLimitOfHugePagesIsItsRequestWhateverItsContainersAskFor(t *testing.T) {
	w := open(t, instant)
	w.addNode("a", holding("hugepages-2Mi", "4Mi"))
	w.apply(pod("web", "resources: {limits: {hugepages-2Mi: 6Mi}}, containers: [{name: main, resources: {limits: {hugepages-2Mi: 2Mi}}}]"))
	_, reason := memory.PodStatus(w.Pods()[0])
	require.Equal(t, "0/1 nodes are available: 1 Insufficient hugepages-2Mi.", reason)
}
