package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func isSmall(node *corev1.Node) bool { return node.Labels["drover.dev/preset"] == "4vcpu-16gb" }

func TestAnImageOnWhichNoPodStartsIsRolledBackAfterOneNode(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 4, strategy: "on_failure: ROLL_BACK, workload_timeout: 6s"}
	d.converge(spec)
	d.startPodsWhere(workload, isSmall)
	template := annotated(d.podTemplate(workload), testbed.ManualStartAnnotation, "true")
	template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("1500m")}
	d.serve(8, template)
	w := d.startWitness()

	d.apply(spec.changed())
	d.awaitEvents("NodeDrained", 1)
	// From here on, Kubernetes evicts not even the broken pods.
	d.kubectl("create", "poddisruptionbudget", workload, "--selector=app="+workload, "--min-available=7")
	d.refused("Deployment "+d.name+"/web (6 of 8 pods ready", "rollout", "status", d.group, "--timeout", rolloutTimeout)
	assert.Equal(t, v1.Halt_WORKLOADS_UNHEALTHY, d.get().GetStatus().GetHalt().GetReason())
	d.awaitEvents("NodeGroupSettled", 1)
	d.awaitServing(workload, 8)

	seen := w.testify()
	assert.Equal(t, 6, seen.fewestServingPods)
	assert.Equal(t, 2, seen.nodesDeleted, "one old node, and the bad one")
	assert.Len(t, seen.podsDeleted, 2)
	for _, node := range d.kubeNodes() {
		assert.True(t, isSmall(&node), node.Name)
	}
	assert.Contains(t, d.run("why", d.onlyEvent("BudgetsWaived").GetNode()), "did not recover within 6s")
	d.run("replay", d.group, "--verify")
}

func TestAPodThatFailsAfterItWasReadyHaltsTheRollout(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 2, strategy: "workload_timeout: 3s"}
	d.converge(spec)
	old := d.nodeNames()
	template := d.podTemplate(workload)
	template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	d.serve(2, template)
	d.pin(old[1])
	d.apply(spec.changed())
	d.awaitEvents("WorkloadsRecovered", 1)
	d.awaitWait("do-not-disrupt")
	d.awaitServing(workload, 2)

	for _, pod := range d.pods(workload) {
		require.NoError(t, d.setStatus(t.Context(), pod.Name, corev1.PodRunning, corev1.ConditionFalse))
	}
	assert.Equal(t, "RolloutHalted", d.awaitWait("did not recover").GetCode())
	awaitTrue(t, "the cordon to be lifted", func() bool { return nodeServes(d.kubeNode(old[1])) })
}

func TestEditingTheTemplateDuringARolloutKeepsToMaxSurge(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 2, strategy: "max_surge: 1"}
	d.converge(spec)
	w := d.startWitness()
	// The surge node has a pod, and doesn't count yet, when the template changes again.
	spec.strategy += ", min_ready: 1h, startup_timeout: 2h"
	spec = spec.changed()
	d.apply(spec)
	d.awaitEvents("NodeReady", 3)
	surge := d.nodeNames()[2]
	lone := d.podTemplate("lone")
	lone.Spec.NodeName = surge
	d.createPod("lone", lone)
	d.awaitServing("lone", 1)
	d.run("rollout", "restart", d.group)
	assert.Equal(t, surge, d.awaitWait("without a controller").GetNode())
	assert.Len(t, d.events("NodeRequested"), 3)

	d.apply(groupSpec{nodes: 2, bigger: true})
	d.kubectl("delete", "pods", "--selector=app=lone")
	d.awaitRollout()
	assert.Equal(t, 3, w.testify().mostNodes)
	d.run("replay", d.group, "--verify")
}

func TestACordonedNewNodeStandsInForNoOldOne(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 3}
	d.converge(spec)
	d.deploy(3, 1)
	old := d.nodeNames()
	// This keeps the new node from counting until it has its cordon.
	slow := groupSpec{nodes: 3, bigger: true, strategy: "min_ready: 1h, startup_timeout: 2h"}
	d.apply(slow)
	d.awaitEvents("NodeReady", 4)
	fresh := d.nodeNames()[3]
	d.kubectl("cordon", fresh)
	d.awaitEvents("SchedulingChanged", 1)
	d.apply(spec.changed())

	assert.Equal(t, fresh, d.awaitWait("stands in for no node").GetNode())
	assert.Contains(t, d.run("why", old[0]), "somebody has cordoned it")
	assert.Empty(t, d.events("NodeRetired"))
	d.kubectl("uncordon", fresh)
	d.awaitRollout()
	d.assertAtRest(3)
}

func TestAShrinkingGroupGivesUpACordonedAnEmptyOrANamedNode(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.converge(groupSpec{nodes: 4})
	nodes := d.nodeNames()
	for _, node := range []string{nodes[0], nodes[1], nodes[3]} {
		template := safeToEvict(d.podTemplate("busy"))
		template.Spec.NodeName = node
		d.createPod(node, template)
	}
	d.awaitServing("busy", 3)
	d.kubectl("cordon", nodes[3])
	d.awaitEvents("SchedulingChanged", 1)

	d.converge(groupSpec{nodes: 3})
	assert.Equal(t, nodes[:3], d.nodeNames())
	d.converge(groupSpec{nodes: 2})
	assert.Equal(t, nodes[:2], d.nodeNames())
	d.run("remove", nodes[1], "--timeout", rolloutTimeout)
	assert.Equal(t, nodes[:1], d.nodeNames())
	assert.EqualValues(t, 1, d.get().GetSpec().GetFixedNodeCount())
	d.assertAtRest(1)
}

func TestAnotherControllersFinalizerHoldsNoRolloutAndIsNamed(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 2}
	d.converge(spec)
	d.deploy(2, 1)
	old := d.nodeNames()
	setFinalizers := func(list string) {
		for _, node := range old {
			d.kubectl("patch", "node", node, "--type=merge", "--patch", `{"metadata": {"finalizers": [`+list+`]}}`)
		}
	}
	setFinalizers(`"example.com/keep"`)
	assert.Contains(t, d.planned(spec.changed()), "example.com/keep")

	d.converge(spec.changed())
	assert.Equal(t, "NodeFinalizer", d.awaitWait("example.com/keep").GetCode())
	assert.Contains(t, d.run("why", old[0]), "example.com/keep")
	assert.NotContains(t, d.machines(), old[0])
	setFinalizers("")
	d.awaitEvents("NodeFinalized", 2)
	d.assertAtRest(2)
}

func TestAPodThatIsSlowToStopHaltsNoRollout(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 1, strategy: "workload_timeout: 10s"}
	d.converge(spec)
	template := annotated(d.podTemplate("db"), testbed.SlowExitAnnotation, "true")
	template.Spec.TerminationGracePeriodSeconds = new(int64(15))
	_, err := d.client.AppsV1().StatefulSets(d.name).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.StatefulSetSpec{Selector: appSelector("db"), Template: template},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	d.awaitServing("db", 1)

	d.converge(spec.changed())
	assert.Empty(t, d.events("RolloutHalted"))
}
