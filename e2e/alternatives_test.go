package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers/sim"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAPreemptedGroupEndsOnRegularNodesAndReturnsWithTheStock(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]string{
		"fixed":      "fixed_node_count: 3",
		"autoscaled": "autoscaling: {max_node_count: 6, out_of_stock_delay: 1s}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := install(t, "rollout: {out_of_stock_delay: 1s}", "machines: {poll_interval: 0.5s}")
			regular, preemptible := small(""), small("")
			preemptible.Preemptible = true
			d.declare(size, smallNodes+", preemptible: {}, alternatives: [{preemptible: false}]")
			// Each pod needs a node of its own.
			d.runService(2, d.servicePod("front", "3"))
			d.runService(1, d.servicePod("single", "3"))
			d.awaitServing(workload, 3)
			d.awaitFleet(fleet{preemptible: 3})
			cloud := d.cloud()

			require.NoError(t, cloud.SetStock(sim.StockRule{Preemptible: new(true)}))
			for _, node := range d.nodeNames() {
				require.NoError(t, cloud.Preempt(node))
			}

			d.awaitFleet(fleet{regular: 3})
			awaitTrue(t, "the pods to serve on the regular nodes", func() bool {
				now, _, _ := d.snapshot()
				return countOf(now.pods, func(pod *corev1.Pod) bool { return podServes(pod) && now.nodes[pod.Spec.NodeName] != nil }) == 3
			})
			d.awaitServing(workload, 3)
			d.awaitASecondOld()
			assert.Len(t, d.events("MachineLost"), 3)

			// A try that finds no stock disturbs nothing.
			machines, witness := d.machines(), d.startWitness()
			d.awaitEvents("SwapEnded", 1)
			assert.Contains(t, d.events("SwapEnded")[0].GetEvent().GetSwapEnded().GetFailure(), "the provider has refused "+preemptible.String())
			assert.Equal(t, testimony{mostNodes: 3, fewestServingNodes: 3, fewestServingPods: 3}, witness.testify())
			assert.Equal(t, machines, d.machines())

			require.NoError(t, cloud.SetStock(sim.StockRule{InStock: true}))

			d.awaitFleet(fleet{preemptible: 3})
			d.awaitServing(workload, 3)
			seen := witness.testify()
			seen.assertGentle(t)
			assert.Equal(t, 3, seen.fewestServingNodes, "availability")
			assert.Equal(t, 3, seen.nodesAdded, "nodes added")
			assert.Equal(t, 3, seen.podsEvicted, "each pod moves once")
			for _, event := range d.events("SwapStarted") {
				assert.Equal(t, v1.SwapStarted_PREEMPTIBLE, event.GetEvent().GetSwapStarted().GetReason())
			}
			d.assertAtRest(3)
		})
	}
}

func TestATinyPodMovesFromAHugeNodeToTheSmallestAlternative(t *testing.T) {
	t.Parallel()
	version, err := testbed.SharedControlPlane(t).Client.Discovery().ServerVersion()
	require.NoError(t, err)
	d := install(t, fmt.Sprintf(`catalog:
      platforms:
        - name: cpu
          presets:
            - {name: huge, vcpus: 64, memory_gibibytes: 256, price_per_hour: 2}
            - {name: medium, vcpus: 8, memory_gibibytes: 32, price_per_hour: 0.25}
            - {name: tiny, vcpus: 2, memory_gibibytes: 8, price_per_hour: 0.0625}
      images: [{kubernetes_version: %s.%s.0, infra_version: 1, os: ubuntu24.04, platforms: [cpu]}]`, version.Major, version.Minor))
	const spec, huge = "autoscaling: {max_node_count: 3, scale_in_delay: 1s}", "resources: {platform: cpu, preset: huge}"
	d.declare(spec, huge)
	d.runService(1, d.servicePod("single", "100m"))
	d.awaitServing(workload, 1)
	d.awaitFleet(fleet{{Platform: "cpu", Preset: "huge"}: 1})
	d.awaitASecondOld()
	old, witness := d.busyNode(), d.startWitness()

	d.declare(spec, huge+", alternatives: [{preset: medium}, {preset: tiny}]")

	tiny := group.Offering{Platform: "cpu", Preset: "tiny"}
	d.awaitFleet(fleet{tiny: 1})
	d.awaitServing(workload, 1)
	// One serving node at all times means that the new one was ready before the old one was cordoned.
	assert.Equal(t, testimony{
		mostNodes: 2, fewestServingNodes: 1, fewestServingPods: 1, nodesAdded: 1, nodesCordoned: 1, nodesDeleted: 1, podsEvicted: 1,
	}, witness.testify())
	started := d.onlyEvent("SwapStarted")
	swap := started.GetEvent().GetSwapStarted()
	assert.Equal(t, v1.SwapStarted_CONSOLIDATION, swap.GetReason())
	assert.Equal(t, []string{old}, swap.GetNodes())
	assert.EqualValues(t, 1, swap.GetPodCount())
	assert.EqualExportedValues(t, &v1.Saving{PerHour: new(1.9375), Vcpus: 62, MemoryGibibytes: 248}, swap.GetSaving())
	assert.Contains(t, started.GetMessage(), "saves 1.938 an hour")
	assert.Empty(t, d.onlyEvent("SwapEnded").GetEvent().GetSwapEnded().GetFailure())
	assert.Empty(t, d.events("NodeOutdated"))
	d.assertAtRest(1)
}
