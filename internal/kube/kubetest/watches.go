package kubetest

import (
	"context"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
	podrules "github.com/drover-project/drover/internal/rules/pods"
)

type object interface {
	comparable
	metav1.Object
}

// follower is a cache with what its handler has heard of one object.
type follower[T object] struct {
	kube.Cache[T]
	scene scene
	key   string

	mu    sync.Mutex
	heard T
}

// follow also checks that each change starts where the last one ended.
func follow[T object](s scene, key string, watch func(context.Context, kube.Handler[T]) (kube.Cache[T], error)) *follower[T] {
	s.t.Helper()
	f := &follower[T]{scene: s, key: key}
	var none T
	var gaps int
	isMine := func(o T) bool { return o != none && (o.GetName() == key || o.GetNamespace()+"/"+o.GetName() == key) }
	cache, err := watch(s.t.Context(), func(before, after T) {
		if !isMine(before) && !isMine(after) {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		// A deletion has a version of its own.
		if f.heard == none && before != none || after != none && versionOf(before) != versionOf(f.heard) {
			gaps++
		}
		f.heard = after
	})
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		assert.Zero(s.t, gaps, "changes whose before was not the last after")
	})
	f.Cache = cache
	return f
}

func versionOf[T object](o T) string {
	var none T
	if o == none {
		return ""
	}
	return o.GetResourceVersion()
}

func (f *follower[T]) lastHeard() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.heard
}

// await returns the object once the handler has heard of a version that passes the check.
func (f *follower[T]) await(check func(T) bool) (heard T) {
	f.scene.t.Helper()
	f.scene.eventually(func(t *assert.CollectT) {
		heard = f.lastHeard()
		require.NotNil(t, heard)
		assert.True(t, check(heard))
	})
	require.NotNil(f.scene.t, f.Get(f.key), "the handler is ahead of the cache")
	return heard
}

func (f *follower[T]) awaitAny() T { return f.await(func(T) bool { return true }) }

func (f *follower[T]) awaitGone(index string) {
	f.scene.t.Helper()
	f.scene.eventually(func(t *assert.CollectT) { assert.Nil(t, f.lastHeard()) })
	require.Nil(f.scene.t, f.Get(f.key))
	require.Empty(f.scene.t, f.Indexed(index))
}

func names[T object](objects []T) []string {
	var all []string
	for _, o := range objects {
		all = append(all, o.GetName())
	}
	return all
}

