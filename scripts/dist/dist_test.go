package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAUsedCheckoutGivesTheArchiveOfAFreshOne(t *testing.T) {
	fresh, used := fstest.MapFS{}, fstest.MapFS{}
	for _, name := range []string{"LICENSE", "README.md", "deploy/systemd/drover.service", "examples/docker/group.yaml", "examples/groups/gpu.yaml"} {
		fresh[name] = &fstest.MapFile{Data: []byte(name), Mode: 0o644}
		used[name] = &fstest.MapFile{Data: []byte(name), Mode: 0o700, ModTime: time.Now()}
	}
	for _, name := range []string{"kubeconfig", "ca.crt", "api.log"} {
		used["examples/docker/"+name] = &fstest.MapFile{Data: []byte("secret")}
	}
	archiveOf := func(checkout fs.FS) []byte {
		contents, err := readExtras(checkout)
		require.NoError(t, err)
		require.Len(t, contents, len(fresh))
		archive, err := pack("drover", contents)
		require.NoError(t, err)
		return archive
	}

	assert.Equal(t, archiveOf(fresh), archiveOf(used))
}

func TestOnlyEarlierArchivesAreReplaced(t *testing.T) {
	out := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(out, "drover-1.0.0.tgz"), nil, 0o600))
	require.NoError(t, write(out, map[string][]byte{"drover_v1_linux_amd64.tar.gz": nil}))

	require.NoError(t, write(out, map[string][]byte{"drover_v2_linux_arm64.tar.gz": nil}))

	names, err := fs.Glob(os.DirFS(out), "*")
	require.NoError(t, err)
	assert.Equal(t, []string{"checksums.txt", "drover-1.0.0.tgz", "drover_v2_linux_arm64.tar.gz"}, names)
}

func TestBadInputIsRefusedAndWritesNothing(t *testing.T) {
	for _, bad := range []struct {
		version   string
		platforms []string
		want      string
	}{
		{"", supported, `VERSION is ""`},
		{"v1 -X main.other=1", supported, "as in v1.2.3"},
		{"../v1", supported, "as in v1.2.3"},
		{"v1", nil, "PLATFORMS is empty"},
		{"v1", []string{"linux/amd64", "windows/amd64"}, `PLATFORMS has "windows/amd64"; choose from darwin/amd64`},
	} {
		out := filepath.Join(t.TempDir(), "dist")
		assert.ErrorContains(t, release(bad.version, bad.platforms, out), bad.want)
		assert.NoDirExists(t, out)
	}
}
