package backup_test

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/store/backup"
	"github.com/drover-project/drover/internal/store/checkpoint"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The sample is never written again: every later release has to open it.
func TestABackupOfFormatTwoIsRestored(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile("testdata/format-2.backup")
	require.NoError(t, err)
	s := newSite(t, 1)
	require.NoError(t, s.restore(file))
	s.requireRestored()
}

func TestATrimmedLogIsBackedUpAndRestoredAgainAndAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	v, log := s.fill(), s.open()
	store := checkpoint.New(s.js, log.ID(), 1)
	require.NoError(t, (&keeper.Keeper{Log: log, View: v, Store: store, Index: store.Index(v.Extent)}).Trim(t.Context(), time.Now()))
	s.record(v, "web", "web-1", &v1.NodeReady{})
	for range 2 {
		file := s.take()
		s = newSite(t, 1)
		require.NoError(t, s.restore(file))
		s.requireRestored()
		s.record(s.view(), "web", "web-1", &v1.NodeReady{})
	}
}

func TestABackupWithoutHistoryHasTheGroupsAsTheyAre(t *testing.T) {
	t.Parallel()
	from, to := newSite(t, 1), newSite(t, 1)
	from.fill()
	var file bytes.Buffer
	contents, err := backup.Take(t.Context(), from.js, backup.Source{Installation: "sample", WithoutHistory: true}, &file)
	require.NoError(t, err)
	require.Zero(t, contents.Commits)
	require.NoError(t, to.restore(file.Bytes()))
	to.requireRestored()
}
