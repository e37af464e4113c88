package kubetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	podrules "github.com/drover-project/drover/internal/rules/pods"
)

var podTests = map[string]func(scene){
	"a list has the whole pods of one node": func(s scene) {
		node, pod := s.runPod()
		require.Equal(s.t, node.Name, pod.Spec.NodeName)
		require.Equal(s.t, corev1.PodRunning, pod.Status.Phase)
		require.Equal(s.t, "pause", pod.Spec.Containers[0].Image)
		require.Empty(s.t, s.podsOn(s.t, s.newNode("other")))
	},

	"an evicted pod gets its own grace unless another is given": func(s scene) {
		node := s.addNode("a")
		s.Create(s.t, s.newPod("first"))
		s.Create(s.t, s.newPod("second"))
		pods := s.awaitPods(node, 2)

		require.NoError(s.t, s.Cluster.EvictPod(s.t.Context(), pods[0], nil))
		require.NoError(s.t, s.Cluster.EvictPod(s.t.Context(), pods[1], new(int64(600))))

		pods = s.podsOn(s.t, node)
		require.Equal(s.t, new(longGrace), pods[0].DeletionGracePeriodSeconds)
		require.Equal(s.t, new(int64(600)), pods[1].DeletionGracePeriodSeconds)
		require.WithinDuration(s.t, time.Now().Add(10*time.Minute), pods[1].DeletionTimestamp.Time, patience)
	},

	"a second delete can only shorten the grace": func(s scene) {
		node, pod := s.runPod()
		deleteWith := func(grace int64) []*corev1.Pod {
			require.NoError(s.t, s.Cluster.DeletePod(s.t.Context(), pod, grace))
			return s.podsOn(s.t, node)
		}
		first := deleteWith(900)[0]

		require.Equal(s.t, first.DeletionTimestamp, deleteWith(1200)[0].DeletionTimestamp)
		require.Equal(s.t, 5*time.Minute, first.DeletionTimestamp.Sub(deleteWith(600)[0].DeletionTimestamp.Time))
		require.Empty(s.t, deleteWith(0))
	},

	"a pod goes when its grace is over": func(s scene) {
		node, pod := s.runPod()
		require.NoError(s.t, s.Cluster.EvictPod(s.t.Context(), pod, new(int64(1))))
		s.awaitPods(node, 0)

		requireError(s.t, s.Cluster.EvictPod(s.t.Context(), pod, nil), apierrors.IsNotFound)
		requireError(s.t, s.Cluster.DeletePod(s.t.Context(), pod, 0), apierrors.IsNotFound)
	},

	"evictions and deletes spare a later pod of the same name": func(s scene) {
		node, first := s.runPod()
		require.NoError(s.t, s.Cluster.DeletePod(s.t.Context(), first, 0))
		s.Create(s.t, s.newPod(first.Name))
		s.awaitPods(node, 1)

		requireError(s.t, s.Cluster.EvictPod(s.t.Context(), first, nil), apierrors.IsConflict)
		requireError(s.t, s.Cluster.DeletePod(s.t.Context(), first, 0), apierrors.IsConflict)
		require.Nil(s.t, s.podsOn(s.t, node)[0].DeletionTimestamp)
	},

	"a replica is replaced away from a cordoned Node": func(s scene) {
		old := s.addNode("a")
		s.Create(s.t, s.newDeployment(1))
		pod := s.awaitPods(old, 1)[0]
		owner := metav1.GetControllerOf(pod)
		require.Equal(s.t, "apps/v1 ReplicaSet", owner.APIVersion+" "+owner.Kind)
		require.Equal(s.t, "web-"+pod.Labels["pod-template-hash"], owner.Name)

		s.patchNode(old.Name, cordon)
		require.NoError(s.t, s.Cluster.EvictPod(s.t.Context(), pod, nil))
		s.awaitUnschedulable()

		require.Equal(s.t, owner, metav1.GetControllerOf(s.awaitPods(s.addNode("b"), 1)[0]))
	},

	"a released pod gets a successor, which goes when the pod is taken back": func(s scene) {
		node := s.addNode("a")
		s.Create(s.t, s.newDeployment(1))
		pod := s.awaitPods(node, 1)[0]
		s.patchNode(node.Name, cordon)
		edit := func(change func(*corev1.Pod)) *corev1.Pod {
			before := s.podsOn(s.t, node)[0]
			after := before.DeepCopy()
			change(after)
			require.NoError(s.t, s.Cluster.PatchPod(s.t.Context(), before, after))
			requireError(s.t, s.Cluster.PatchPod(s.t.Context(), before, after), apierrors.IsConflict)
			return s.podsOn(s.t, node)[0]
		}
		require.True(s.t, podrules.IsReleased(edit(func(pod *corev1.Pod) { podrules.Release(pod, time.Now()) })))
		successor := s.awaitUnschedulable()

		kept := edit(podrules.TakeBack)
		require.Equal(s.t, []any{pod.Labels, pod.OwnerReferences}, []any{kept.Labels, kept.OwnerReferences})
		s.eventually(func(t *assert.CollectT) {
			require.NoError(t, s.Cluster.EachPod(s.t.Context(), func(other *corev1.Pod) { assert.NotEqual(t, successor.UID, other.UID) }))
		})
		require.Nil(s.t, s.podsOn(s.t, node)[0].DeletionTimestamp)
	},
	"a daemon pod comes back on a cordoned Node": func(s scene) {
		node := s.addNode("a")
		s.patchNode(node.Name, cordon)
		s.Create(s.t, s.newDaemonSet())
		first := s.awaitPods(node, 1)[0]
		require.Equal(s.t, "DaemonSet", metav1.GetControllerOf(first).Kind)
		require.Len(s.t, first.Spec.Tolerations, 6)
		require.Contains(s.t, first.Spec.Tolerations,
			corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})

		require.NoError(s.t, s.Cluster.DeletePod(s.t.Context(), first, 0))

		require.NotEqual(s.t, first.UID, s.awaitPods(node, 1)[0].UID)
	},

	"a pod that fits nowhere says why": func(s scene) {
		s.addNode("a")
		pod := s.newPod("large")
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("5")}
		s.Create(s.t, pod)

		scheduled := podrules.Condition(s.awaitUnschedulable(), corev1.PodScheduled)
		assert.Equal(s.t, corev1.ConditionFalse, scheduled.Status)
		assert.Regexp(s.t, `^0/\d+ nodes are available: .*1 Insufficient cpu`, scheduled.Message)
	},
}
