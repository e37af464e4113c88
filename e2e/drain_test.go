package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/code"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// heldNode is a group of one node, whose one pod has a budget that allows nothing.
type heldNode struct {
	*installation

	spec      groupSpec
	node, pod string
	witness   *witness
}

func installHeldNode(t *testing.T, strategy string) *heldNode {
	t.Helper()
	d := &heldNode{installation: install(t), spec: groupSpec{nodes: 1, strategy: strategy}}
	d.converge(d.spec)
	d.deploy(1, 0)
	d.node, d.pod, d.witness = d.nodeNames()[0], d.pods(workload)[0].Name, d.startWitness()
	return d
}

func (d *heldNode) blocker() string {
	return fmt.Sprintf("pod %s/%s is held by disruption budget %[1]s/%[3]s", d.name, d.pod, workload)
}

func (d *heldNode) assertUntouched() {
	d.t.Helper()
	seen := d.witness.testify()
	assert.Equal(d.t, 1, seen.nodesCordoned, "nodes cordoned")
	assert.Equal(d.t, 1, seen.fewestServingPods, "the fewest serving pods")
	assert.Zero(d.t, seen.nodesDeleted, "nodes deleted")
	assert.Contains(d.t, d.machines(), d.node)
}

func TestABudgetThatAllowsNothingHoldsADrainAndIsNamed(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "")

	d.apply(d.spec.changed())

	wait := d.awaitWait(d.blocker())
	assert.Equal(t, "DrainBlocked", wait.GetCode())
	assert.Equal(t, d.node, wait.GetNode())
	assert.Contains(t, d.run("describe", d.group), d.blocker())
	status := d.try("rollout", "status", d.group, "--timeout", "3s")
	assert.Equal(t, 1, status.exitCode)
	assert.Contains(t, status.stderr, d.blocker())
	d.assertUntouched()

	d.loosenBudget()

	d.awaitRollout()
	d.awaitServing(workload, 1)
	assert.Equal(t, testimony{
		mostNodes: 2, fewestServingNodes: 1, fewestServingPods: 1, nodesAdded: 1, nodesCordoned: 1, nodesDeleted: 1, podsEvicted: 1,
	}, d.witness.testify())
	assert.Empty(t, d.events("DrainTimedOut"))
	d.assertAtRest(1)
}

func TestADrainThatTimesOutDeletesThePods(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "drain_timeout: 5s")

	d.converge(d.spec.changed())

	started, timedOut := d.onlyEvent("DrainStarted"), d.onlyEvent("DrainTimedOut")
	assert.Equal(t, d.node, timedOut.GetNode())
	assert.True(t, timedOut.GetEvent().GetDrainTimedOut().GetDeletesPods())
	assert.EqualValues(t, 1, timedOut.GetEvent().GetDrainTimedOut().GetRemainingPods())
	deadline := started.GetTime().AsTime().Add(5 * time.Second)
	assert.False(t, timedOut.GetTime().AsTime().Before(deadline), "the drain timed out early")
	d.awaitServing(workload, 1)
	// Kubernetes keeps whole seconds.
	assert.False(t, d.pods(workload)[0].CreationTimestamp.Time.Before(deadline.Truncate(time.Second)), "the pod was replaced early")
	seen := d.witness.testify()
	assert.Equal(t, []string{d.pod}, seen.podsDeleted)
	assert.Empty(t, seen.podsStranded)
	assert.Equal(t, 1, seen.nodesDeleted)
	d.assertAtRest(1)
}

func TestADrainThatTimesOutUnderHaltKeepsThePodsAndLiftsTheCordon(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "drain_timeout: 5s, on_drain_timeout: HALT")

	d.apply(d.spec.changed())

	status := d.try("rollout", "status", d.group, "--timeout", rolloutTimeout)
	assert.Equal(t, 1, status.exitCode)
	assert.Contains(t, status.stderr, d.blocker())
	halted := d.get().GetStatus()
	require.Equal(t, v1.Halt_DRAIN_TIMED_OUT, halted.GetHalt().GetReason())
	assert.EqualValues(t, code.Code_FAILED_PRECONDITION, halted.GetOperation().GetStatus().GetCode())
	assert.False(t, d.onlyEvent("DrainTimedOut").GetEvent().GetDrainTimedOut().GetDeletesPods())
	awaitTrue(t, "the cordon to be lifted", func() bool { return nodeServes(d.kubeNode(d.node)) })
	d.assertUntouched()

	d.loosenBudget()
	d.run("rollout", "resume", d.group, "--timeout", rolloutTimeout)

	seen := d.witness.testify()
	assert.Equal(t, 1, seen.podsEvicted)
	assert.Empty(t, seen.podsDeleted)
	d.assertAtRest(1)
}

func TestADrainKeepsItsFirstDeadlineWhenTheDrainerIsKilled(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "drain_timeout: 1h")
	d.apply(d.spec.changed())
	deadline := d.awaitWait(d.blocker()).GetUntil().AsTime()
	require.Equal(t, d.onlyEvent("DrainStarted").GetTime().AsTime().Add(time.Hour), deadline)

	d.services["drainer"].Kill()
	// Only the next drainer can tell of this new blocker.
	d.pin(d.node)
	d.loosenBudget()
	d.services["drainer"].start()

	assert.Equal(t, deadline, d.awaitWait("do-not-disrupt").GetUntil().AsTime())
	d.unpin(d.node)
	d.awaitRollout()
	assert.Len(t, d.events("DrainStarted"), 1)
	d.assertAtRest(1)
}

func TestBudgetsHoldADeletionUntilItIsForced(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "")

	d.run("delete", d.group)

	d.awaitWait(d.blocker())
	d.assertUntouched()

	d.run("delete", d.group, "--force", "--timeout", rolloutTimeout)

	assert.Equal(t, []string{d.pod}, d.witness.testify().podsDeleted)
	assert.Empty(t, d.machines())
	assert.Empty(t, d.kubeNodes())
	assert.JSONEq(t, `{"items": []}`, d.run("get", "-o", "json"))
}
