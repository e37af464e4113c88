package backup_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/eventlog"
)

// A lone server moves a deleted stream's folder aside, and removes it later. While the folder of an earlier one is in
// the way, it leaves the messages where they are, and the next stream of that name has them.
func TestARestoreKeepsNoCommitThatNATSFailedToDelete(t *testing.T) {
	t.Parallel()
	s, file := newSite(t, 1), sample(t)
	// With more commits than the backup has, the new log would look whole.
	s.create(s.fill(), "later")
	oldID := s.open().ID()
	inTheWay := filepath.Join(s.servers.Dir(0), "jetstream", "$G", "streams", "."+eventlog.Stream)
	require.NoError(t, os.MkdirAll(filepath.Join(inTheWay, "msgs"), 0o700))

	s.target.Overwrite = true
	var restoring sync.WaitGroup
	t.Cleanup(restoring.Wait)
	restoring.Go(func() { assert.NoError(t, s.restore(file)) })
	require.Eventually(t, func() bool {
		stream, err := s.js.Stream(t.Context(), eventlog.Stream)
		return err == nil && stream.CachedInfo().Config.Metadata["drover.log_id"] != oldID && stream.CachedInfo().State.Msgs > 0
	}, patience, tick)
	_, err := eventlog.Open(t.Context(), s.js, s.target.Options)
	require.ErrorIs(t, err, eventlog.ErrRestoring)

	require.NoError(t, os.RemoveAll(inTheWay))
	restoring.Wait()
	s.requireRestored()
	assert.Nil(t, s.view().Get(idOf("later")))
}
