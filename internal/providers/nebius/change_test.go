package nebius_test

import (
	"context"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/testing/protocmp"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	"github.com/drover-project/drover/pkg/provider"
)

func TestARestartStopsAndStartsAndEndsTheNotice(t *testing.T) {
	w := newWorld(t)
	machine := w.create(requestFor("node-a"))
	w.cloud.Announce("node-a", time.Now().Add(time.Hour))
	require.NotZero(t, w.get("node-a").Maintenance)

	require.NoError(t, w.Restart(t.Context(), "node-a"))

	assert.Equal(t, machine, w.get("node-a"))
	assert.Equal(t, []int{1, 1, 0}, []int{len(w.cloud.Calls(stop)), len(w.cloud.Calls(start)), len(w.cloud.Calls(update))})
	requireClass(t, provider.ErrNotFound, w.Restart(t.Context(), "node-b"))
}

func TestARestartThatIsCutShortAnywhereIsNoPreemptionAndIsFinishedByTheNext(t *testing.T) {
	cut := fault{Refuse: nebiustest.Denied()}
	for name, at := range map[string]struct {
		method string
		faults []fault
	}{
		"before the mark":       {update, []fault{cut}},
		"before the stop":       {stop, []fault{cut}},
		"before the start":      {start, []fault{cut}},
		"with no host to start": {start, []fault{{Fail: nebiustest.NoCapacity()}}},
		"after the start":       {update, []fault{{}, cut}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			machine := w.create(preemptibleRequest("node-a"))
			w.cloud.Inject(at.method, at.faults...)
			requireClass(t, nil, w.Restart(t.Context(), "node-a"))

			w.reopen()
			assert.Equal(t, at.method == start, w.get("node-a").Stopped)
			assert.False(t, w.get("node-a").Preempted)
			require.NoError(t, w.Restart(t.Context(), "node-a"))
			assert.Equal(t, machine, w.get("node-a"))

			w.cloud.Preempt("node-a")
			assert.True(t, w.get("node-a").Preempted, "a real one, afterwards")
		})
	}
}

func TestARestartWaitsForTheStopOfAProcessThatDied(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("node-a"))
	w.abandon(func(ctx context.Context) error { return w.Restart(ctx, "node-a") })

	ended, next := make(chan error), w.reopen()
	go func() { ended <- next.Restart(t.Context(), "node-a") }()
	w.awaitCalls(getByName, 3)
	w.cloud.Hold(false)

	require.NoError(t, <-ended)
	assert.Equal(t, computev1.InstanceStatus_RUNNING, w.state("node-a"))
	assert.Equal(t, []int{1, 1}, []int{len(w.cloud.Calls(stop)), len(w.cloud.Calls(start))})
}

func TestADeleteOutlastsAnotherOperation(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("node-a"))
	w.abandon(func(ctx context.Context) error { return w.Restart(ctx, "node-a") })

	ended := make(chan error)
	go func() { ended <- w.Delete(t.Context(), "node-a") }()
	w.awaitCalls(remove, 10)
	w.cloud.Hold(false)

	require.NoError(t, <-ended)
	assert.Equal(t, connect.CodeAborted, w.cloud.Calls(remove)[0].Code)
	assert.Empty(t, w.cloud.Names())
}

func TestADeleteThatFailedIsReportedAndCanBeRepeated(t *testing.T) {
	w := newWorld(t)
	w.create(preemptibleRequest("node-a"))
	w.cloud.Preempt("node-a")
	w.cloud.Inject(remove, fault{Fail: nebiustest.Internal()}, fault{Refuse: nebiustest.NotFound("computedisk-1")})
	requireClass(t, nil, w.Delete(t.Context(), "node-a"))
	assert.Len(t, w.cloud.Names(), 1)

	require.NoError(t, w.Delete(t.Context(), "node-a"))
	assert.Empty(t, w.cloud.Names())
}

func TestAReleaseRemovesOurLabelsAndNothingElse(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("node-a"))
	w.cloud.Label("node-a", "team", "red")
	before := w.cloud.Instance("node-a")
	w.cloud.Inject(update, fault{Refuse: &nebiustest.Error{Code: connect.CodeAborted}})

	require.NoError(t, w.Release(t.Context(), "node-a"))

	after := w.cloud.Instance("node-a")
	assert.Equal(t, map[string]string{"team": "red", "drover-provider-id": "instance-id"}, after.GetMetadata().GetLabels())
	after.Metadata = before.GetMetadata()
	assert.Empty(t, cmp.Diff(before, after, protocmp.Transform()))
}
