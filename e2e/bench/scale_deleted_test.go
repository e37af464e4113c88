package bench_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkScaleDeletedGroups reports the peak resident memory of services that have folded a log with ten groups of 20
// nodes, and with 400 or 4,000 groups of 3 nodes that came and went. The api and the status-aggregator run all along.
// The scheduler would write to a group that is half forged, so it starts afterwards, from a checkpoint.
func BenchmarkScaleDeletedGroups(b *testing.B) {
	measured, samples := []string{"api", "scheduler", "status-aggregator"}, scaleSamples{}
	for b.Loop() {
		for prefix, deleted := range map[string]int{"small-": 400, "large-": 4000} {
			log, f := newForgedLog(b), &forge{}
			services := map[string]*gauged{"api": log.serve("api"), "status-aggregator": log.serve("status-aggregator")}
			for i := range 10 {
				f.create(fmt.Sprint("pool-", i), 20)
			}
			for i := range deleted {
				f.create(fmt.Sprint("job-", i), 3).delete()
			}
			log.append(f.take(len(f.pending)))
			requireNoGroupStopped(b, services["api"])
			services["scheduler"] = log.serve("scheduler")
			for name, service := range services {
				samples.add(prefix+name+"-MB", service.peakMB())
				require.Zero(b, service.Terminate(b))
			}
		}
	}
	samples.report(b)
	for _, name := range measured {
		samples.compare(b, name+"-MB", "times-the-"+name)
	}
}
