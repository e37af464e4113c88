package bench_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/store/checkpoint"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// BenchmarkScaleHistory times an api's start until /readyz, `why` on a recent node and the last page of `events`, with ten
// thousand commits of history and with a million. In both, ten groups of 20 nodes are rolled in turn, and for every 2,000
// commits a small group comes and goes. The log has as many commits after its checkpoint as it ever does. The api is
// another build than the one that saved the checkpoint, as after an upgrade. "whole" is a start that finds no checkpoint.
func BenchmarkScaleHistory(b *testing.B) {
	const starts = 9
	samples := scaleSamples{}
	logs := map[string]*forgedLog{"small-": agedLog(b, 10_000, samples, "small-"), "large-": agedLog(b, 1_000_000, samples, "large-")}
	for b.Loop() {
		for round := range starts {
			for prefix, log := range logs {
				api := startBuild(b, testbed.StaticDrover(b), "serve", "api", "--config", log.config)
				samples.add(prefix+"start-ms", api.startUp.Seconds()*1000)
				requireNoGroupStopped(b, api)
				name := fmt.Sprint("pool-", round)
				samples.add(prefix+"why-ms", timeWhy(b, api, name))
				samples.add(prefix+"events-ms", timeLastEvents(b, api, name))
				api.Kill()
			}
		}
	}
	samples.report(b)
	for _, what := range []string{"start", "why", "events"} {
		samples.compare(b, what+"-ms", "times-the-"+what)
	}
}

func timeWhy(b *testing.B, api *gauged, name string) (milliseconds float64) {
	g, err := api.api.NodeGroups.GetByName(b.Context(), &v1.GetByNameRequest{Name: name})
	require.NoError(b, err)
	nodes, err := api.api.NodeGroups.ListNodes(b.Context(), &v1.ListNodesRequest{Id: g.GetMetadata().GetId()})
	require.NoError(b, err)
	began := time.Now()
	explanation, err := api.api.Why.Why(b.Context(), &v1.WhyRequest{Name: nodes.GetItems()[0].GetName()})
	require.NoError(b, err)
	require.Contains(b, fmt.Sprint(explanation.GetSteps()), "Requested")
	return time.Since(began).Seconds() * 1000
}

func timeLastEvents(b *testing.B, api *gauged, name string) (milliseconds float64) {
	const page = 100
	began, count := time.Now(), 0
	stream, err := api.api.NodeGroups.StreamEvents(b.Context(), &v1.StreamEventsRequest{Name: name, Tail: page})
	require.NoError(b, err)
	for stream.Receive() {
		count += len(stream.Msg().GetItems())
	}
	require.NoError(b, stream.Err())
	require.Equal(b, page, count)
	return time.Since(began).Seconds() * 1000
}

const commitsPerRollout = 2 + 20*10

func agedLog(b *testing.B, commits int, samples scaleSamples, prefix string) *forgedLog {
	log, f := newForgedLog(b), &forge{}
	var live []*forgedGroup
	for i := range 10 {
		live = append(live, f.create(fmt.Sprint("pool-", i), 20))
	}
	grow := func(count int) {
		for count > 0 {
			if len(f.pending) == 0 {
				for _, g := range live {
					g.roll()
				}
				f.create(fmt.Sprint("job-", f.written), 3).delete()
			}
			batch := f.take(min(count, len(f.pending)))
			log.append(batch)
			count -= len(batch)
		}
	}
	grow(commits)

	aggregator := log.serve("status-aggregator")
	samples.add(prefix+"whole-ms", aggregator.startUp.Seconds()*1000)
	began := time.Now()
	testbed.AwaitWithin(b, 3*scalePatience, time.Second, "the index", func(ctx context.Context) error {
		for _, g := range live {
			// The forge is up to one rollout ahead of the log, and a segment ends only where a rollout does.
			if segment, _ := checkpoint.New(log.js, "", 1).Index(nil).Segment(ctx, g.id, 0); segment.GetVersion()+commitsPerRollout < g.version {
				return fmt.Errorf("it has %d of the %d commits of %s", segment.GetVersion(), g.version, g.prefix)
			}
		}
		return nil
	}, aggregator.Process)
	samples.add(prefix+"index-s", time.Since(began).Seconds())
	var saved []*jetstream.ObjectInfo
	testbed.Await(b, "a checkpoint", func(ctx context.Context) error {
		bucket, err := log.js.ObjectStore(ctx, checkpoint.Bucket)
		if err == nil {
			saved, err = bucket.List(ctx)
		}
		return err
	}, aggregator.Process)
	aggregator.Kill()

	tail := int(keeper.Spacing(int(saved[0].Size))) - 1
	grow(tail)
	samples.add(prefix+"checkpoint-KB", float64(saved[0].Size)/1000)
	samples.add(prefix+"tail-commits", float64(tail))
	return log
}

func requireNoGroupStopped(b *testing.B, api *gauged) {
	var nodes int64
	for group, err := range api.api.Groups(b.Context(), "") {
		require.NoError(b, err)
		for _, wait := range group.GetStatus().GetWaitingFor() {
			require.NotEqual(b, "GroupStopped", wait.GetCode(), wait.GetMessage())
		}
		nodes += group.GetStatus().GetAvailableNodeCount()
	}
	require.InDelta(b, 200, nodes, 3)
	require.NotContains(b, api.Output(), "checkpoint can't be used")
}
