package kubetest

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/kube"
)

var teamTaint = corev1.Taint{Key: "team", Value: "ml", Effect: corev1.TaintEffectNoSchedule}

func cordon(node *corev1.Node) { node.Spec.Unschedulable = true }

var nodeTests = map[string]func(scene){
	"the version is major and minor": func(s scene) {
		version, err := s.Cluster.Version(s.t.Context())
		require.NoError(s.t, err)
		require.Regexp(s.t, `^1\.\d+$`, version)
	},

	"a call whose context has ended does nothing": func(s scene) {
		ctx, cancel := context.WithCancel(s.t.Context())
		cancel()
		require.ErrorIs(s.t, s.Cluster.CreateNode(ctx, s.newNode("a")), context.Canceled)
		_, err := s.Cluster.GetNode(s.t.Context(), s.newNode("a").Name)
		requireError(s.t, err, apierrors.IsNotFound)
	},

	"a Node is registered once, with its status": func(s scene) {
		given := s.newNode("a")
		require.NoError(s.t, s.Cluster.CreateNode(s.t.Context(), given))
		require.Equal(s.t, s.newNode("a"), given, "the caller's Node has changed")

		node := s.getNode(s.t, given.Name)
		require.NotEmpty(s.t, node.UID)
		require.NotEmpty(s.t, node.ResourceVersion)
		require.False(s.t, node.CreationTimestamp.IsZero())
		require.Equal(s.t, given.Spec.ProviderID, node.Spec.ProviderID)
		require.Equal(s.t, "16Gi", node.Status.Allocatable.Memory().String())
		requireError(s.t, s.Cluster.CreateNode(s.t.Context(), given), apierrors.IsAlreadyExists)
	},

	"an invalid Node is refused": func(s scene) {
		requireError(s.t, s.Cluster.CreateNode(s.t.Context(), s.newNode("Not_A_Name")), apierrors.IsInvalid)
		name := s.addNode("a").Name
		for _, spoil := range []func(*corev1.Node){
			func(node *corev1.Node) { node.Labels["team"] = "two words" },
			func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{teamTaint, teamTaint} },
			func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{{Key: "team"}} },
		} {
			requireError(s.t, kube.EditNode(s.t.Context(), s.Cluster, s.getNode(s.t, name), spoil), apierrors.IsInvalid)
		}
	},

	"a missing Node is not found": func(s scene) {
		node := s.newNode("a")
		node.UID, node.ResourceVersion = "gone", "1"
		_, err := s.Cluster.GetNode(s.t.Context(), node.Name)
		requireError(s.t, err, apierrors.IsNotFound)
		requireError(s.t, s.Cluster.PatchNode(s.t.Context(), node, node), apierrors.IsNotFound)
		requireError(s.t, s.Cluster.DeleteNode(s.t.Context(), node), apierrors.IsNotFound)
	},

	"a patch sets and removes its four fields and no others": func(s scene) {
		before := s.addNode("a")
		s.patchNode(before.Name, func(node *corev1.Node) {
			node.Labels["team"], node.Annotations["note"] = "ml", "kept"
			node.Spec.Taints, node.Spec.Unschedulable = []corev1.Taint{teamTaint}, true
			node.Spec.ProviderID, node.Status.Allocatable = "sim://other", nil
		})
		node := s.getNode(s.t, before.Name)
		require.Equal(s.t, "ml", node.Labels["team"])
		require.Equal(s.t, "kept", node.Annotations["note"])
		require.Contains(s.t, node.Spec.Taints, teamTaint)
		require.True(s.t, node.Spec.Unschedulable)
		require.Equal(s.t, before.Spec.ProviderID, node.Spec.ProviderID)
		require.Equal(s.t, before.Status.Allocatable, node.Status.Allocatable)
		require.NotContains(s.t, before.Labels, "team", "an object that was handed out has changed")

		s.patchNode(before.Name, func(node *corev1.Node) {
			delete(node.Labels, "team")
			delete(node.Annotations, "note")
			node.Spec.Taints, node.Spec.Unschedulable = nil, false
		})
		node = s.getNode(s.t, before.Name)
		require.Equal(s.t, before.Labels, node.Labels)
		require.NotContains(s.t, node.Annotations, "note")
		require.NotContains(s.t, node.Spec.Taints, teamTaint)
		require.False(s.t, node.Spec.Unschedulable)
	},

	"a patch from an old version or none conflicts": func(s scene) {
		stale := s.addNode("a").DeepCopy()
		s.patchNode(stale.Name, func(node *corev1.Node) { node.Labels["team"] = "ml" })
		cordoned := stale.DeepCopy()
		cordon(cordoned)

		requireError(s.t, s.Cluster.PatchNode(s.t.Context(), stale, cordoned), apierrors.IsConflict)
		stale.ResourceVersion = ""
		requireError(s.t, s.Cluster.PatchNode(s.t.Context(), stale, cordoned), apierrors.IsConflict)
		require.False(s.t, s.getNode(s.t, stale.Name).Spec.Unschedulable)
	},

	"an empty patch makes no new version": func(s scene) {
		name := s.addNode("a").Name
		s.eventually(func(t *assert.CollectT) {
			node := s.getNode(t, name)
			require.NoError(t, s.Cluster.PatchNode(s.t.Context(), node, node))
			assert.Equal(t, node.ResourceVersion, s.getNode(t, name).ResourceVersion)
		})
	},

	"a delete spares a later Node of the same name": func(s scene) {
		first := s.addNode("a")
		require.NoError(s.t, s.Cluster.DeleteNode(s.t.Context(), first))
		second := s.addNode("a")

		requireError(s.t, s.Cluster.DeleteNode(s.t.Context(), first), apierrors.IsConflict)
		require.Equal(s.t, second.UID, s.getNode(s.t, second.Name).UID)
	},
}
