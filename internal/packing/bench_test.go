package packing_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/packing"
)

const benchMachine = "cpu=11 memory=64Gi"

var benchZones = []string{"a", "b", "c"}

// mixes give the options of each app's pods. Apps have a fixed size, so a larger cluster has more of them, except in
// the last mix, whose one app is as large as the cluster.
var mixes = []struct {
	name    string
	appSize int
	options func(serial int, app string) []option
}{
	{"plain", 50, func(int, string) []option { return nil }},
	{"mixed", 50, func(serial int, app string) []option {
		return [][]option{nil, {apart(app, host)}, {spreads(zone)}, {apart(app, host), spreads(zone)}, {spreads(zone), spreads(host)}}[serial%5]
	}},
	{"one-spread", 1 << 30, func(int, string) []option { return []option{spreads(zone)} }},
}

// benchPods are trimmed, as an informer holds them. Ten fit on a node beside the DaemonSet's pod.
func benchPods(prefix string, count, appSize int, options func(int, string) []option) pods {
	made := make(pods, count)
	for i := range made {
		app := fmt.Sprint(prefix, i/appSize)
		made[i] = packing.TrimPod(pod(fmt.Sprintf("%s-%05x", app, i*7919%(1<<20)), "cpu=1 memory=2Gi", append(options(i/appSize, app),
			tolerates(corev1.TaintNodeNotReady), tolerates(corev1.TaintNodeUnreachable))...))
	}
	return made
}

// benchCluster deals the pods out over the nodes.
func benchCluster(size int, machine string, bound pods) snapshot {
	s := snapshot{DaemonSets: daemonSets{daemonSet("agent", "cpu=100m")}}
	for _, z := range benchZones {
		s.Groups = append(s.Groups, group(z, machine, "zone="+z))
	}
	for i := range size {
		var own pods
		for j := i; j < len(bound); j += size {
			own = append(own, bound[j])
		}
		z := benchZones[i%len(benchZones)]
		s.Nodes = append(s.Nodes, node(fmt.Sprintf("%s-%05x", z, i*7919%(1<<20)), machine, "zone="+z, append(own, pod("agent", "cpu=100m", ofDaemonSet("agent")))...))
	}
	return s
}

func benchSizes(b *testing.B, name string, run func(b *testing.B, size int)) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprintf("%s/nodes=%d", name, size), func(b *testing.B) {
			b.ReportAllocs()
			run(b, size)
		})
	}
}

func benchOut(b *testing.B, s snapshot, atLeast int) {
	var plan packing.Plan
	for b.Loop() {
		plan = packing.ScaleOut(s)
	}
	total := 0
	for _, g := range plan.Growth {
		total += g.Add
	}
	require.Empty(b, plan.Unplaced)
	require.GreaterOrEqual(b, total, atLeast)
	b.ReportMetric(float64(total), "added")
}

func BenchmarkScaleOut(b *testing.B) {
	for _, mix := range mixes {
		// Three full nodes make the zones known, and pods wait for all the others.
		benchSizes(b, "new/"+mix.name, func(b *testing.B, size int) {
			s := benchCluster(3, benchMachine, benchPods("old", 30, 30, mixes[0].options))
			s.Pending = benchPods("new", 10*size, mix.appSize, mix.options)
			benchOut(b, s, size)
		})
		// The cluster is full, and pods wait for a tenth more.
		benchSizes(b, "full/"+mix.name, func(b *testing.B, size int) {
			s := benchCluster(size, benchMachine, benchPods("old", 10*size, mix.appSize, mix.options))
			s.Pending = benchPods("new", size, mix.appSize, mix.options)
			benchOut(b, s, size/10)
		})
	}
}

func BenchmarkFirstPod(b *testing.B) {
	for _, size := range []int{10, 500, 5000} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			s := benchCluster(size, benchMachine, benchPods("old", 10*size, 50, mixes[0].options))
			s.Pending = benchPods("new", 1, 1, mixes[0].options)
			benchOut(b, s, 1)
		})
	}
}

func BenchmarkNothingPending(b *testing.B) {
	benchOut(b, benchCluster(5000, benchMachine, benchPods("old", 50000, 50, mixes[0].options)), 0)
}

// BenchmarkScaleIn has every node as a candidate. Either half of them can go, or none.
func BenchmarkScaleIn(b *testing.B) {
	for _, mix := range mixes {
		for _, load := range [][2]string{{"half", "cpu=21 memory=64Gi"}, {"full", benchMachine}} {
			benchSizes(b, load[0]+"/"+mix.name, func(b *testing.B, size int) {
				s := benchCluster(size, load[1], benchPods("old", 10*size, mix.appSize, mix.options))
				var candidates packing.Candidates
				for _, n := range s.Nodes {
					candidates.Nodes = append(candidates.Nodes, n.Object.Name)
				}
				var result packing.Removal
				for b.Loop() {
					result = packing.ScaleIn(s, candidates)
				}
				require.Equal(b, load[0] == "half", len(result.Remove) > 0)
				b.ReportMetric(float64(len(result.Remove)), "removed")
			})
		}
	}
}
