package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// reportDeadlock writes a condition as node-problem-detector does.
func (c *tenant) reportDeadlock(node string, status corev1.ConditionStatus) {
	c.t.Helper()
	c.kubectl("patch", "node", node, "--subresource=status", "--patch", fmt.Sprintf(
		`{"status": {"conditions": [{"type": "KernelDeadlock", "status": %q, "lastTransitionTime": %q}]}}`, status, time.Now().Format(time.RFC3339)))
}

// awaitReadyStatus waits until every Node's Ready condition has a status.
func (c *tenant) awaitReadyStatus(status corev1.ConditionStatus) {
	c.t.Helper()
	awaitTrue(c.t, "every Node to be Ready="+string(status), func() bool {
		for _, node := range c.kubeNodes() {
			if kube.ReadyCondition(&node).Status != status {
				return false
			}
		}
		return true
	})
}

func TestADeadlockedNodeIsReplacedAfterItsTimeoutAndNotIfItClearsFirst(t *testing.T) {
	t.Parallel()
	const timeout = 15 * time.Second
	d := install(t)
	d.convergeWith(3, fmt.Sprintf(`auto_repair: {conditions: [{type: KernelDeadlock, status: "TRUE", timeout: %s}]}`, timeout))
	machines, nodes := d.machines(), d.nodeNames()
	recovers, broken := nodes[0], nodes[1]

	// The one that recovers would be due first.
	d.reportDeadlock(recovers, corev1.ConditionTrue)
	assert.Equal(t, recovers, d.awaitWait("KernelDeadlock=True").GetNode())
	d.reportDeadlock(recovers, corev1.ConditionFalse)
	brokeAt := time.Now()
	d.reportDeadlock(broken, corev1.ConditionTrue)

	d.awaitEvents("NodeDeleted", 1)
	d.awaitRollout()
	due := d.onlyEvent("RepairDue")
	assert.Equal(t, broken, due.GetNode())
	assert.GreaterOrEqual(t, due.GetTime().AsTime().Sub(brokeAt), timeout)
	assert.Equal(t, recovers, d.onlyEvent("NodeHealthy").GetNode())
	delete(machines, broken)
	assert.Subset(t, d.machines(), machines)
	assert.NotContains(t, d.machines(), broken)
	d.assertAtRest(3)
}

func TestANodeDeletedWithKubectlIsReplacedAndItsMachineRemoved(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.converge(groupSpec{nodes: 3})
	deleted := d.nodeNames()[0]

	d.kubectl("delete", "node", deleted)

	d.awaitEvents("NodeDeleted", 1)
	d.awaitRollout()
	assert.NotContains(t, d.machines(), deleted)
	assert.Len(t, d.events("NodeRequested"), 4)
	d.assertAtRest(3)
}

func TestStoppingAllHeartbeatsDeletesNothing(t *testing.T) {
	t.Parallel()
	// The rule outlasts the spread of the Nodes' last heartbeats, which is up to 10s, plus one round of the controller.
	const nodes, timeout = 4, 20 * time.Second
	plane := testbed.StartControlPlane(t)
	d := configure(t, newTenant(t, plane), testbed.StartNATS(t), testbed.StartRedis(t))
	d.bringUp()
	d.convergeWith(nodes, fmt.Sprintf(`auto_repair: {conditions: [{type: Ready, status: UNKNOWN, timeout: %s}]}`, timeout))
	d.deploy(nodes, 1)
	machines, witness := d.machines(), d.startWitness()

	thaw := plane.FreezeKubelets(t)
	d.awaitReadyStatus(corev1.ConditionUnknown)
	overdue := time.Now().Add(timeout + 3*time.Second)
	d.awaitEvents("RepairBraked", nodes)
	awaitTrue(t, "the rule's timeout to pass", func() bool { return time.Now().After(overdue) })

	assert.Equal(t, "NodeStatusUnknown", kube.ReadyCondition(d.kubeNode(d.nodeNames()[0])).Reason, "the node lifecycle controller's word")
	assert.Regexp(t, `Waiting for:\n  RepairBraked .* [34] of the 4 nodes`, d.run("describe", d.group), "the brake holds from the third node on")

	thaw()
	d.awaitReadyStatus(corev1.ConditionTrue)
	awaitTrue(t, "the nodes to be available", func() bool { return d.get().GetStatus().GetAvailableNodeCount() == nodes })

	assert.Equal(t, testimony{mostNodes: nodes}, witness.testify(), "every node and pod stopped serving, and nothing else happened")
	assert.Empty(t, d.events("RepairDue"))
	assert.Equal(t, machines, d.machines())
	d.assertAtRest(nodes)
}

