package kube_test

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/kube"
)

func listedNode(name string, uid types.UID) corev1.Node {
	return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid, ResourceVersion: "1"}}
}

func TestAWatchMakesUpForWhatItMissed(t *testing.T) {
	lists := [][]corev1.Node{
		{listedNode("kept", "kept"), listedNode("deleted", "deleted"), listedNode("replaced", "first")},
		{listedNode("kept", "kept"), listedNode("replaced", "second")},
	}
	var listed atomic.Int32
	cluster := connect(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case !query.Has("watch"):
			assert.NoError(t, json.NewEncoder(w).Encode(corev1.NodeList{Items: lists[listed.Add(1)-1]}))
		case listed.Load() == 1:
			w.WriteHeader(http.StatusGone)
		default:
			<-r.Context().Done()
		}
	})

	var mu sync.Mutex
	var heard []string
	nodes, err := cluster.WatchNodes(t.Context(), func(before, after *corev1.Node) {
		mu.Lock()
		defer mu.Unlock()
		if before != nil {
			heard = append(heard, "-"+string(before.UID))
		}
		if after != nil {
			heard = append(heard, "+"+string(after.UID))
		}
	})
	require.NoError(t, err)

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		mu.Lock()
		defer mu.Unlock()
		assert.ElementsMatch(t, []string{"+kept", "+deleted", "+first", "-deleted", "-first", "+second"}, heard)
	}, 20*time.Second, 10*time.Millisecond)
	require.Nil(t, nodes.Get("deleted"))
}

func TestAWatchOutlastsAFailingCluster(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var failures atomic.Int32
	cluster := connect(t, func(w http.ResponseWriter, _ *http.Request) {
		if failures.Add(1) == 3 {
			cancel()
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})

	_, err := cluster.WatchPods(ctx, nil)

	require.ErrorIs(t, err, context.Canceled)
}

// servePods answers lists through page, and tells of the resource version that each watch starts from.
func servePods(t *testing.T, page func(token string) any) (kube.Cluster, <-chan string) {
	watchedFrom := make(chan string, 2)
	return connect(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case query.Has("watch"):
			watchedFrom <- query.Get("resourceVersion")
			<-r.Context().Done()
		default:
			assert.Equal(t, "500", query.Get("limit"))
			assert.Empty(t, query.Get("resourceVersion"), "the API server would ignore the limit")
			answer := page(query.Get("continue"))
			if status, failed := answer.(metav1.Status); failed {
				w.WriteHeader(int(status.Code))
			}
			assert.NoError(t, json.NewEncoder(w).Encode(answer))
		}
	}), watchedFrom
}

func replica(name, track string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"track": track}, Annotations: map[string]string{"unread": "text"},
			OwnerReferences: []metav1.OwnerReference{{UID: "web", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: "node-of-" + name, Tolerations: []corev1.Toleration{{Key: track}}},
	}
}

func TestAWatchListsInPagesEvenAfterOneHasExpired(t *testing.T) {
	var firstPages atomic.Int32
	cluster, watchedFrom := servePods(t, func(token string) any {
		switch {
		case token == "" && firstPages.Add(1) == 1:
			return corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "5", Continue: "old"}, Items: []corev1.Pod{replica("gone", "stable")}}
		case token == "old":
			expired := apierrors.NewResourceExpired("too old").Status()
			expired.APIVersion, expired.Kind = "v1", "Status"
			return expired
		case token == "":
			return corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "new"}, Items: []corev1.Pod{replica("a", "stable")}}
		default:
			return corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: []corev1.Pod{replica("b", "stable")}}
		}
	})

	pods, err := cluster.WatchPods(t.Context(), nil)

	require.NoError(t, err)
	require.ElementsMatch(t, []*corev1.Pod{kube.PodRule.Trim(new(replica("a", "stable"))), kube.PodRule.Trim(new(replica("b", "stable")))}, pods.All())
	require.Equal(t, "7", <-watchedFrom)
}

func TestCachedSiblingsShareOnlyWhatIsEqual(t *testing.T) {
	listed := []corev1.Pod{replica("a", "stable"), replica("b", "stable"), replica("c", "canary"), replica("d", "stable")}
	cluster, _ := servePods(t, func(string) any { return corev1.PodList{Items: listed} })

	pods, err := cluster.WatchPods(t.Context(), nil)

	require.NoError(t, err)
	for _, pod := range listed {
		require.Equal(t, kube.PodRule.Trim(&pod), pods.Get(pod.Name))
	}
	require.Equal(t, reflect.ValueOf(pods.Get("a").Labels).Pointer(), reflect.ValueOf(pods.Get("b").Labels).Pointer())
	require.Same(t, &pods.Get("a").OwnerReferences[0], &pods.Get("c").OwnerReferences[0])
}
