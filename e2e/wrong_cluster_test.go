package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/services"
)

func TestServicesInAnotherClusterDoNothingUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	d, other := install(t), testbed.StartControlPlane(t)
	spec, wrong := groupSpec{nodes: 1}, []string{d.plane.Kubeconfig, other.Kubeconfig}
	d.converge(spec)

	d.restartWith("drainer", wrong...)
	d.apply(spec.changed())
	assert.Equal(t, "WrongCluster", d.awaitWait("the drainer can't do its work: it sees another cluster").GetCode())
	d.awaitEvents("InspectionRequested", 1)
	assert.Empty(t, d.events("InspectionFinished"))
	d.restartWith("drainer")
	d.awaitRollout()

	machines, witness := d.machines(), d.startWitness()
	for _, service := range services.Names(services.Kubernetes) {
		d.restartWith(service, wrong...)
	}
	d.awaitReady("api")
	for _, service := range []string{"provisioner", "observer", "drainer"} {
		d.services[service].awaitUnready("another cluster")
		d.awaitWait("the " + service + " can't do its work: it sees another cluster")
	}
	findings, passed := d.doctor(wrong)
	assert.False(t, passed)
	assert.Regexp(t, "FAIL  cluster e2e, identity: .*another cluster", findings)
	d.refused("the api sees the UID", "cluster", "accept", "a-typo")
	uid := uidOf(t, other)
	assert.Contains(t, d.run("describe", d.group), "drover cluster accept "+uid)
	assert.Contains(t, d.run("cluster", "accept", uid, "--dry-run"), "replace the 1 node that it lacks")
	witness.testify().assertNothingTouched(t)
	assert.Equal(t, machines, d.machines())
	assert.Empty(t, d.events("NodeUnhealthy"))

	d.run("cluster", "accept", uid)
	d.awaitRollout()
	d.tenant = &tenant{t: t, plane: other, client: other.Client, name: d.name}
	assert.NotEqual(t, machines, d.machines())
	d.assertAtRest(1)
	assert.Contains(t, d.run("cluster", "accept", uid), "unchanged")
}

func TestTheStrayOfADeletedGroupIsSweptOnceARebuiltClusterIsAccepted(t *testing.T) {
	t.Parallel()
	d, other := install(t, "machines: {poll_interval: 1s, sweep_grace: 1h}"), testbed.StartControlPlane(t)
	d.converge(groupSpec{nodes: 1})
	machines, saved := filepath.Join(d.dir, "sim", "machines"), t.TempDir()
	require.NoError(t, os.CopyFS(saved, os.DirFS(machines)))
	d.run("delete", d.group, "--wait")
	require.NoError(t, os.CopyFS(machines, os.DirFS(saved)))
	d.awaitEvents("StrayMachineFound", 1)

	for _, service := range services.Names(services.Kubernetes) {
		d.restartWith(service, d.plane.Kubeconfig, other.Kubeconfig, "sweep_grace: 1h", "sweep_grace: 1s")
	}
	d.awaitReady("api")
	uid := uidOf(t, other)
	findings, _ := d.doctor([]string{d.plane.Kubeconfig, other.Kubeconfig})
	assert.Regexp(t, "warn  cluster e2e, identity: .*1 deleted group .*drover cluster accept "+uid, findings)
	assert.Regexp(t, "^the deleted group "+d.group+" would move to the cluster\n  the sweep would delete 1 stray machine with no Node there: ",
		d.run("cluster", "accept", uid, "--dry-run"))
	require.Len(t, d.machines(), 1)

	assert.Contains(t, d.run("cluster", "accept", uid), "the sweep will delete 1 stray machine")
	d.awaitEvents("StrayMachineCleared", 1)
	assert.Empty(t, d.machines())
	assert.Contains(t, d.run("cluster", "accept", uid), "unchanged")
}

func uidOf(t *testing.T, plane *testbed.ControlPlane) string {
	t.Helper()
	system, err := plane.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	require.NoError(t, err)
	return string(system.UID)
}
