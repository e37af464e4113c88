package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/kube"
)

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// serve returns a kubeconfig whose context "test" leads to the handler, and which has no current context.
func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return writeFile(t, fmt.Sprintf(`
clusters: [{name: test, cluster: {server: %q}}]
contexts: [{name: test, context: {cluster: test}}]
`, server.URL))
}

func connect(t *testing.T, handler http.HandlerFunc) kube.Cluster {
	t.Helper()
	cluster, err := kube.Connect(kube.Options{Kubeconfig: serve(t, handler), Context: "test"})
	require.NoError(t, err)
	return cluster
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	kubeconfig := serve(t, http.NotFound)
	for want, opts := range map[string]kube.Options{
		"does not run in a cluster": {},
		"without a kubeconfig":      {Context: "test"},
		"no such file":              {Kubeconfig: kubeconfig + ".missing"},
		"selects no cluster":        {Kubeconfig: writeFile(t, "")},
		"staging":                   {Kubeconfig: kubeconfig, Context: "staging"},
		"use a positive number":     {Kubeconfig: kubeconfig, Context: "test", RequestsPerSecond: -1},
	} {
		_, err := kube.Connect(opts)
		require.ErrorContains(t, err, want)
	}
}

func TestOptionsShapeTheRequests(t *testing.T) {
	var requests atomic.Int32
	var userAgent atomic.Value
	kubeconfig := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		userAgent.Store(r.UserAgent())
		_, _ = w.Write([]byte(`{"major": "1", "minor": "31+", "gitVersion": "v1.31.4-vendor.2"}`))
	})
	cluster, err := kube.Connect(kube.Options{Kubeconfig: kubeconfig, Context: "test", UserAgent: "drainer", RequestsPerSecond: 1})
	require.NoError(t, err)
	require.Zero(t, requests.Load())

	version, err := cluster.Version(t.Context())
	require.NoError(t, err)
	require.Equal(t, "1.31", version)
	require.Equal(t, "drainer", userAgent.Load())

	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	for range 3 {
		_, err = cluster.Version(ctx)
	}
	require.ErrorContains(t, err, "rate limiter")
}
