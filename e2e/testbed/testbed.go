// Package testbed runs the programs that Drover needs, as plain processes on loopback.
//
// What a test starts is killed when the test ends, or when the test binary dies, and its output is shown if the test
// fails. A missing program fails the test.
package testbed

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/freeport"
)

const (
	// Patience bounds every wait. It is long, so that only a hang runs into it, and never a busy machine.
	Patience = 3 * time.Minute
	// Tick is the time between two looks at a condition.
	Tick = 100 * time.Millisecond
)

// Root returns the folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return dir
		}
	}
	require.FailNow(t, "no folder above this one has go.work; run the tests inside the checkout")
	return ""
}

// Tool returns the path of a program in .tools/bin or, failing that, on PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(filepath.Join(Root(t), ".tools", "bin", name))
	if err != nil {
		path, err = exec.LookPath(name)
	}
	require.NoError(t, err, "%s is neither in .tools/bin nor on PATH; run `make tools`", name)
	return path
}

// FreeAddress returns a loopback host:port that stays free while its server is down.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return freeport.Address(t).String()
}

// Await waits until check passes. It fails the test at once if one of the processes exits.
func Await(t testing.TB, what string, check func(context.Context) error, needed ...*Process) {
	t.Helper()
	AwaitWithin(t, Patience, Tick, what, check, needed...)
}

// AwaitWithin is Await with another patience, and another time between two checks.
func AwaitWithin(t testing.TB, patience, tick time.Duration, what string, check func(context.Context) error, needed ...*Process) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var reason error
	for {
		err := check(ctx)
		if err == nil {
			return
		}
		// A check that the deadline cut short says less than the one before it.
		if ctx.Err() == nil || reason == nil {
			reason = err
		}
		for _, p := range needed {
			require.True(t, p.Running(), "%s exited during the wait for %s", p.name, what)
		}
		select {
		case <-time.After(tick):
		case <-ctx.Done():
			require.NoError(t, errors.Join(reason, ctx.Err()), "waiting for %s", what)
		}
	}
}

func writeFile(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}
