package bench_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

const (
	timeGoal     = 1.25
	requestsGoal = 1.5
	cpuShareGoal = 0.2
)

// BenchmarkReplace replaces 100 full nodes, a tenth at a time, until the old ones are gone and all 500 pods serve again.
func BenchmarkReplace(b *testing.B) {
	const nodes, pods = 100, 100 * podsPerNode
	drover, baseline := contest(b, func(h *heat) effort {
		h.fill(nodes)
		if d, ok := h.contestant.(*droverSide); ok {
			defer d.reportLogGrowth(b, d.logState(), nodes)
		}
		e := h.measure(func() { h.replace(nodes) }, func(s score) bool {
			return s.firstNodes == 0 && s.servingNodes == nodes && s.servingPods == pods && s.boundPods == pods
		})
		s := h.referee.verdict()
		require.Equal(b, nodes, s.nodesAdded, "nodes added")
		require.Equal(b, nodes, s.nodesDeleted, "nodes deleted")
		require.Equal(b, nodes+nodes/10, s.mostNodes, "the most nodes")
		require.Equal(b, nodes, s.fewestServingNodes, "the fewest serving nodes")
		require.GreaterOrEqual(b, s.fewestServingPods, pods-pods/10, "the fewest serving pods")
		require.GreaterOrEqual(b, s.podsEvicted, pods, "pods evicted")
		require.Zero(b, s.podsDeleted, "pods that left without an eviction")
		return e
	})
	compareMedians(b, "seconds", drover, baseline, effort.seconds, timeGoal)
	compareMedians(b, "requests", drover, baseline, effort.requestCount, requestsGoal)
	share := drover.median(func(e effort) float64 { return e.servicesCPU().Seconds() / e.apiServerCPU.Seconds() })
	holdToGoal(b, "cpu-to-api-server", share, cpuShareGoal)
}

// BenchmarkGrow takes a new group to so many Nodes that Kubernetes shows as ready.
func BenchmarkGrow(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			drover, baseline := contest(b, func(h *heat) effort {
				e := h.measure(func() { h.grow(nodes) }, func(s score) bool { return s.servingNodes == nodes })
				require.Equal(b, nodes, h.referee.verdict().nodesAdded, "nodes added")
				return e
			})
			compareMedians(b, "seconds", drover, baseline, effort.seconds, timeGoal)
		})
	}
}

// BenchmarkPendingPods times a Deployment of 500 pods in a cluster without Nodes, from its creation until all are bound.
func BenchmarkPendingPods(b *testing.B) {
	const nodes, pods = 100, 100 * podsPerNode
	drover, baseline := contest(b, func(h *heat) effort {
		h.followPods()
		h.awaitDone()
		awaitCalm(h.t, h.plane.ControlPlane)
		e := h.measure(func() { h.deploy(pods) }, func(s score) bool { return s.boundPods == pods })
		require.Equal(b, nodes, h.referee.verdict().nodesAdded, "nodes added")
		return e
	})
	compareMedians(b, "seconds", drover, baseline, effort.seconds, timeGoal)
}

// BenchmarkAtRest watches 100 full nodes and an autoscaled group for longer than the provider's poll in each round.
// It fails on any commit, and on any request but a watch.
func BenchmarkAtRest(b *testing.B) {
	const window = 35 * time.Second
	var commits uint64
	e := runHeat(b, "Drover", startDroverSide, func(h *heat) effort {
		d := h.contestant.(*droverSide)
		h.fill(100)
		d.apply("elastic", fmt.Sprintf("autoscaling: {min_node_count: 3, max_node_count: 10}, template: {%s}", smallNodes))
		d.awaitDone()
		testbed.Await(b, "the size of the new group's nodes", func(context.Context) error {
			if len(commitTimes(b, d.api, d.groupID, "CapacityMeasured")) == 0 {
				return errors.New("the autoscaler has not measured it")
			}
			return nil
		})
		before := d.logState().LastSeq
		require.NotZero(b, before, "commits of the set-up")
		require.NotEmpty(b, h.plane.Requests(b, time.Time{}), "requests of the set-up")
		e := h.meter(func() time.Time {
			for b.Loop() {
				time.Sleep(window)
			}
			return time.Now()
		})
		commits = d.logState().LastSeq - before
		return e
	})
	calls := slices.DeleteFunc(e.requests, func(r testbed.Request) bool { return r.Verb == "watch" })
	require.Zero(b, commits, "commits")
	require.Empty(b, calls, "requests other than watches")
	b.ReportMetric(float64(commits), "commits")
	b.ReportMetric(float64(len(calls)), "requests")
	b.ReportMetric(1000*e.servicesCPU().Seconds()/e.seconds(), "millicores")
	b.ReportMetric(0, "ns/op")
}

func (d *droverSide) reportLogGrowth(b *testing.B, before jetstream.StreamState, nodes float64) {
	after := d.logState()
	b.ReportMetric(float64(after.Msgs-before.Msgs)/nodes, "commits/node")
	b.ReportMetric(float64(after.Bytes-before.Bytes)/nodes, "log-bytes/node")
}

func (d *droverSide) logState() jetstream.StreamState {
	conn, err := nats.Connect(d.nats.URL)
	require.NoError(d.t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(d.t, err)
	stream, err := js.Stream(d.t.Context(), "DROVER_LOG")
	require.NoError(d.t, err)
	return stream.CachedInfo().State
}
