package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
)

const (
	// tenantLabel is on the nodes of all of a test's groups. No other test's pod selects them, so none makes them grow.
	tenantLabel = "example.com/tenant"
	smallNodes  = "resources: {platform: cpu-d3, preset: 4vcpu-16gb}"
	gpuNodes    = "resources: {platform: gpu-h100-sxm, preset: 1gpu-16vcpu-200gb}, gpu_settings: {drivers_preset: cuda12.8}"
)

// autoscale declares the group whose name ends so, and returns its user. Settings, template and more of the spec are YAML in flow style.
func (d *installation) autoscale(suffix, settings, template string, more ...string) *user {
	d.t.Helper()
	u := &user{t: d.t, server: d.server, group: d.name + suffix}
	u.run("apply", "-f", u.file(fmt.Sprintf(
		"{metadata: {name: %s}, spec: {autoscaling: {%s}, template: {%s, metadata: {labels: {%s: %s}}}, %s}}",
		u.group, settings, template, tenantLabel, d.name, strings.Join(more, ", "))))
	d.cleanUpNodesOf(u.group)
	return u
}

func (c *tenant) cleanUpNodesOf(group string) {
	c.t.Cleanup(func() {
		ours := metav1.ListOptions{LabelSelector: groupLabel + "=" + group}
		assert.NoError(c.t, c.client.CoreV1().Nodes().DeleteCollection(context.WithoutCancel(c.t.Context()), metav1.DeleteOptions{}, ours))
	})
}

// asking returns a pod that may run on any of the tenant's groups.
func (c *tenant) asking(app string, name corev1.ResourceName, amount string) corev1.PodTemplateSpec {
	template, wanted := c.podTemplate(app), corev1.ResourceList{name: resource.MustParse(amount)}
	template.Spec.NodeSelector = map[string]string{tenantLabel: c.name}
	template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: wanted, Limits: wanted}
	return template
}

func (c *tenant) autoscalerEvents() []corev1.Event {
	c.t.Helper()
	list, err := c.client.CoreV1().Events(c.name).List(c.t.Context(), metav1.ListOptions{FieldSelector: "source=drover-autoscaler"})
	require.NoError(c.t, err)
	return list.Items
}

func (c *tenant) awaitEvent(pod, text string) {
	c.t.Helper()
	testbed.Await(c.t, fmt.Sprintf("an Event of %s to say %q", pod, text), func(context.Context) error {
		var messages []string
		for _, event := range c.autoscalerEvents() {
			if event.InvolvedObject.Name == pod {
				messages = append(messages, event.Message)
			}
		}
		if !slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(message, text) }) {
			return fmt.Errorf("they say %q", messages)
		}
		return nil
	})
}

func TestAPodGetsANodeOfTheGroupThatSuitsIt(t *testing.T) {
	t.Parallel()
	d := install(t)
	gpu := d.autoscale("-gpu", "max_node_count: 3", gpuNodes)
	first, second := d.autoscale("-a", "max_node_count: 3, priority: 9", smallNodes), d.autoscale("-b", "max_node_count: 3", smallNodes)
	groupOf := func(app string) string {
		d.awaitServing(app, 1)
		return d.kubeNode(d.pods(app)[0].Spec.NodeName).Labels[groupLabel]
	}

	d.createPod("train", d.asking("train", "nvidia.com/gpu", "1"))

	assert.Equal(t, gpu.group, groupOf("train"))
	why := "not " + first.group + ": a node offers no nvidia.com/gpu, and the pod asks for 1"
	d.awaitEvent("train", why)
	assert.Contains(t, d.kubectl("describe", "pod", "train"), "TriggeredScaleUp")
	assert.Contains(t, strings.Join(strings.Fields(gpu.run("describe", gpu.group)), " "), "target changed from 0 to 1 for pending "+d.name+"/train; "+why)

	// Two light preferences outweigh a heavier one, and the group's priority.
	prefer := func(weight int32, u *user) corev1.PreferredSchedulingTerm {
		return corev1.PreferredSchedulingTerm{Weight: weight, Preference: corev1.NodeSelectorTerm{MatchExpressions: labelIn(groupLabel, u.group)}}
	}
	choosy := d.asking("choosy", corev1.ResourceCPU, "3")
	choosy.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution:  nodesWith(groupLabel, first.group, second.group),
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{prefer(50, first), prefer(30, second), prefer(30, second)},
	}}
	d.createPod("choosy", choosy)

	assert.Equal(t, second.group, groupOf("choosy"))
	d.awaitEvent("choosy", "not "+first.group+": its preferred affinity scores 50 against 60")

	d.createPod("huge", d.asking("huge", "nvidia.com/gpu", "2"))

	d.awaitEvent("huge", "not "+gpu.group+": a node offers 1 nvidia.com/gpu, and the pod asks for 2")
	assert.Empty(t, first.events("NodeRequested"))
	second.onlyEvent("NodeRequested")
	gpu.onlyEvent("NodeRequested")
}

