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
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	return buildDrover(t, nil, fmt.Sprint("-race=", race))
})

// PlainDrover is Drover without the race detector, for tests that limit its memory.
var PlainDrover = Shared(func(t testing.TB) string { return buildDrover(t, nil, "-race=false") })

// StaticDrover returns the path of a binary that is built as a release's is, and so runs in an empty image.
var StaticDrover = Shared(func(t testing.TB) string {
	return buildDrover(t, []string{"CGO_ENABLED=0"}, "-trimpath", "-ldflags=-s -w")
})

func buildDrover(t testing.TB, env []string, flags ...string) string {
	path := filepath.Join(t.TempDir(), "drover")
	build := exec.Command("go", slices.Concat([]string{"build"}, flags, []string{"-o", path, "./cmd/drover"})...)
	build.Dir = Root(t)
	build.Env = append(build.Environ(), env...)
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}
