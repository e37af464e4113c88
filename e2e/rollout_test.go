package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestThirtyLoadedNodesRollWithinSurgeAvailabilityAndBudget(t *testing.T) {
	t.Parallel()
	d := install(t)
	// Of 30 nodes, 12% rounds up to 4 for the surge, and 9% rounds down to 2.
	spec := groupSpec{nodes: 30, strategy: "max_surge: 12%, max_unavailable: 9%"}
	d.converge(spec)
	d.deploy(90, 9)
	witness, census := d.startWitness(), d.startCensus()

	d.converge(spec.changed())

	d.awaitServing(workload, 90)
	witness.testify().assertFullRollout(t, promise{nodes: 30, surge: 4, unavailable: 2, pods: 90, podsAway: 9})
	census.assertOneMachinePerRequest(60)
	d.assertAtRest(30)
	for _, node := range d.kubeNodes() {
		assert.Equal(t, "2", node.Labels["drover.dev/revision"], node.Name)
		assert.Equal(t, "8vcpu-32gb", node.Labels["drover.dev/preset"], node.Name)
	}
}

func TestAnUndoLiftsOurCordonAndLeavesAnAdministrators(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 2, strategy: "max_surge: 2"}
	d.converge(spec)
	machines, nodes := d.machines(), d.nodeNames()
	ours, theirs := nodes[0], nodes[1]
	d.pin(ours, theirs)
	d.kubectl("cordon", theirs)
	d.apply(spec.changed())
	d.awaitWait(d.name + "/" + ours)
	d.awaitWait(d.name + "/" + theirs)
	for _, name := range nodes {
		require.True(t, d.kubeNode(name).Spec.Unschedulable, name)
		require.Contains(t, d.kubeNode(name).Labels, corev1.LabelNodeExcludeBalancers, name)
	}

	d.run("rollout", "undo", d.group)
	d.awaitEvents("NodeUncordoned", 2)
	assert.Equal(t, theirs, d.awaitWait("stands in for no node").GetNode())

	assert.False(t, d.kubeNode(ours).Spec.Unschedulable, "our cordon")
	assert.True(t, d.kubeNode(theirs).Spec.Unschedulable, "the administrator's cordon")
	for _, name := range nodes {
		assert.NotContains(t, d.kubeNode(name).Labels, corev1.LabelNodeExcludeBalancers, name)
	}
	d.kubectl("uncordon", theirs)
	d.awaitRollout()
	assert.Equal(t, machines, d.machines())
	d.awaitServing("pin", 2)
	d.awaitTaints(ours)
	d.awaitTaints(theirs)
	d.assertAtRest(2)
}

func TestLabelsAndTaintsChangeInPlace(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{
		nodes: 3, strategy: "metadata_updates: IN_PLACE",
		labels: "team: red, dropped: soon", taints: "{key: dropped, effect: PREFER_NO_SCHEDULE}",
	}
	d.converge(spec)
	d.deploy(3, 0)
	machines := d.machines()
	for name := range machines {
		require.Subset(t, d.kubeNode(name).Labels, map[string]string{"team": "red", "dropped": "soon"})
		d.awaitTaints(name, "dropped:PreferNoSchedule")
	}
	d.kubectl("label", "nodes", "--selector", d.ownNodes().LabelSelector, "admin=was-here")
	d.kubectl("taint", "nodes", "--selector", d.ownNodes().LabelSelector, "admin:PreferNoSchedule")

	spec.labels = "team: blue, added: later"
	spec.taints = "{key: added, value: later, effect: NO_SCHEDULE}, {key: evicts, effect: NO_EXECUTE}"
	d.converge(spec)

	assert.Equal(t, machines, d.machines())
	for name := range machines {
		labels := d.kubeNode(name).Labels
		assert.Subset(t, labels, map[string]string{"team": "blue", "added": "later", "admin": "was-here"})
		assert.NotContains(t, labels, "dropped")
		d.awaitTaints(name, "added=later:NoSchedule", "admin:PreferNoSchedule")
	}

	d.run("scale", d.group, "4", "--timeout", rolloutTimeout)

	d.awaitTaints(d.nodeNames()[3], "added=later:NoSchedule", "evicts:NoExecute")
	d.assertAtRest(4)
}
