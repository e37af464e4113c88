package kubetest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var nodeStatusTests = map[string]func(scene){
	"a report replaces the status and leaves the spec": func(s scene) {
		name := s.addNode("a").Name
		report := func(edit func(*corev1.Node)) *corev1.Node {
			s.eventually(func(t *assert.CollectT) {
				node := s.getNode(t, name).DeepCopy()
				edit(node)
				assert.NoError(t, s.Cluster.ReportNodeStatus(s.t.Context(), node))
			})
			return s.getNode(s.t, name)
		}
		deadlock := corev1.NodeCondition{Type: "KernelDeadlock", Status: corev1.ConditionTrue}
		node := report(func(node *corev1.Node) {
			node.Status.Conditions, node.Status.NodeInfo.BootID = append(node.Status.Conditions, deadlock), "second"
			cordon(node)
		})
		require.Contains(s.t, node.Status.Conditions, deadlock)
		require.Equal(s.t, "second", node.Status.NodeInfo.BootID)
		require.False(s.t, node.Spec.Unschedulable)

		node = report(func(node *corev1.Node) { node.Status.Conditions = node.Status.Conditions[:1] })
		require.NotContains(s.t, node.Status.Conditions, deadlock)
	},

	"a report needs the Node at the version that was read": func(s scene) {
		stale := s.addNode("a").DeepCopy()
		s.patchNode(stale.Name, cordon)
		requireError(s.t, s.Cluster.ReportNodeStatus(s.t.Context(), stale), apierrors.IsConflict)
		stale.ResourceVersion = ""
		requireError(s.t, s.Cluster.ReportNodeStatus(s.t.Context(), stale), apierrors.IsConflict)

		missing := s.newNode("b")
		missing.ResourceVersion = "1"
		requireError(s.t, s.Cluster.ReportNodeStatus(s.t.Context(), missing), apierrors.IsNotFound)
	},
}
