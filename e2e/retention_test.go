package e2e_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestATrimmedLogGivesTheSameGroupsAndSaysWhereItsHistoryStarts(t *testing.T) {
	t.Parallel()
	const starts = "history starts"
	testbed.SkewedDrover(t)
	plane := testbed.SharedControlPlane(t)
	d := configureOneProcess(t, newTenant(t, plane), plane.Kubeconfig, "history: {retention: 1h, archive_dir: archive}")
	data, archive, spec := filepath.Join(d.dir, "data"), filepath.Join(d.dir, "archive"), groupSpec{nodes: 2}
	require.NoError(t, os.Mkdir(archive, 0o700))
	process := d.serveAll("--data-dir", data)
	d.converge(spec)
	first := d.nodeNames()[0]
	d.converge(spec.changed())
	before, second := d.get(), d.nodeNames()[0]

	// The embedded NATS has the process's clock, so two hours have passed for the log.
	process.restartSkewed(2 * time.Hour)
	process.awaitOutput("trimmed the log")
	process.restartSkewed(2 * time.Hour)
	assert.True(t, proto.Equal(before, d.get()), "%v", d.get())
	assert.Contains(t, d.run("why", second), starts)
	d.refused(starts, "why", first)
	assert.Contains(t, d.run("replay", d.group, "--verify"), starts)
	assert.Contains(t, d.try("events", d.group).stderr, starts)
	archived, err := filepath.Glob(filepath.Join(archive, "*"))
	require.NoError(t, err)
	require.Len(t, archived, 1)
	assert.Contains(t, d.run("why", first, "-f", archived[0]), "was deleted because it was outdated")

	d.converge(spec)
	assert.Contains(t, d.run("why", second), "was deleted because it was outdated")
	exported := d.file(d.run("export", d.group, "-f", "-"))
	assert.Contains(t, d.run("replay", exported, "--verify"), "every invariant holds")
	d.assertAgreement(2)
}
