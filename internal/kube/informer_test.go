package kube_test

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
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
