package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Drover returns the path of the binary. It is built once, with the race detector if the tests have it.
var Drover = Shared(func(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "drover")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-o", path, "./cmd/drover")
	build.Dir = Root(t)
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
})

// StaticDrover returns the path of a binary that is built as a release's is, and so runs in an empty image.
var StaticDrover = Shared(func(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "drover")
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/drover")
	build.Dir, build.Env = Root(t), append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
})
