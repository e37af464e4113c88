package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestMaintenanceInPlaceWaitsForTheBudgetAndRestartsTheSameMachine(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.convergeWith(3, "maintenance: {policy: RESTART_IN_PLACE}")
	d.deploy(6, 0)
	node := d.busyNode()
	before, machines, witness := d.kubeNode(node), d.machines(), d.startWitness()

	d.run("maintain", node)

	assert.Equal(t, node, d.awaitWait("disruption budget "+d.name+"/"+workload).GetNode())
	assert.Empty(t, d.events("MachineRestarted"))
	d.loosenBudget()
	d.awaitRollout()

	seen := d.assertRestarted(before, witness)
	assert.Equal(t, 2, seen.fewestServingNodes)
	assert.Equal(t, 5, seen.fewestServingPods)
	assert.Equal(t, machines, d.machines())
	d.assertAtRest(3)
}

func TestMaintenanceMovesPodsToTheSpareAndMakesTheirNodeTheNextSpare(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.convergeWith(2, "maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}")
	d.deploy(6, 1)
	node, spare := d.busyNode(), d.onlySpare()
	require.NotEqual(t, node, spare)
	before, machines, witness := d.kubeNode(node), d.machines(), d.startWitness()

	d.run("maintain", node, "--timeout", rolloutTimeout)

	// One pod gets a successor first. If that pod is the last to go, six serve throughout.
	seen := d.assertRestarted(before, witness)
	assert.Equal(t, 1, seen.fewestServingNodes, "the spare opens first")
	assert.Equal(t, 6, seen.podsEvicted)
	assert.Equal(t, node, d.onlySpare())
	for _, pod := range d.pods(workload) {
		assert.Equal(t, spare, pod.Spec.NodeName)
	}
	assert.Equal(t, machines, d.machines())
	d.verifyLog(d.get().GetMetadata().GetId())
}

// onlySpare returns the node that is held back, and checks that Kubernetes keeps pods off it.
func (d *installation) onlySpare() string {
	d.t.Helper()
	var spares []string
	for _, n := range d.nodes() {
		if n.GetPhase() == v1.Node_HELD_BACK {
			spares = append(spares, n.GetName())
		}
	}
	require.Len(d.t, spares, 1)
	assert.True(d.t, d.kubeNode(spares[0]).Spec.Unschedulable)
	return spares[0]
}
