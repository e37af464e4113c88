package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

// addExistingNode registers a Node as kubeadm's kubelets do, with no provider ID. Its label pool has the tenant's name.
func (c *tenant) addExistingNode(suffix string, more map[string]string) string {
	c.t.Helper()
	name := "old-" + c.name + "-" + suffix
	_, err := c.client.CoreV1().Nodes().Create(c.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: labels.Merge(more, labels.Set{"pool": c.name}), Annotations: map[string]string{testbed.KWOKAnnotation: "fake"},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.t.Cleanup(func() {
		assert.NoError(c.t, kube.IgnoreNotFound(c.client.CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{})))
	})
	awaitTrue(c.t, name+" to be ready", func() bool { return nodeServes(c.kubeNode(name)) })
	return name
}

func (d *installation) adoptingFile(size int, template string) string {
	return d.file(fmt.Sprintf(`{metadata: {name: %s}, spec: {fixed_node_count: %d, adopt: {node_selector: {pool: %[1]s}},
  template: {resources: {platform: cpu-d3, preset: 4vcpu-16gb}, metadata: {labels: {pool: %[1]s}}, %[3]s}}}`, d.group, size, template))
}

func TestExistingNodesAreAdoptedUndisturbedAndLeftToTheirOwnerAtTheirEnd(t *testing.T) {
	t.Parallel()
	d := install(t)
	old := []string{d.addExistingNode("a", nil), d.addExistingNode("b", nil)}
	master := d.addExistingNode("master", map[string]string{"node-role.kubernetes.io/control-plane": ""})
	d.kubectl("cordon", master)
	pod := d.podTemplate("first")
	pod.Spec.NodeSelector = map[string]string{"pool": d.name}
	d.createPod("first", pod)
	d.awaitServing("first", 1)
	running := d.pods("first")[0]

	plan := d.run("plan", "-f", d.adoptingFile(2, ""))
	assert.Regexp(t, old[0]+" +adopted as it is\n *"+old[1]+" +adopted as it is\n *"+master+" .*control plane", plan)
	assert.Empty(t, d.kubeNodes(), "a plan labels nothing")

	d.run("apply", "-f", d.adoptingFile(1, ""))
	assert.Equal(t, "AdoptionUnconfirmed", d.awaitWait("2 nodes and a target of 1").GetCode())
	d.run("apply", "-f", d.adoptingFile(2, ""))
	d.awaitRollout()
	assert.ElementsMatch(t, old, d.nodeNames())
	assert.Equal(t, atRest(2), countsOf(d.get().GetStatus()))
	assert.Empty(t, d.machines())
	assert.Equal(t, running.ResourceVersion, d.pods("first")[0].ResourceVersion)
	assert.NotContains(t, d.kubeNode(master).Labels, groupLabel)

	late := d.addExistingNode("late", nil)
	d.kubectl("delete", "pod", "first", "--wait=false")
	d.deploy(2, 1)
	d.run("apply", "-f", d.adoptingFile(2, "max_pods: 50"))
	d.awaitRollout()
	d.awaitServing(workload, 2)
	d.assertAtRest(2)
	assert.NotContains(t, d.nodeNames(), late, "the selector is matched once")
	for _, name := range old {
		node := d.kubeNode(name)
		assert.True(t, node.Spec.Unschedulable)
		assert.Contains(t, node.Annotations[kube.AnnotationReleased], "delete its Node")
		assert.Regexp(t, name+".*its machine is not Drover's", d.run("describe", d.group))
		assert.False(t, slices.ContainsFunc(d.pods(workload), func(pod corev1.Pod) bool { return pod.Spec.NodeName == name }))
	}

	d.kubectl("delete", "node", old[0])
	d.kubectl("uncordon", old[1])
	awaitTrue(t, "status to name them no more", func() bool { return len(d.get().GetStatus().GetWaitingFor()) == 0 })
	plan = d.run("plan", "-f", d.file(fmt.Sprintf(`{metadata: {name: other}, spec: {fixed_node_count: 1, adopt: {node_selector: {pool: %s}},
  template: {resources: {platform: cpu-d3, preset: 4vcpu-16gb}}}}`, d.name)))
	assert.Regexp(t, late+" +adopted as it is", plan)
	assert.Regexp(t, old[1]+" .*Drover has released it", plan)
	assert.Regexp(t, d.nodeNames()[0]+" .*a node of group "+d.group, plan)
}
