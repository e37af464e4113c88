package packing_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/packing"
	podrules "github.com/drover-project/drover/internal/rules/pods"
)

const benchMachine = "cpu=11 memory=64Gi"

var benchZones = []string{"a", "b", "c"}

// mix is a kind of workload. Its apps have either a size, so that a larger cluster has more of them, or a number.
type mix struct {
	name          string
	appSize, apps int
	options       func(serial int, app string) []option
}

var plain = mix{name: "plain", appSize: 50, options: func(int, string) []option { return nil }}

var mixes = []mix{
	plain,
	{name: "mixed", appSize: 50, options: func(serial int, app string) []option {
		ownSize := func(p *corev1.Pod) { p.Spec.Containers[0] = container(fmt.Sprintf("cpu=1 memory=%dMi", 1024+serial)) }
		rules := [][]option{nil, {apart(app, host)}, {spreads(zone)}, {apart(app, host), spreads(zone)}, {spreads(zone), spreads(host)}}
		return append(rules[serial%len(rules)], ownSize)
	}},
	{name: "huge-apps", apps: 30, options: func(serial int, app string) []option {
		return [][]option{{apart(app, host)}, {spreads(zone)}, {spreads(zone), spreads(host)}}[serial%3]
	}},
}

// pods are trimmed, as an informer holds them. Ten fit on a node beside the DaemonSet's pod.
func (m mix) pods(prefix string, count int) pods {
	if m.apps > 0 {
		m.appSize = (count + m.apps - 1) / m.apps
	}
	made := make(pods, count)
	for i := range made {
		app := fmt.Sprint(prefix, i/m.appSize)
		options := append(m.options(i/m.appSize, app), tolerates(corev1.TaintNodeNotReady), tolerates(corev1.TaintNodeUnreachable))
		made[i] = podrules.TrimPod(pod(fmt.Sprintf("%s-%05x", app, i*7919%(1<<20)), "cpu=1 memory=2Gi", options...))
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

// benchSizes times a call at both sizes. Called again and again, a cluster of 500 nodes stays in the processor's
// cache and one of 5,000 doesn't, so "uncached" takes turns among ten small ones, which need as much memory as the large.
func benchSizes(b *testing.B, name string, prepare func(b *testing.B, size int) (call func())) {
	for _, c := range []struct {
		name           string
		size, clusters int
	}{{"nodes=500", 500, 1}, {"nodes=500,uncached", 500, 10}, {"nodes=5000", 5000, 1}} {
		b.Run(name+"/"+c.name, func(b *testing.B) {
			var calls []func()
			for range c.clusters {
				calls = append(calls, prepare(b, c.size))
			}
			runtime.GC()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				calls[i%len(calls)]()
			}
		})
	}
}

// scalingOut checks that every pod gets room on about as many nodes as it should, and returns the call.
func scalingOut(b *testing.B, s snapshot, want int) func() {
	plan, total := packing.ScaleOut(s), 0
	for _, g := range plan.Growth {
		total += g.Add
	}
	require.Empty(b, plan.Unplaced)
	require.GreaterOrEqual(b, total, want)
	require.LessOrEqual(b, total, 2*want)
	return func() { packing.ScaleOut(s) }
}

func BenchmarkScaleOut(b *testing.B) {
	for _, mix := range mixes {
		// Three full nodes make the zones known, and pods wait for all the others.
		benchSizes(b, "new/"+mix.name, func(b *testing.B, size int) func() {
			s := benchCluster(3, benchMachine, plain.pods("old", 30))
			s.Pending = mix.pods("new", 10*size)
			return scalingOut(b, s, size)
		})
		// The cluster is full, and pods wait for a tenth more.
		benchSizes(b, "full/"+mix.name, func(b *testing.B, size int) func() {
			s := benchCluster(size, benchMachine, mix.pods("old", 10*size))
			s.Pending = mix.pods("new", size)
			return scalingOut(b, s, size/10)
		})
	}
}

func BenchmarkFullCluster(b *testing.B) {
	for _, c := range []struct{ nodes, pending int }{{10, 1}, {500, 1}, {5000, 1}, {5000, 0}} {
		b.Run(fmt.Sprintf("nodes=%d/pending=%d", c.nodes, c.pending), func(b *testing.B) {
			s := benchCluster(c.nodes, benchMachine, plain.pods("old", 10*c.nodes))
			s.Pending = plain.pods("new", c.pending)
			call := scalingOut(b, s, c.pending)
			for b.Loop() {
				call()
			}
		})
	}
}

// BenchmarkResourceClaims has a device for each pod, and eight on each node.
func BenchmarkResourceClaims(b *testing.B) {
	b.Run("out/pods=1000", func(b *testing.B) {
		call := scalingOut(b, withDevices(snapshot{Groups: groups{group("a", benchMachine, "", publishes(8))}, Pending: replicas(1000, "job", "", ownDevices(1))}), 125)
		for b.Loop() {
			call()
		}
	})
	b.Run("in/pods=1000", func(b *testing.B) {
		s, all := withDevices(benchCluster(250, benchMachine, replicas(1000, "job", "", ownDevices(1)))), packing.Candidates{}
		for _, n := range s.Nodes {
			s.ResourceSlices, all.Nodes = append(s.ResourceSlices, nodeSlice(n.Object.Name, 8)), append(all.Nodes, n.Object.Name)
		}
		require.Len(b, packing.ScaleIn(s, all).Remove, 125)
		for b.Loop() {
			packing.ScaleIn(s, all)
		}
	})
}

// BenchmarkScaleIn has every node as a candidate. Either they are half empty, or none can go.
func BenchmarkScaleIn(b *testing.B) {
	for _, mix := range mixes {
		for _, load := range [][2]string{{"half", "cpu=21 memory=64Gi"}, {"full", benchMachine}} {
			benchSizes(b, load[0]+"/"+mix.name, func(b *testing.B, size int) func() {
				s := benchCluster(size, load[1], mix.pods("old", 10*size))
				var candidates packing.Candidates
				for _, n := range s.Nodes {
					candidates.Nodes = append(candidates.Nodes, n.Object.Name)
				}
				require.Equal(b, load[0] == "half", len(packing.ScaleIn(s, candidates).Remove) > 0)
				return func() { packing.ScaleIn(s, candidates) }
			})
		}
	}
}

// mixedBenchCluster has one group with three zones and five sizes.
func mixedBenchCluster(size int, bound pods) snapshot {
	s := benchCluster(size, sized(16), bound)
	s.Groups = offerings("abc", 2, 4, 8, 16, 32)
	for i := range s.Nodes {
		s.Nodes[i].Group, s.Nodes[i].Offering = "g", s.Nodes[i].Group+"16"
	}
	return s
}

func BenchmarkOfferings(b *testing.B) {
	for _, mix := range mixes[:2] {
		benchSizes(b, "out/"+mix.name, func(b *testing.B, size int) func() {
			s := mixedBenchCluster(3, plain.pods("old", 45))
			s.Pending = mix.pods("new", 10*size)
			require.Empty(b, packing.ScaleOut(s).Unplaced)
			return func() { packing.ScaleOut(s) }
		})
		benchSizes(b, "consolidate/"+mix.name, func(b *testing.B, size int) func() {
			s := mixedBenchCluster(size, mix.pods("old", 10*size))
			request := anySwap(s)
			require.NotNil(b, packing.Consolidate(s, request))
			return func() { packing.Consolidate(s, request) }
		})
	}
}
