package e2e_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

const thisPlatform = runtime.GOOS + "/" + runtime.GOARCH

func TestTheReleaseArchiveRunsTheDemoOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	const version = "v1.2.3-test"
	name := strings.Join([]string{"drover", version, runtime.GOOS, runtime.GOARCH}, "_")
	dist, home := t.TempDir(), t.TempDir()
	output, err := exec.Command("make", "-C", testbed.Root(t), "dist", "DIST="+dist, "VERSION="+version, "PLATFORMS="+thisPlatform).CombinedOutput()
	require.NoError(t, err, "%s", output)

	archive := filepath.Join(dist, name+".tar.gz")
	packed, err := os.ReadFile(archive)
	require.NoError(t, err)
	checksums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(packed), name), string(checksums))
	output, err = exec.Command("tar", "-xzf", archive, "-C", home).CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, file := range []string{"LICENSE", "README.md", "deploy/systemd/drover.service", "examples/groups/gpu.yaml", "examples/workloads/inference.yaml"} {
		assert.FileExists(t, filepath.Join(home, name, file))
	}

	drover := func(args ...string) result {
		cmd := exec.Command(filepath.Join(home, name, "drover"), args...)
		cmd.Dir, cmd.Env = t.TempDir(), []string{}
		return runToEnd(t, cmd)
	}
	assert.Contains(t, drover("version", "--server", "http://"+testbed.FreeAddress(t)).stdout, version)
	assertDemoRan(t, drover("demo"))
}

var packedFiles = []string{"LICENSE", "README.md", "deploy/systemd/drover.service", "examples/docker/group.yaml", "examples/groups/gpu.yaml"}

// smallCheckout has the real release configuration around a program that compiles quickly.
func smallCheckout(t *testing.T) string {
	t.Helper()
	checkout := t.TempDir()
	write := func(name string, data []byte, mode fs.FileMode) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(checkout, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(checkout, name), data, mode))
	}
	for _, name := range []string{"Makefile", ".goreleaser.yaml", "scripts/install-tools.sh"} {
		data, err := os.ReadFile(filepath.Join(testbed.Root(t), name))
		require.NoError(t, err)
		write(name, data, 0o755)
	}
	write("go.mod", []byte("module example.com/drover\n"), 0o644)
	write("cmd/drover/main.go", []byte("package main\n\nfunc main() {}\n"), 0o644)
	for _, name := range packedFiles {
		write(name, []byte(name), 0o644)
	}
	return checkout
}

func makeDist(t *testing.T, checkout, version, platforms string) result {
	t.Helper()
	cmd := exec.Command("make", "-C", checkout, "dist", "DIST=dist", "VERSION="+version, "PLATFORMS="+platforms)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(testbed.Tool(t, "goreleaser"))+":"+os.Getenv("PATH"))
	return runToEnd(t, cmd)
}

// buildArchive returns the path of the archive for this machine.
func buildArchive(t *testing.T, checkout, version string) string {
	t.Helper()
	r := makeDist(t, checkout, version, thisPlatform)
	require.Zero(t, r.exitCode, "%s%s", r.stdout, r.stderr)
	return filepath.Join(checkout, "dist", fmt.Sprintf("drover_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH))
}

func TestAUsedCheckoutGivesTheArchiveOfAFreshOne(t *testing.T) {
	t.Parallel()
	fresh, used := smallCheckout(t), smallCheckout(t)
	for _, name := range packedFiles {
		require.NoError(t, os.Chmod(filepath.Join(used, name), 0o700))
		require.NoError(t, os.Chtimes(filepath.Join(used, name), time.Time{}, time.Unix(1e9, 0)))
	}
	for _, name := range []string{"kubeconfig", "ca.crt", "api.log"} {
		require.NoError(t, os.WriteFile(filepath.Join(used, "examples", "docker", name), []byte("secret"), 0o600))
	}

	want, err := os.ReadFile(buildArchive(t, fresh, "v1"))
	require.NoError(t, err)
	got, err := os.ReadFile(buildArchive(t, used, "v1"))
	require.NoError(t, err)

	assert.Equal(t, sha256.Sum256(want), sha256.Sum256(got))
	unpacked, err := gzip.NewReader(bytes.NewReader(got))
	require.NoError(t, err)
	entries := tar.NewReader(unpacked)
	var names []string
	for header, err := entries.Next(); !errors.Is(err, io.EOF); header, err = entries.Next() {
		require.NoError(t, err)
		_, name, _ := strings.Cut(header.Name, "/")
		names = append(names, name)
		assert.Equal(t, 2000, header.ModTime.UTC().Year(), name)
	}
	assert.ElementsMatch(t, append([]string{"drover"}, packedFiles...), names)
}

func TestOnlyEarlierArchivesAreReplaced(t *testing.T) {
	t.Parallel()
	checkout := smallCheckout(t)
	dist := filepath.Dir(buildArchive(t, checkout, "v1"))
	require.NoError(t, os.WriteFile(filepath.Join(dist, "drover-1.0.0.tgz"), nil, 0o600))

	archive := buildArchive(t, checkout, "v2")

	names, err := fs.Glob(os.DirFS(dist), "*")
	require.NoError(t, err)
	assert.Equal(t, []string{"checksums.txt", "drover-1.0.0.tgz", filepath.Base(archive)}, names)
}

func TestABadVersionOrPlatformIsRefusedAndWritesNothing(t *testing.T) {
	t.Parallel()
	checkout := smallCheckout(t)
	for _, bad := range []struct{ version, platforms, want string }{
		{"", thisPlatform, `VERSION is ""`},
		{"v1 -X main.other=1", thisPlatform, "as in v1.2.3"},
		{"../v1", thisPlatform, "as in v1.2.3"},
		{"v1", "", "PLATFORMS is empty"},
		{"v1", "linux/amd64 windows/amd64", `PLATFORMS has "windows/amd64"; choose from darwin/amd64`},
	} {
		r := makeDist(t, checkout, bad.version, bad.platforms)
		assert.NotZero(t, r.exitCode)
		assert.Contains(t, r.stderr, bad.want)
		assert.NoDirExists(t, filepath.Join(checkout, "dist"))
	}
}
