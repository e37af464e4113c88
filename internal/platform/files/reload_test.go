package files_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/platform/files"
)

func TestAFileIsLoadedOnceForEachChangeAndAFailureIsNeverHidden(t *testing.T) {
	file, loads := filepath.Join(t.TempDir(), "number"), 0
	write := func(path, text string, modified int64) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(modified, 0)))
	}
	current := files.ReloadOnChange(func() (int, error) {
		loads++
		text, _ := os.ReadFile(file)
		return strconv.Atoi(string(text))
	}, file)
	holds := func(want int, after string) {
		before := loads
		for range 2 {
			got, err := current()
			require.NoError(t, err, after)
			assert.Equal(t, want, got, after)
		}
		assert.Equal(t, before+1, loads, after)
	}

	write(file, "1", 1)
	holds(1, "the start")
	write(file, "2", 2)
	holds(2, "another time")
	write(file, "33", 2)
	holds(33, "another size")
	write(file+".new", "44", 2)
	require.NoError(t, os.Rename(file+".new", file))
	holds(44, "another file")

	write(file, "x", 3)
	for range 2 {
		_, err := current()
		require.ErrorIs(t, err, strconv.ErrSyntax)
	}
	write(file, "5", 3)
	holds(5, "a repair")
	require.NoError(t, os.Remove(file))
	_, err := current()
	require.ErrorIs(t, err, fs.ErrNotExist)
}
