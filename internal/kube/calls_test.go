package kube_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/drover-project/drover/internal/kube"
)

func TestEvictionAsksOnceAndTellsABudgetFromOverload(t *testing.T) {
	for name, causes := range map[string][]metav1.StatusCause{
		"budget":   {{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget web is still being processed."}},
		"overload": nil,
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			cluster := connect(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				assert.Equal(t, "/api/v1/namespaces/shop/pods/web/eviction", r.URL.Path)
				assert.Equal(t, runtime.ContentTypeProtobuf, r.Header.Get("Content-Type"))
				status := apierrors.NewTooManyRequests("not now", 1).Status()
				status.APIVersion, status.Kind, status.Details.Causes = "v1", "Status", causes
				w.Header().Set("Content-Type", runtime.ContentTypeJSON)
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusTooManyRequests)
				assert.NoError(t, json.NewEncoder(w).Encode(status))
			})

			err := cluster.EvictPod(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}, nil)

			require.EqualValues(t, 1, requests.Load())
			require.Equal(t, name == "budget", errors.Is(err, kube.ErrRefusedByBudget), err)
			require.Equal(t, name == "overload", apierrors.IsTooManyRequests(err), err)
		})
	}
}

func TestNodePrefix(t *testing.T) {
	for name, want := range map[string]string{"gpu-a100-x7k2p": "gpu-a100", "a-b": "a", "master": "master", "": ""} {
		require.Equal(t, want, kube.NodePrefix(name))
	}
}
