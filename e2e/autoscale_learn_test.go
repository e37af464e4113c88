package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/e2e/testbed"
)

// awaitSaying waits until a command prints the text, however its lines are wrapped.
func (u *user) awaitSaying(text string, args ...string) {
	u.t.Helper()
	testbed.Await(u.t, fmt.Sprintf("drover %v to say %q", args, text), func(context.Context) error {
		r := u.try(args...)
		if said := strings.Join(strings.Fields(r.stdout+r.stderr), " "); !strings.Contains(said, text) {
			return fmt.Errorf("it says: %s", said)
		}
		return nil
	})
}

func (u *user) targets() (sizes []int64) {
	u.t.Helper()
	for _, record := range u.events("TargetChanged") {
		sizes = append(sizes, record.GetEvent().GetTargetChanged().GetTo())
	}
	return sizes
}

func (u *user) awaitNodeCount(count int) {
	u.t.Helper()
	awaitTrue(u.t, fmt.Sprint(u.group, " to have ", count, " nodes"), func() bool { return len(u.nodes()) == count })
}

// podOf names an app's first pod for `drover why`.
func (c *tenant) podOf(app string) string {
	c.t.Helper()
	awaitTrue(c.t, "a pod of "+app, func() bool { return len(c.pods(app)) > 0 })
	return "pod/" + c.name + "/" + c.pods(app)[0].Name
}

func selecting(template corev1.PodTemplateSpec, key, value string) corev1.PodTemplateSpec {
	template.Spec.NodeSelector[key] = value
	return template
}

func TestOneNodeShowsWhatALimitRangeMakesADaemonSetRequest(t *testing.T) {
	t.Parallel()
	d := install(t, "autoscaler: {scheduler_timeout: 5s}")
	d.applyManifests("{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}")
	agent := d.asking("agent", corev1.ResourceCPU, "0")
	agent.Spec.Containers[0].Resources, agent.Spec.PriorityClassName = corev1.ResourceRequirements{}, "system-node-critical"
	d.runEverywhere(agent)
	d.autoscale("", "max_node_count: 3, scale_in_delay: 1s", smallNodes)

	d.runReplicas(1, d.asking("wide", corev1.ResourceCPU, "3500m"))

	d.awaitEvents("NodeDeleted", 1)
	const why = "a node offers 3 cpu after DaemonSets, and the pod asks for 3500m"
	d.awaitEvent(d.pods("wide")[0].Name, why)
	d.awaitSaying(why, "describe", d.group)
	d.services["autoscaler"].Terminate(t)
	d.services["autoscaler"].start()
	d.createPod("next", d.asking("next", corev1.ResourceCPU, "3200m"))
	d.awaitSaying("a node offers 3 cpu after DaemonSets, and the pod asks for 3200m", "why", d.podOf("next"))
	assert.Equal(t, []int64{1, 0}, d.targets())
}

func TestAGroupOfArmNodesGrowsForArmPodsAndNotForOthers(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.prepareNodes(func(_ context.Context, node *corev1.Node) error {
		node.Labels[corev1.LabelArchStable] = "arm64"
		return nil
	})
	d.autoscale("", "min_node_count: 1, max_node_count: 5", smallNodes, prepared)

	d.runReplicas(1, selecting(d.asking("x86", corev1.ResourceCPU, "1"), corev1.LabelArchStable, "amd64"))
	d.serve(2, selecting(d.asking("arm", corev1.ResourceCPU, "3"), corev1.LabelArchStable, "arm64"))

	d.awaitSaying("a node lacks the label kubernetes.io/arch=amd64", "why", d.podOf("x86"))
	assert.Equal(t, []int64{2}, d.targets())
}

func TestAnAttachLimitMakesAGroupGrowAndKeepsBothNodes(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.prepareNodes(func(ctx context.Context, node *corev1.Node) error { return d.limitVolumes(ctx, node, 2) })
	d.autoscale("", "min_node_count: 1, max_node_count: 3, scale_in_delay: 1s", smallNodes, prepared)

	for i := range 3 {
		app := fmt.Sprint("db", i)
		d.serve(1, d.mounting(d.asking(app, corev1.ResourceCPU, "200m"), app, 1))
	}

	for _, node := range d.nodeNames() {
		d.awaitSaying("fits on no other node", "why", node)
	}
	assert.Equal(t, []int64{2}, d.targets())
}

func TestPodsWithClaimsGetNodesFromZeroAndGiveThemBack(t *testing.T) {
	t.Parallel()
	d := install(t, variedCatalog)
	d.prepareNodes(func(ctx context.Context, node *corev1.Node) error { return d.publishDevices(ctx, node, 4) })
	plain := d.autoscale("-plain", "max_node_count: 3", smallNodes)
	d.autoscale("", "max_node_count: 5, scale_in_delay: 1s", deviceNodes, prepared)
	d.createPod("other", d.claiming(d.asking("other", corev1.ResourceCPU, "100m"), 1, "b200"))

	// The catalog promises two devices.
	d.serve(1, d.claiming(d.asking("pair", corev1.ResourceCPU, "100m"), 2, "h100"))
	d.kubectl("delete", "deployment", "pair")
	d.awaitEvents("NodeDeleted", 1)
	// The node had four.
	d.serve(2, d.claiming(d.asking("triple", corev1.ResourceCPU, "100m"), 3, "h100"))
	d.kubectl("scale", "deployment", "triple", "--replicas=1")
	d.awaitEvents("NodeDeleted", 2)

	d.awaitServing("triple", 1)
	assert.Len(t, d.events("NodeRequested"), 3)
	assert.Empty(t, plain.targets())
	d.awaitEvent("other", "no group can grow for this pod")
}

func TestAPodWithAClaimMovesToANodeThatHasADeviceFree(t *testing.T) {
	t.Parallel()
	d := install(t, variedCatalog)
	d.prepareNodes(func(ctx context.Context, node *corev1.Node) error { return d.publishDevices(ctx, node, 2) })
	const settings = "max_node_count: 3, initial_node_count: 3, scale_in_delay: 1s, scale_in_threshold_percent: 60, mode: "
	d.autoscale("", settings+"OFF", deviceNodes, prepared)
	d.awaitRollout()
	d.serve(3, d.claiming(d.asking("train", corev1.ResourceCPU, "1"), 1, "h100"))

	d.autoscale("", settings+"ON", deviceNodes, prepared)

	d.awaitEvents("NodeDeleted", 1)
	d.awaitSaying("fits on no other node", "describe", d.group)
	d.awaitServing("train", 3)
	assert.Equal(t, []int64{2}, d.targets())
}
