package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestTheReleaseArchiveRunsTheDemoOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	const version = "v1.2.3-test"
	name := strings.Join([]string{"drover", version, runtime.GOOS, runtime.GOARCH}, "_")
	dist, home := t.TempDir(), t.TempDir()
	output, err := exec.Command("make", "-C", testbed.Root(t), "dist", "DIST="+dist, "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH).CombinedOutput()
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