func labelIn(key string, values ...string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}
}

func nodesWith(key string, values ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: labelIn(key, values...)}}}
}

func TestFiveHundredPodsGetAHundredNodesWhichGoAgainWithinTheBudget(t *testing.T) {
	t.Parallel()
	d := install(t)
	const settings = "max_node_count: 200, scale_in_delay: 1s, mode: "
	d.autoscale("", settings+"ONLY_SCALE_OUT", smallNodes)

	_, err := d.client.AppsV1().Deployments(d.name).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: workload},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(500)), Selector: appSelector(workload), Template: d.asking(workload, corev1.ResourceCPU, "800m")},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	d.kubectl("rollout", "status", "deployment", workload)
	d.awaitRollout()
	assert.Len(t, d.events("NodeRequested"), 100)
	d.assertAtRest(100)

	const pods, mayBeAway = 40, 8
	// The pods that are left each have a node to themselves, so most have to be evicted.
	onePerNode := map[string]string{}
	for _, pod := range d.pods(workload) {
		onePerNode[pod.Spec.NodeName] = pod.Name
	}
	d.kubectl(slices.Concat([]string{"annotate", "pods"}, slices.Sorted(maps.Values(onePerNode))[:pods], []string{corev1.PodDeletionCost + "=1"})...)
	d.kubectl("scale", "deployment", workload, fmt.Sprint("--replicas=", pods))
	d.awaitServing(workload, pods)
	d.kubectl("create", "poddisruptionbudget", workload, "--selector=app="+workload, fmt.Sprint("--max-unavailable=", mayBeAway))
	witness := d.startWitness()

	d.autoscale("", settings+"ON", smallNodes)

	// A node with fewer than three pods is under half requested.
	awaitTrue(t, "the group to shrink", func() bool { return len(d.kubeNodes()) <= pods/3 })
	d.autoscale("", settings+"OFF", smallNodes)
	d.awaitRollout()
	d.awaitServing(workload, pods)
	seen := witness.testify()
	assert.GreaterOrEqual(t, seen.fewestServingPods, pods-mayBeAway, "the budget")
	assert.Greater(t, seen.podsEvicted, mayBeAway, "pods evicted")
	assert.Empty(t, seen.podsDeleted, "pods that left without an eviction")
	assert.Empty(t, seen.podsStranded, "pods that lost their Node")
	assert.Zero(t, seen.nodesAdded, "nodes added")
	d.assertAtRest(100 - seen.nodesDeleted)
}

func TestAPodThatLandsBeforeTheCordonKeepsItsNode(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.services["drainer"].Terminate(t)
	d.autoscale("", "max_node_count: 1, initial_node_count: 1, scale_in_delay: 0s", smallNodes)
	awaitTrue(t, "the empty node's retirement", func() bool { return len(d.events("NodeRetired")) > 0 })
	node := d.nodeNames()[0]
	d.pin(node)

	d.services["drainer"].start()

	awaitTrue(t, "the removal to be called off", func() bool { return len(d.events("NodeUncordoned")) > 0 })
	assert.Contains(t, d.onlyEvent("RemovalCalledOff").GetEvent().GetRemovalCalledOff().GetReason(), "karpenter.sh/do-not-disrupt")
	d.awaitRollout()
	d.assertAtRest(1)
	d.awaitServing("pin", 1)
}