var watchTests = map[string]func(scene){
	"a watch returns with what exists": func(s scene) {
		a, b := s.addNode("a"), s.addNode("b")
		s.addNode("deeper-c")

		// A real cluster may answer the first list from a cache that is a moment behind.
		s.eventually(func(t *assert.CollectT) {
			nodes := follow(s, a.Name, s.Cluster.WatchNodes)
			assert.NotNil(t, nodes.lastHeard())
			assert.ElementsMatch(t, []string{a.Name, b.Name}, names(nodes.Indexed(s.name)))
			assert.Len(t, nodes.Indexed(s.name+"-deeper"), 1)
			assert.Nil(t, nodes.Get(s.name+"-missing"))
		})
	},

	"a watch whose context has ended fails": func(s scene) {
		ctx, cancel := context.WithCancel(s.t.Context())
		cancel()
		_, err := s.Cluster.WatchNodes(ctx, nil)
		require.ErrorIs(s.t, err, context.Canceled)
	},

	"a watch follows a Node": func(s scene) {
		nodes := follow(s, s.newNode("a").Name, s.Cluster.WatchNodes)
		whole := s.addNode("a")
		s.patchNode(whole.Name, cordon)

		node := nodes.await(func(node *corev1.Node) bool { return node.Spec.Unschedulable })
		require.Equal(s.t, kube.NodeRule.Trim(node), node)
		require.Equal(s.t, whole.Status.Allocatable, node.Status.Allocatable)
		require.NotEmpty(s.t, whole.Status.NodeInfo.KubeletVersion)

		// A patch that starts from the cache loses nothing that the cache lacks.
		require.NoError(s.t, kube.EditNode(s.t.Context(), s.Cluster, node, func(node *corev1.Node) { node.Spec.Unschedulable = false }))
		require.Equal(s.t, whole.Status.NodeInfo, s.getNode(s.t, whole.Name).Status.NodeInfo)

		require.NoError(s.t, s.Cluster.DeleteNode(s.t.Context(), node))
		nodes.awaitGone(s.name)
	},

	"a watch follows a pod to its node": func(s scene) {
		pods := follow(s, s.name+"/web", s.Cluster.WatchPods)
		given := s.newPod("web")
		given.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true", "note": "dropped"}
		s.Create(s.t, given)
		pod := pods.awaitAny()
		isMine := func(other *corev1.Pod) bool { return other.UID == pod.UID }
		require.True(s.t, slices.ContainsFunc(pods.Indexed(""), isMine))

		node := s.addNode("a")
		pod = pods.await(func(pod *corev1.Pod) bool {
			return podrules.Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
		})
		require.Equal(s.t, []string{"web"}, names(pods.Indexed(node.Name)))
		require.False(s.t, slices.ContainsFunc(pods.Indexed(""), isMine))
		require.Equal(s.t, kube.PodRule.Trim(pod), pod)
		require.Equal(s.t, map[string]string{"karpenter.sh/do-not-disrupt": "true"}, pod.Annotations)

		require.NoError(s.t, s.evict(pod))
		pods.await(func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		require.NoError(s.t, s.Cluster.DeletePod(s.t.Context(), pod, 0))
		pods.awaitGone(node.Name)
	},

	"a watch follows a budget": func(s scene) {
		budgets := follow(s, s.name+"/guard", s.Cluster.WatchBudgets)
		given := s.newBudget("guard", atLeast("1"))
		s.Create(s.t, given)

		budget := budgets.awaitAny()
		require.Equal(s.t, kube.BudgetRule.Trim(budget), budget)
		require.Equal(s.t, given.Spec, budget.Spec)
		require.Equal(s.t, []string{"guard"}, names(budgets.Indexed(s.name)))

		s.Delete(s.t, given)
		budgets.awaitGone(s.name)
	},

	"a watch follows an attachment": func(s scene) {
		attachments := follow(s, s.name, s.Cluster.WatchAttachments)
		nodeName := s.newNode("a").Name
		given := &storagev1.VolumeAttachment{
			TypeMeta: metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "VolumeAttachment"}, ObjectMeta: metav1.ObjectMeta{Name: s.name},
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: "disks.example.com", NodeName: nodeName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("disk")},
			},
			Status: storagev1.VolumeAttachmentStatus{Attached: true},
		}
		s.Create(s.t, given)

		attachment := attachments.await(func(attachment *storagev1.VolumeAttachment) bool { return attachment.Status.Attached })
		require.Equal(s.t, kube.AttachmentRule.Trim(attachment), attachment)
		require.Equal(s.t, given.Spec.Source, attachment.Spec.Source)
		require.Equal(s.t, []string{s.name}, names(attachments.Indexed(nodeName)))

		s.Delete(s.t, given)
		attachments.awaitGone(nodeName)
	},

	"a watch follows a claim": func(s scene) {
		claims := follow(s, s.name+"/data", s.Cluster.WatchClaims)
		s.Create(s.t, &corev1.PersistentVolumeClaim{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, ObjectMeta: s.meta("data"),
			Spec: corev1.PersistentVolumeClaimSpec{
				VolumeName:  "disk",
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
			},
		})

		claim := claims.awaitAny()
		require.Equal(s.t, kube.ClaimRule.Trim(claim), claim)
		require.Equal(s.t, "disk", claim.Spec.VolumeName)
		require.Equal(s.t, []string{"data"}, names(claims.Indexed(s.name)))
	},
}
