package testbed

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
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

// ClockAheadVariable holds the seconds by which the clock of a SkewedDrover is ahead. They may be negative.
const ClockAheadVariable = "TESTBED_CLOCK_AHEAD"

// SkewedDrover returns the path of a binary whose every reading of the clock is off. Linux gives all processes one wall
// clock, and libfaketime can't reach a Go program, so the binary is built with a changed time.Now.
var SkewedDrover = Shared(func(t testing.TB) string {
	const reading = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	original, dir := filepath.Join(strings.TrimSpace(string(root)), "src", "time", "time.go"), t.TempDir()
	source, err := os.ReadFile(original)
	require.NoError(t, err)
	require.True(t, strings.Contains(string(source), reading), "this release of Go reads the clock in another way")
	changed := strings.Replace(string(source), reading, reading+"\tsec += clockAhead\n", 1)
	addition := fmt.Sprintf(`package time
import "syscall"
var clockAhead = func() int64 { text, _ := syscall.Getenv(%q); seconds, _ := atoi(text); return int64(seconds) }()
`, ClockAheadVariable)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		original: writeFile(t, dir, "time.go", []byte(changed)),
		filepath.Join(filepath.Dir(original), "ahead.go"): writeFile(t, dir, "ahead.go", []byte(addition)),
	}})
	require.NoError(t, err)
	return buildDrover(t, []string{"CGO_ENABLED=0"}, "-trimpath", "-overlay", writeFile(t, dir, "overlay.json", overlay))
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
