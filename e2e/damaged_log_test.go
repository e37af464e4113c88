package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/store/eventlog"
)

func logDir(server *testbed.Server) string {
	return filepath.Join(server.Dir, "jetstream", "$G", "streams", eventlog.Stream)
}

func logFile(server *testbed.Server) string { return filepath.Join(logDir(server), "msgs", "1.blk") }

func sizeOfLog(t *testing.T, server *testbed.Server) int {
	t.Helper()
	info, err := os.Stat(logFile(server))
	require.NoError(t, err)
	return int(info.Size())
}

func editLog(t *testing.T, server *testbed.Server, edit func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(logFile(server))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(logFile(server), edit(data), 0o600))
}

func TestALogThatHasGoneBackIsNotCarriedOut(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(data []byte, offset int) []byte{
		"its tail is lost": func(data []byte, offset int) []byte { return data[:offset] },
		"a byte flips": func(data []byte, offset int) []byte {
			// It is in the length of a record, so NATS can read none after it.
			data[offset+3] ^= 0x40
			return data
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := install(t)
			d.converge(groupSpec{nodes: 3})
			offset := sizeOfLog(t, d.nats)
			d.converge(groupSpec{nodes: 8})
			d.deploy(8, 8)
			machines, witness := d.machines(), d.startWitness()

			// So the processes that meet the damage have just started, and remember nothing.
			for _, r := range d.services {
				r.Kill()
			}
			d.nats.Stop()
			editLog(t, d.nats, func(data []byte) []byte { return damage(data, offset) })
			d.nats.Start()
			findings, passed := d.doctor(nil)
			assert.False(t, passed)
			assert.Regexp(t, "FAIL  groups: .*the log has gone back", findings)

			d.bringUp()
			assert.Equal(t, "Restored", d.awaitWait("gone back").GetCode())
			d.awaitWait("the group has 8 nodes and a target of 3")
			findings, _ = d.doctor(nil)
			assert.Contains(t, findings, "warn  groups: the log lacks a part of the history of "+d.group)
			d.apply(groupSpec{nodes: 8})
			d.resumeAfterRestore()
			witness.testify().assertNothingTouched(t)
			assert.Equal(t, machines, d.machines())
			d.assertAtRest(8)
		})
	}
}

func TestAHoleInOneCopyIsNamedAndNeverReadPast(t *testing.T) {
	t.Parallel()
	servers := testbed.StartNATSCluster(t, 3)
	d := configureReplicated(t, newTenant(t, testbed.SharedControlPlane(t)), servers)
	d.bringUp()
	js, spec := jetStreamOf(t, d.nats.URL), groupSpec{nodes: 2}
	d.converge(spec)
	name := "nats-0"
	if awaitReplicated(t, js) == name {
		name = "nats-1"
	}
	damaged := named(t, servers, name)
	offset := sizeOfLog(t, damaged)
	d.converge(spec.changed())
	awaitReplicated(t, js)
	require.Zero(t, damaged.Terminate())
	// The server takes the lost commits for applied, and stores the next ones after the gap.
	editLog(t, damaged, func(data []byte) []byte { return data[:offset] })
	testbed.StartTogether(t, damaged)
	testbed.AwaitLeaders(t, servers)
	d.converge(spec)

	awaitFindings := func(pattern string) {
		testbed.Await(t, "the doctor to say "+pattern, func(context.Context) error {
			findings, _ := d.doctor(nil, "--service", "scheduler")
			require.NotRegexp(t, "on nats-[^"+name[len(name)-1:]+"] lacks", findings, "a whole copy is taken for a damaged one")
			if !strings.Contains(findings, pattern) {
				return fmt.Errorf("it says %s", findings)
			}
			return nil
		})
	}
	awaitFindings("FAIL  copies: the one on " + name + " lacks ")
	awaitFindings("delete the folder jetstream/ACCOUNT/streams/DROVER_LOG")
	exported := d.run("export", d.group, "-f", "-")

	// The status-aggregator would have another copy lead at once.
	d.services["status-aggregator"].Kill()
	awaitCluster(t, js, eventlog.Stream, "the damaged copy as its leader", func(cluster *jetstream.ClusterInfo) bool {
		if cluster.Leader != name {
			_, _ = js.Conn().Request(jetstream.DefaultAPIPrefix+"STREAM.LEADER.STEPDOWN."+eventlog.Stream, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, name), testbed.Tick*10)
		}
		return cluster.Leader == name
	})
	testbed.AwaitLeaders(t, servers)
	d.refused("the log has a hole", "export", d.group, "-f", "-")
	d.refused("the log has a hole", "events", d.group)
	findings, _ := d.doctor(nil)
	assert.NotContains(t, findings, "gone back")
	fresh := d.startAPI(d.nats.URL)
	assert.EqualValues(t, 2, (&user{t: t, server: fresh.url(), group: d.group}).get().GetStatus().GetReadyNodeCount())

	d.services["status-aggregator"].start()
	awaitCluster(t, js, eventlog.Stream, "a whole copy as its leader", func(cluster *jetstream.ClusterInfo) bool { return cluster.Leader != name })
	testbed.AwaitLeaders(t, servers)
	assert.Equal(t, strings.Count(exported, "\n"), strings.Count(d.run("export", d.group, "-f", "-"), "\n"))

	damaged.Stop()
	require.NoError(t, os.RemoveAll(logDir(damaged)))
	testbed.StartTogether(t, damaged)
	testbed.AwaitLeaders(t, servers)
	awaitFindings("ok    copies: all 3 are whole, and the same")
	d.converge(spec.changed())
	d.assertAtRest(2)
}

