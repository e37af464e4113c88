package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestANodeStaysIfOneOfItsPodsCouldTakeAnothersOnlyRoom(t *testing.T) {
	t.Parallel()
	d := install(t)
	const settings, template = "max_node_count: 4, scale_in_delay: 1s, min_node_count: ", "resources: {platform: cpu-d3, preset: 8vcpu-32gb}"
	d.autoscale("", settings+"3", template)
	d.awaitRollout()
	for _, app := range [][2]string{{"left", "5500m"}, {"right", "6500m"}, {"db", "2400m"}, {"api", "1200m"}} {
		d.serve(1, d.asking(app[0], corev1.ResourceCPU, app[1]))
	}
	shared := d.pods("db")[0].Spec.NodeName
	require.Equal(t, shared, d.pods("api")[0].Spec.NodeName)

	d.autoscale("", settings+"1", template)

	d.awaitSaying("might find no room, depending on where the other pods land", "why", shared)
	assert.Empty(t, d.targets())

	d.kubectl("delete", "deployment", "right")
	d.awaitEvents("NodeDeleted", 1)
	d.awaitServing("db", 1)
	assert.Equal(t, []int64{2}, d.targets())
}

func TestANodeComesBackForAMovedPodThatItsSchedulerPutsNowhereElse(t *testing.T) {
	t.Parallel()
	d := install(t)
	const settings = "max_node_count: 3, initial_node_count: 2, min_node_count: 1, scale_in_delay: 1s, mode: "
	d.autoscale("", settings+"OFF", smallNodes)
	d.awaitRollout()
	home, busy := d.nodeNames()[0], d.nodeNames()[1]
	d.serve(1, selecting(d.asking("busy", corev1.ResourceCPU, "3"), corev1.LabelHostname, busy))
	d.serve(1, annotated(d.scheduledBy(d.asking("db", corev1.ResourceCPU, "100m"), func(open []string) string {
		if slices.Contains(open, home) {
			return home
		}
		return ""
	}), "drover.dev/successor-first", "false"))

	d.autoscale("", settings+"ON", smallNodes)

	d.awaitEvents("NodeUncordoned", 1)
	d.awaitServing("db", 1)
	assert.Contains(t, d.events("RemovalCalledOff")[0].GetMessage(), "finds no other node")
	assert.Len(t, d.events("NodeRequested"), 2)
	assert.Empty(t, d.events("NodeDrained"))
}

func TestTheGroupsOfOtherZonesGrowWhileOneZoneIsDead(t *testing.T) {
	t.Parallel()
	c := newTenant(t, testbed.SharedControlPlane(t))
	_, u := startDev(t, c.name, "--kubeconfig", c.plane.Kubeconfig)
	groups := map[string]*user{}
	for _, zone := range zones {
		groups[zone] = &user{t: t, server: u.server, group: c.name + "-" + zone}
		u.run("apply", "-f", u.file(fmt.Sprintf("{metadata: {name: %s}, spec: {zone: %[1]s, autoscaling: {min_node_count: 3, max_node_count: 10}, "+
			"template: {%s, metadata: {labels: {%s: %s}}}}}", groups[zone].group, smallNodes, tenantLabel, c.name)))
		c.cleanUpNodesOf(groups[zone].group)
		groups[zone].awaitRollout()
	}
	front := c.asking("front", corev1.ResourceCPU, "3")
	front.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1))}}
	c.serve(9, front)

	u.run("sim", "outage", "--zone", groups["a"].group, "--for", "25m")

	awaitTrue(t, "nine pods outside the dead zone", func() bool {
		return len(slices.DeleteFunc(c.pods("front"), func(pod corev1.Pod) bool {
			return !podServes(&pod) || strings.HasPrefix(pod.Spec.NodeName, groups["a"].group)
		})) == 9
	})
	assert.Empty(t, groups["a"].targets())
	assert.Len(t, append(groups["b"].nodes(), groups["c"].nodes()...), 9)
}

func TestPlaceholdersAreHeadroomAndPodsBelowTheCutoffAreNot(t *testing.T) {
	t.Parallel()
	d := install(t)
	withPriority := func(app string, priority int) corev1.PodTemplateSpec {
		template := d.asking(app, corev1.ResourceCPU, "3")
		template.Spec.PriorityClassName = d.name + "-" + app
		d.applyManifests(fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: %d}", template.Spec.PriorityClassName, priority))
		return template
	}
	d.autoscale("", "max_node_count: 5, scale_in_delay: 1s", smallNodes)
	d.runReplicas(3, withPriority("filler", -11))
	d.awaitSaying("Its priority is -11, and no group grows for a pod below -10", "why", d.podOf("filler"))
	d.serve(1, withPriority("placeholder", -10))
	preempted := d.pods("placeholder")[0].UID

	d.serve(1, d.asking("web", corev1.ResourceCPU, "3"))

	d.awaitServing("placeholder", 1)
	assert.NotEqual(t, preempted, d.pods("placeholder")[0].UID)
	assert.Len(t, d.events("NodeRequested"), 2)

	d.kubectl("delete", "deployment", "web", "placeholder")
	d.awaitNodeCount(0)
	assert.Len(t, d.events("NodeRequested"), 2)
}
