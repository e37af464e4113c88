package e2e_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

// administer runs a command that takes the configuration, with this standard input.
func (d *installation) administer(stdin string, args ...string) result {
	d.t.Helper()
	cmd := droverCommand(d.t, append(args, "--config", filepath.Join(d.dir, "drover.yaml"))...)
	cmd.Stdin = strings.NewReader(stdin)
	return runToEnd(d.t, cmd)
}

func (d *installation) backUp() string {
	d.t.Helper()
	r := d.administer("", "backup", "-")
	require.Zero(d.t, r.exitCode, r.stderr)
	return r.stdout
}

func TestABackupFromBeforeAScaleOutIsRestoredAndNoMachineIsDeleted(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.converge(groupSpec{nodes: 2})
	file := d.backUp()
	d.converge(groupSpec{nodes: 4})
	d.deploy(8, 8)
	machines, witness := d.machines(), d.startWitness()

	refused := d.administer(file, "restore", "-")
	require.Equal(t, 1, refused.exitCode)
	require.Contains(t, refused.stderr, "--overwrite-log")
	restored := d.administer(file, "restore", "-", "--overwrite-log")
	require.Zero(t, restored.exitCode, restored.stderr)
	for name, r := range d.services {
		assert.Equal(t, 1, r.Wait(t), name)
		r.start()
	}
	d.awaitReady(serviceNames...)

	d.awaitWait("the group has 4 nodes and a target of 2, so Drover would drain and delete 2 nodes")
	assert.Contains(t, d.run("describe", d.group), "restored from a backup of")
	d.apply(groupSpec{nodes: 4})
	d.awaitWait("keep them as they are")
	d.run("rollout", "resume", d.group, "--timeout", rolloutTimeout)

	d.assertAtRest(4)
	assert.Equal(t, machines, d.machines())
	seen := witness.testify()
	seen.assertNothingTouched(t)
}

func TestAFullStoreIsNamedLosesNothingAndPassesOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	server := testbed.NewNATS(t)
	settings := filepath.Join(server.Dir, "nats.conf")
	replaceInFile(t, settings, "sync_interval", "max_file_store: 512KB, sync_interval")
	server.Start()
	d := configure(t, newTenant(t, testbed.SharedControlPlane(t)), server, testbed.StartRedis(t))
	d.bringUp()
	spec := groupSpec{nodes: 1}
	d.converge(spec)
	old := d.nodeNames()
	d.pin(old...)
	d.apply(spec.changed())
	d.awaitWait("do-not-disrupt")
	machines := d.machines()

	js := jetStreamOf(t, server.URL)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FILLER"})
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "FILLER", make([]byte, 600<<10))
	require.NoError(t, err)
	d.unpin(old...)

	refused := d.try("scale", d.group, "2")
	assert.Equal(t, 1, refused.exitCode)
	assert.Contains(t, refused.stderr, "the store of NATS is full")
	awaitTrue(t, "the drainer to be refused", func() bool { return strings.Contains(d.services["drainer"].Output(), "the store of NATS is full") })
	assert.EqualValues(t, 1, d.get().GetStatus().GetTargetNodeCount())
	assert.NotEmpty(t, d.backUp())
	assert.Equal(t, machines, d.machines())

	server.Stop()
	replaceInFile(t, settings, "512KB", "512MB")
	server.Start()
	d.awaitReady(serviceNames...)
	d.awaitRollout()
	d.assertAtRest(1)
	assert.NotEqual(t, old, d.nodeNames())
}
