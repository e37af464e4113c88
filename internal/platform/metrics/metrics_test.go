package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/metrics"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type series = map[string]float64

var scheduler = []string{"scheduler"}

func newRegistry() *metrics.Registry { return metrics.New(scheduler, func() bool { return true }) }

// scrape returns the series whose names start so, without that start.
func scrape(r *metrics.Registry, prefix string) series {
	response := httptest.NewRecorder()
	r.Handler(func(string) bool { return true }).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	found := series{}
	for line := range strings.Lines(response.Body.String()) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
			name, value, _ := strings.Cut(strings.NewReplacer(`{cluster="dev",group="web"}`, "", `{cluster="dev"}`, "", `{service_name="scheduler"}`, "").Replace(rest), " ")
			found[name], _ = strconv.ParseFloat(value, 64)
		}
	}
	return found
}

func withNodes(t *testing.T, names ...string) *grouptest.History {
	h := grouptest.New(t, grouptest.Spec(len(names), nil))
	for _, name := range names {
		h.Record(name, &v1.NodeRequested{Revision: 1})
	}
	return h
}

func TestAGroupsGaugesShowItsCountsAndTroubles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := withNodes(t, "a", "b", "c", "d")
		h.Boot(h.Nodes...)
		h.MoveTo(2)
		g := h.Group
		for _, event := range []*v1.Event{
			group.NewEvent("a", &v1.NodeRetired{Reason: v1.NodeRetired_OUTDATED}), group.NewEvent("a", &v1.DrainStarted{}),
			group.NewEvent("a", &v1.NodeUnhealthy{}), group.NewEvent("a", &v1.RepairBraked{}),
			group.NewEvent("b", &v1.NodeRetired{Reason: v1.NodeRetired_OUTDATED}), group.NewEvent("b", &v1.DrainStarted{}),
			group.NewEvent("c", &v1.NodeUnhealthy{}), group.NewEvent("d", &v1.MachineMissing{KubeletReports: true}),
			group.NewEvent("", &v1.RolloutHalted{Halt: &v1.Halt{}}),
		} {
			var err error
			g, err = group.Fold(g, grouptest.Next(g, time.Now(), event))
			require.NoError(t, err)
			time.Sleep(time.Minute)
		}
		r := newRegistry()
		r.WatchGroups(time.Now, func() []*view.Entry { return []*view.Entry{{Cluster: "dev", ID: "id", Group: g}} })

		assert.Equal(t, series{
			"target_nodes": 4, "nodes": 4, "ready_nodes": 2, "available_nodes": 1, "outdated_nodes": 4, "held_back_nodes": 0,
			"draining_nodes": 2, "braked_nodes": 1, "missing_nodes": 1, "longest_drain_seconds": 4 * 60, "reconciling": 1, "paused": 0, "halted": 1, "on_hold": 0,
			`broken{cluster="dev",group="web",group_id="id"}`: 0,
		}, scrape(r, "drover_group_"))
	})
}

func TestABrokenGroupShowsOnlyThatAndADeletedOneNothing(t *testing.T) {
	deleted := withNodes(t)
	deleted.Record("", &v1.DeletionRequested{})
	deleted.Record("", &v1.NodeGroupDeleted{})
	r := newRegistry()
	r.WatchGroups(time.Now, func() []*view.Entry {
		return []*view.Entry{
			{Cluster: "dev", ID: "gone", Group: deleted.Group},
			{Cluster: "dev", ID: "id", Group: withNodes(t).Group, Broken: errors.New("later")},
			{Cluster: "dev", ID: "odd\xff", Broken: errors.New("at once")},
		}
	})

	assert.Equal(t, series{
		`broken{cluster="dev",group="web",group_id="id"}`: 1, `broken{cluster="dev",group="odd?",group_id="odd?"}`: 1,
	}, scrape(r, "drover_group_"))
}

func TestProvisioningEndsWhenANodeIsReadyAndADrainThatNeverStartedIsNotTimed(t *testing.T) {
	h, r := withNodes(t, "a", "b"), newRegistry()
	worker := r.Worker("tester", "dev", "")
	after := func(wait time.Duration, node string, payloads ...proto.Message) {
		before := h.Group
		h.Now = h.Now.Add(wait)
		h.Record(node, payloads...)
		worker.Committed(before, h.Commits[len(h.Commits)-1])
	}
	after(100*time.Second, "a", &v1.MachineCreated{ProviderId: "a"}, &v1.NodeJoined{}, &v1.NodeReady{})
	after(100*time.Second, "b", &v1.MachineCreated{ProviderId: "b"}, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{})
	after(time.Hour, "a", &v1.NodeAvailable{})
	h.Scale(0)
	after(0, "a", &v1.NodeRetired{Reason: v1.NodeRetired_SCALE_IN}, &v1.DrainStarted{})
	after(40*time.Second, "a", &v1.NodeDrained{})
	after(0, "b", &v1.MachineLost{}, &v1.NodeRetired{Reason: v1.NodeRetired_MACHINE_LOST})
	after(0, "b", &v1.NodeDrained{})

	got := scrape(r, "drover_node_")
	assert.Subset(t, got, series{"provision_duration_seconds_count": 2, "drain_duration_seconds_count": 1})
	assert.InDelta(t, 100+200, got["provision_duration_seconds_sum"], 0.1)
	assert.InDelta(t, 40, got["drain_duration_seconds_sum"], 0.1)
}

func TestLagRisesWhileAConsumerIsStuckAndIsUnknownWithoutNATS(t *testing.T) {
	js := natstest.Start(t, 1).Connect()
	log, err := eventlog.Open(t.Context(), js, eventlog.Options{Installation: "test"})
	require.NoError(t, err)
	v, r, unstuck := view.New(log), newRegistry(), make(chan struct{})
	var following errgroup.Group
	t.Cleanup(func() { _ = following.Wait() })
	following.Go(func() error {
		return v.Follow(t.Context(), r.TimeFold, func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				select {
				case <-unstuck:
				case <-t.Context().Done():
				}
				return next(msg)
			}
		})
	})
	r.WatchLag(scheduler, func(ctx context.Context) (eventlog.Lag, error) { return log.LagOf(ctx, v.Position) })
	await := func(want series) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, scrape(r, "drover_log_")) }, time.Minute, 50*time.Millisecond)
	}
	for i, commit := range withNodes(t, "a", "b").Commits {
		_, err := log.Append(t.Context(), commit, uint64(i))
		require.NoError(t, err)
	}

	require.Eventually(t, func() bool {
		got := scrape(r, "drover_log_")
		return got["lag_commits"] == 3 && got["lag_seconds"] > 0.5
	}, time.Minute, 50*time.Millisecond)

	close(unstuck)
	await(series{"reachable": 1, "lag_commits": 0, "lag_seconds": 0})
	require.Eventually(t, func() bool { return scrape(r, "drover_fold_")["duration_seconds_count"] == 3 }, time.Minute, time.Millisecond)

	js.Conn().Close()
	await(series{"reachable": 0})
}
