package bench_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/store/checkpoint"
)

// BenchmarkScaleStartUp times an api until /readyz, with ten thousand commits of history and with a million. In both,
// ten groups of 20 nodes are rolled in turn, and for every 2,000 commits a small group comes and goes. The log has as
// many commits after its checkpoint as it ever does. "first" is the start that finds no checkpoint, as after an upgrade.
func BenchmarkScaleStartUp(b *testing.B) {
	const starts = 9
	samples := scaleSamples{}
	logs := map[string]*forgedLog{"small-": agedLog(b, 10_000, samples, "small-"), "large-": agedLog(b, 1_000_000, samples, "large-")}
	for b.Loop() {
		for range starts {
			for prefix, log := range logs {
				api := log.serve("api")
				samples.add(prefix+"ms", api.startUp.Seconds()*1000)
				samples.add(prefix+"cpu-ms", api.cpuSeconds()*1000)
				requireNoGroupStopped(b, api)
				api.Kill()
			}
		}
	}
	samples.report(b)
	samples.compare(b, "ms", "times-the-time")
	samples.compare(b, "cpu-ms", "times-the-cpu")
	samples.compare(b, "first-ms", "times-the-first")
}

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
	samples.add(prefix+"first-ms", aggregator.startUp.Seconds()*1000)
	samples.add(prefix+"first-cpu-ms", aggregator.cpuSeconds()*1000)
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
	require.NotContains(b, api.Output(), "the checkpoint can't be used")
}
