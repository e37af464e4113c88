package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func (s testimony) assertNothingTouched(t *testing.T) {
	t.Helper()
	assert.Zero(t, s.nodesAdded+s.nodesCordoned+s.nodesDeleted+s.podsEvicted+len(s.podsDeleted), "%+v", s)
}

func TestAProviderThatKnowsNoMachinesCostsNoNode(t *testing.T) {
	t.Parallel()
	d := install(t, "machines: {poll_interval: 0.5s}")
	d.converge(groupSpec{nodes: 5})
	d.deploy(5, 0)
	machines, witness := d.machines(), d.startWitness()

	d.restartWith("provisioner", "state_dir: sim", "state_dir: moved")
	d.awaitEvents("MachineMissing", 5)
	assert.Equal(t, "LossBraked", d.awaitWait("5 of the 5 machines of the group are missing").GetCode())
	assert.Contains(t, d.run("why", d.nodeNames()[0]), "its kubelet still reports")

	findings, _ := d.doctor([]string{"state_dir: sim", "state_dir: moved"})
	assert.Contains(t, findings, "FAIL  cluster e2e, provider sim: it lists no machine for ")

	// Not even a user's word deletes a Node that reports.
	d.run("rollout", "resume", d.group)
	d.awaitEvents("MachineMissing", 10)
	d.restartWith("provisioner")
	d.awaitEvents("MachineFound", 5)
	witness.testify().assertNothingTouched(t)
	assert.Equal(t, machines, d.machines())
	d.assertAtRest(5)
}
