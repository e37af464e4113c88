package files_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/platform/files"
)

func requireOnlyFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, content, string(data))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, mode, info.Mode())
}

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, files.Write(path, []byte("old"), 0o666))

	broken := errors.New("broken")
	require.ErrorIs(t, files.WriteOutput(path, func(out io.Writer) error {
		_, err := io.WriteString(out, "half")
		return errors.Join(err, broken)
	}), broken)
	requireOnlyFile(t, path, "old", 0o666)

	require.NoError(t, files.WriteOutput(path, func(out io.Writer) error {
		_, err := io.WriteString(out, "new")
		return err
	}))
	requireOnlyFile(t, path, "new", 0o600)
}

func TestOutputReplacesOnlyAPlainFile(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink("elsewhere", link))
	for _, path := range []string{link, t.TempDir(), ""} {
		assert.ErrorContains(t, files.WriteOutput(path, func(io.Writer) error { return nil }), "is not a plain file", path)
	}
}
