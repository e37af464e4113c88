package memory_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

// BenchmarkFillAndReplaceAllNodes has ten pods to a node wait for their nodes, and then replaces the nodes one by
// one, under a watch. The time per pod should hardly grow with the cluster.
func BenchmarkFillAndReplaceAllNodes(b *testing.B) {
	const podsPerNode, deployments = 10, 10
	for _, c := range []struct {
		nodes int
		rules string
	}{{500, "none"}, {5000, "none"}, {500, "topology"}, {5000, "topology"}} {
		nodes := c.nodes
		b.Run(fmt.Sprint(nodes, " nodes, rules=", c.rules), func(b *testing.B) {
			manifests := agent(container)
			for i := range deployments {
				name := fmt.Sprint("web", i)
				spec := requesting(fmt.Sprintf("cpu: 400m, memory: %dMi", 100+i))
				if c.rules == "topology" {
					spec += ", " + []string{
						required("podAntiAffinity", term(name, host)), spreading(name, "zone", "DoNotSchedule, nodeTaintsPolicy: Honor"),
						preferred("podAntiAffinity", 1, term(name, host)),
					}[i%3]
				}
				manifests += deployment(name, nodes*podsPerNode/deployments, spec) + budget(name, name, "maxUnavailable: 10%")
			}
			sized := func(int) []func(*corev1.Node) { return nil }
			if c.rules == "topology" {
				// With room for all, the pods that have no required rule leave some for those that have.
				sized = func(i int) []func(*corev1.Node) {
					return []func(*corev1.Node){inZone(fmt.Sprint(i % 2)), holding("cpu", "40")}
				}
			}
			for b.Loop() {
				w := open(b, instant)
				_, err := w.WatchPods(b.Context(), nil)
				require.NoError(b, err)
				w.apply(manifests)
				for i := range nodes {
					w.addNode(fmt.Sprint("old-", i), sized(i)...)
				}
				for i := range nodes {
					w.addNode(fmt.Sprint("new-", i), sized(i)...)
					w.drainAndDelete(fmt.Sprint("old-", i))
				}
				require.Equal(b, map[string]int{"Running": nodes * (podsPerNode + 1)}, w.statuses())
				require.NoError(b, w.Close())
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*nodes*podsPerNode), "µs/pod")
		})
	}
}

func (w world) drainAndDelete(name string) {
	node, err := w.GetNode(w.t.Context(), name)
	require.NoError(w.t, err)
	require.NoError(w.t, kube.EditNode(w.t.Context(), w, node, cordoned))
	pods, err := w.ListPods(w.t.Context(), name)
	require.NoError(w.t, err)
	for _, pod := range pods {
		if pod.OwnerReferences[0].Kind != "DaemonSet" {
			require.NoError(w.t, w.evict(pod))
		}
	}
	w.deleteNode(name)
}
