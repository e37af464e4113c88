package replay_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/checkpoint"
)

func keptStates(t *testing.T, name string) []string {
	return strings.SplitAfter(string(contentsOf(t, filepath.Join("testdata/format-1", name+".states"))), "\n")
}

func TestCheckpointsOfFormatOneFoldOnAsTheirWholeHistoriesDo(t *testing.T) {
	saved, err := checkpoint.Decode(contentsOf(t, "testdata/checkpoints-1/states.zst"))
	require.NoError(t, err)
	require.NotEmpty(t, saved.GetEntries())
	for entry, err := range group.EntriesOf(saved) {
		require.NoError(t, err)
		g, err := group.FromCheckpoint(entry.GetGroup())
		require.NoError(t, err)
		want := keptStates(t, entry.GetId())
		require.Equal(t, want[g.Version-1], pinned(g), entry.GetId())
		for record, err := range keptExport(t, filepath.Join("testdata/format-1", entry.GetId()+".jsonl")) {
			if require.NoError(t, err); record.Commit.GetVersion() > g.Version {
				g, err = group.Fold(g, record.Commit)
				require.NoError(t, err)
				require.Equal(t, want[g.Version-1], pinned(g), entry.GetId())
			}
		}
	}
}

func TestAnExportOfFormatTwoStartsFromItsCheckpoint(t *testing.T) {
	const firstVersion = 12
	var states []string
	for step, err := range replay.Steps(keptExport(t, "testdata/checkpoints-1/drain-timeout.jsonl")) {
		require.NoError(t, err)
		states = append(states, pinned(step.Group))
	}
	require.Equal(t, keptStates(t, "drain-timeout")[firstVersion-1:], append(states, ""))
}
