package bench_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type rolloutSize struct{ groups, nodes int }

// BenchmarkScaleRollout replaces every node, at one size and at ten times that, each in a `drover dev` of its own.
// The nodes have no pods. CPU is the rollout's alone, and memory the peak of the process's life. Both include NATS,
// the cluster and the machines.
func BenchmarkScaleRollout(b *testing.B) {
	for _, work := range []struct {
		name, surge  string
		small, large rolloutSize
	}{
		{"nodes-surge-10-percent", "percent: 10", rolloutSize{1, 500}, rolloutSize{1, 5000}},
		{"nodes-surge-10-nodes", "count: 10", rolloutSize{1, 500}, rolloutSize{1, 5000}},
		{"groups-of-5", "count: 1", rolloutSize{100, 5}, rolloutSize{1000, 5}},
	} {
		b.Run(work.name, func(b *testing.B) {
			samples := scaleSamples{}
			for b.Loop() {
				work.small.roll(b, work.surge, samples, "small-")
				work.large.roll(b, work.surge, samples, "large-")
			}
			samples.report(b)
			samples.compare(b, "cpu-s", "times-the-cpu")
			samples.compare(b, "peak-MB", "times-the-memory")
		})
	}
}

func (size rolloutSize) roll(b *testing.B, surge string, samples scaleSamples, prefix string) {
	dev := startGauged(b, "dev", "--boot-time=0s", "--data-dir", b.TempDir())
	defer dev.Kill()
	spec := func(preset, surge string) []*v1.NodeGroup {
		return scaleGroups(b, size.groups, preset, fmt.Sprintf("fixed_node_count: %d, strategy: {max_surge: {%s}, max_unavailable: {count: 0}}", size.nodes, surge))
	}
	dev.converge(spec("4vcpu-16gb", surge), size.nodes)
	changed := spec("8vcpu-32gb", surge)

	began, cpu := time.Now(), dev.cpuSeconds()
	dev.converge(changed, size.nodes)
	samples.add(prefix+"s", time.Since(began).Seconds())
	samples.add(prefix+"cpu-s", dev.cpuSeconds()-cpu)
	samples.add(prefix+"peak-MB", dev.peakMB())

	for group, err := range dev.api.Groups(b.Context(), "") {
		require.NoError(b, err)
		require.EqualValues(b, 2, group.GetStatus().GetRevision(), "the change replaced the nodes")
	}
}
