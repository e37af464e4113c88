package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

func TestSystemLabelsAreOnANodeBeforeItTakesPods(t *testing.T) {
	t.Parallel()
	d := install(t)
	wanted := map[string]string{
		"node-role.kubernetes.io/worker": "", "node-restriction.kubernetes.io/pci": "true", "topology.kubernetes.io/region": "eu-north1",
		"node.kubernetes.io/lifecycle": "spot", "app.kubernetes.io/part-of": "x", "kueue.x-k8s.io/flavor": "a",
	}
	written, err := json.Marshal(wanted)
	require.NoError(t, err)
	apply := func(field string) result {
		return d.try("apply", "-f", d.file(fmt.Sprintf(`{metadata: {name: %s}, spec: {autoscaling: {max_node_count: 1},
  template: {resources: {platform: cpu-d3, preset: 4vcpu-16gb}, %s}}}`, d.group, fmt.Sprintf(field, written))))
	}
	misplaced := apply("metadata: {labels: %s}")
	assert.Contains(t, misplaced.stdout+misplaced.stderr, "template.system_labels")

	versions, err := d.client.CoreV1().Nodes().Watch(t.Context(), d.ownNodes())
	require.NoError(t, err)
	defer versions.Stop()
	require.Zero(t, apply("system_labels: %s").exitCode)
	pod := d.podTemplate("picky")
	pod.Spec.NodeSelector = wanted
	d.createPod("picky", pod)
	d.awaitServing("picky", 1)

	for event := range versions.ResultChan() {
		node := event.Object.(*corev1.Node)
		if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == kube.LabelsPendingTaint.Key }) {
			assert.Subset(t, node.Labels, wanted, "the first version of the Node that is open to pods")
			return
		}
	}
	t.Error("the watch ended early")
}