func TestDoctorAsksNATSWhetherItSyncsEveryCommit(t *testing.T) {
	t.Parallel()
	d := configure(t, newTenant(t, testbed.SharedControlPlane(t)), testbed.StartNATS(t), testbed.StartRedis(t))
	findings, _ := d.doctor(nil, "--service", "scheduler")
	assert.Contains(t, findings, "warn  sync: ")
	findings, _ = d.doctor(nil, "--service", "scheduler", "--nats-monitoring", d.nats.Monitoring)
	assert.Contains(t, findings, "ok    sync: ")

	d.nats.Stop()
	replaceInFile(t, filepath.Join(d.nats.Dir, "nats.conf"), ", sync_interval: always", "")
	d.nats.Start()
	findings, passed := d.doctor(nil, "--service", "scheduler", "--nats-monitoring", "http://"+d.nats.Monitoring+"/varz")
	assert.False(t, passed)
	assert.Contains(t, findings, "FAIL  sync: a power cut would lose commits")
}

// A server that has stopped in good order remembers how far the log reached, so the loss is a hole at its end.
func TestALoneLogWithAHoleStopsTheServicesUntilItIsRestored(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.converge(groupSpec{nodes: 3})
	offset := sizeOfLog(t, d.nats)
	d.converge(groupSpec{nodes: 8})
	machines, lost := d.machines(), d.onlyEvent("NodeGroupUpdated")
	for _, r := range d.services {
		r.Kill()
	}
	require.Zero(t, d.nats.Terminate())
	editLog(t, d.nats, func(data []byte) []byte { return data[:offset] })
	d.nats.Start()

	provisioner := d.services["provisioner"]
	provisioner.start()
	assert.Equal(t, 1, provisioner.Wait(t))
	assert.Contains(t, provisioner.Output(), "the log has a hole")
	findings, passed := d.doctor(nil)
	assert.False(t, passed)
	assert.Contains(t, findings, "drover backup --without-history")
	taken := d.administer("", "backup", "-", "--without-history")
	assert.Contains(t, taken.stderr, "the groups are as they were before")
	d.mustAdminister(taken.stdout, "restore", "-", "--overwrite-log")

	d.bringUp()
	d.awaitWait("the group has 8 nodes and a target of 3")
	backedUp := d.onlyEvent("NodeGroupRestored").GetEvent().GetNodeGroupRestored().GetBackupTime()
	assert.Less(t, backedUp.AsTime(), lost.GetTime().AsTime(), "the backup seems to have the change that it lacks")
	d.apply(groupSpec{nodes: 8})
	d.resumeAfterRestore()
	assert.Equal(t, machines, d.machines())
}