func TestARestartCuresANodeOnItsOwnMachine(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.convergeWith(3, `auto_repair: {conditions: [{type: KernelDeadlock, status: "TRUE", timeout: 1s, action: RESTART}]}`)
	d.deploy(6, 1)
	broken := d.busyNode()
	before, machines, witness := d.kubeNode(broken), d.machines(), d.startWitness()

	d.reportDeadlock(broken, corev1.ConditionTrue)

	d.awaitEvents("NodeRestarted", 1)
	d.awaitRollout()
	assert.Equal(t, 5, d.assertRestarted(before, witness).fewestServingPods)
	for _, condition := range d.kubeNode(broken).Status.Conditions {
		assert.NotEqualValues(t, "KernelDeadlock", condition.Type)
	}
	assert.Equal(t, machines, d.machines())
	d.assertAtRest(3)
}

// assertRestarted checks that one node has booted again after a drain within the budget of six pods, of which one may
// be away, and that no Node came or went.
func (d *installation) assertRestarted(before *corev1.Node, witness *witness) testimony {
	d.t.Helper()
	d.awaitServing(workload, 6)
	after, seen := d.kubeNode(before.Name), witness.testify()
	assert.Equal(d.t, before.UID, after.UID)
	assert.NotEqual(d.t, before.Status.NodeInfo.BootID, after.Status.NodeInfo.BootID)
	assert.Equal(d.t, before.Name, d.onlyEvent("MachineRestarted").GetNode())
	assert.GreaterOrEqual(d.t, seen.fewestServingPods, 5, "the budget")
	assert.Empty(d.t, seen.podsDeleted, "pods that left without an eviction")
	assert.Equal(d.t, 1, seen.nodesCordoned, "nodes cordoned")
	assert.Zero(d.t, seen.nodesAdded+seen.nodesDeleted, "nodes added or deleted")
	for _, pod := range d.pods(workload) {
		assert.NotEqual(d.t, before.Name, pod.Spec.NodeName, "%s stayed through the restart", pod.Name)
	}
	return seen
}

func TestSimulatedFaultsHoldAgainstKWOK(t *testing.T) {
	t.Parallel()
	cluster := newTenant(t, testbed.SharedControlPlane(t))
	_, u := startDev(t, cluster.name, "--kubeconfig", cluster.plane.Kubeconfig)
	u.convergeWith(3, `auto_repair: {conditions: [{type: Ready, status: "FALSE", timeout: 2s}]}`)
	nodes := u.nodeNames()

	// KWOK would make a Node Ready again within moments, long before these are due or over.
	u.run("sim", "condition", nodes[0], "Ready=False")
	u.awaitEvents("NodeDeleted", 1)
	u.awaitRollout()
	u.run("sim", "preempt", nodes[1])
	u.awaitEvents("NodeDeleted", 2)
	u.awaitRollout()
	assert.Equal(t, nodes[0], u.onlyEvent("RepairDue").GetNode())
	assert.Contains(t, u.onlyEvent("MachineLost").GetMessage(), "preempted")

	u.run("sim", "outage", "--for", "1h")
	u.awaitEvents("RepairBraked", 3)
	cluster.awaitReadyStatus(corev1.ConditionUnknown)
	u.run("sim", "outage", "--for", "0")
	awaitTrue(t, "the nodes to be available", func() bool { return u.get().GetStatus().GetAvailableNodeCount() == 3 })

	for _, n := range u.nodes() {
		require.Equal(t, v1.Node_READY, n.GetPhase())
		assert.Equal(t, "fake", cluster.kubeNode(n.GetName()).Annotations[testbed.KWOKAnnotation])
	}
	assert.Equal(t, cluster.servingNodes(), u.providerIDs())
}
