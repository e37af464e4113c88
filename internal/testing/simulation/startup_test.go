package simulation

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestANodeThatIsDeletedBeforeItIsAvailableHasFailedToStart(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, strategy: {min_ready: 1m}")
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			time.AfterFunc(bootTime+time.Second, func() {
				if node, err := w.cluster.GetNode(w.Context(), request.Name); err == nil {
					_ = w.cluster.DeleteNode(w.Context(), node)
				}
			})
			return w.cloud.Provider.Create(ctx, request)
		})
		web.roll()
		rolled := time.Now()
		assert.Contains(w, web.waitsFor("RolloutHalted"), "its Node was deleted")
		assert.Less(w, time.Since(rolled), 4*bootTime)
	})
}

func TestANodeThatIsBothDeletedAndLateIsReplaced(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.create("web", "fixed_node_count: 1, strategy: {min_ready: 1m}")
		joined := web.await("NodeJoined").GetNode()
		w.kill("observer")
		require.NoError(w, w.cluster.DeleteNode(w.Context(), w.node(joined)))
		w.pass(time.Hour)
		w.start("observer")
		web.converge()
	})
}

func TestOneFailureDoesNotSendAHeldGroupBackTwoRevisions(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		web.roll()
		web.converge()
		web.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: web.id}))
		web.roll()

		var failed atomic.Bool
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			machine, err := w.cloud.Provider.Create(ctx, request)
			if !failed.Swap(true) {
				err = errors.Join(err, w.cloud.SetCondition(ctx, request.Name, "Ready", "False"))
			}
			return machine, err
		})
		web.must(w.api.Scale(w.Context(), &v1.ScaleRequest{Id: web.id, NodeCount: new(int64(3))}))
		w.pass(time.Hour)
		require.Len(w, web.events("NodeFailed"), 1)
		assert.Equal(w, 3, web.state().Count(func(n *group.Node) bool { return n.Available() && n.Revision == 2 }))
	})
}
