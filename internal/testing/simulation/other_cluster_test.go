package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/kube/memory"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/services"
)

func TestServicesInAnotherClusterRecordAndTouchNothing(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		require.Equal(w, clusterUID, web.state().ClusterUID)
		other, err := memory.New(w.Context(), memory.Options{UID: "other"})
		require.NoError(w, err)
		defer other.Close()
		version := web.state().Version
		w.touchesNothing(func() {
			w.clusterUID = "other"
			for _, name := range services.Names(services.Kubernetes)[1:] {
				w.kill(name)
				w.runService(w.log, name, w.serviceOn(name, other, w.provider, w.status))
			}
			w.pass(time.Hour)
		})
		assert.Equal(w, version, web.state().Version)
		w.stopDrover()
	})
}

func TestOnlyTheClusterThatTheAPISeesIsAccepted(t *testing.T) {
	scenario(t, func(w *world) {
		w.ready("web", "fixed_node_count: 1")
		_, err := w.api.AcceptCluster(w.Context(), &v1.AcceptClusterRequest{ClusterUid: "other"})
		require.ErrorContains(w, err, "the api sees the UID "+clusterUID)
		response, err := w.api.AcceptCluster(w.Context(), &v1.AcceptClusterRequest{ClusterUid: clusterUID})
		require.NoError(w, err)
		assert.Empty(w, response.GetItems())
	})
}
