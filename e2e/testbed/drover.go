package testbed

import (
	"fmt"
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
