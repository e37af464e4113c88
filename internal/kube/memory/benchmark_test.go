package memory_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/kube"
)

// BenchmarkFillAndReplaceAllNodes has ten pods to a node wait for their nodes, and then replaces the nodes one by
// one, under a watch. The time per pod should hardly grow with the cluster.
func BenchmarkFillAndReplaceAllNodes(b *testing.B) {
	const podsPerNode, deployments = 10, 10
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			manifests := agent(container)
			for i := range deployments {
				name := fmt.Sprint("web", i)
				manifests += deployment(name, nodes*podsPerNode/deployments, requesting(fmt.Sprintf("cpu: 400m, memory: %dMi", 100+i))) +
					budget(name, name, "maxUnavailable: 10%")
			}
			for b.Loop() {
				w := open(b, instant)
				_, err := w.WatchPods(b.Context(), nil)
				require.NoError(b, err)
				w.apply(manifests)
				for i := range nodes {
					w.addNode(fmt.Sprint("old-", i))
				}
				for i := range nodes {
					w.addNode(fmt.Sprint("new-", i))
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
