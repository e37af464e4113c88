package testbed

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// suite holds what outlives single tests.
var suite struct {
	running  bool
	mu       sync.Mutex
	cleanups []func()
}

// Main is the TestMain of a package that shares things among its tests.
func Main(m *testing.M) {
	// A developer's shell may aim the CLI at a real Drover.
	for _, name := range []string{"DROVER_SERVER", "DROVER_TOKEN", "DROVER_TOKEN_FILE", "DROVER_CA_FILE"} {
		_ = os.Unsetenv(name)
	}
	keepFromAWS()
	suite.running = true
	m.Run()
	runBackward(suite.cleanups)
}

// LoopbackOnly is an environment in which each HTTPS request beyond loopback goes to a closed port of loopback instead.
var LoopbackOnly = []string{"HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=localhost"}

// keepFromAWS leaves the SDK no credentials, endpoint or metadata service to find, but those that a test sets up.
func keepFromAWS() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull} {
		_ = os.Setenv(name, value)
	}
}

// Shared returns a function that makes a value for the first test that asks, and gives the same one to the others.
// What create starts or stores lasts until Main ends.
func Shared[T any](create func(testing.TB) T) func(testing.TB) T {
	var (
		once  sync.Once
		value T
		made  bool
	)
	return func(t testing.TB) T {
		t.Helper()
		require.True(t, suite.running, "call testbed.Main from TestMain")
		once.Do(func() {
			scope := &suiteScope{TB: t}
			t.Cleanup(scope.cleanUp)
			value = create(scope)
			scope.handOver()
			made = true
		})
		require.True(t, made, "an earlier test failed to set up what this one shares with it")
		return value
	}
}

var sharedControlPlane = Shared(StartControlPlane)

// SharedControlPlane returns the control plane that a package's tests have in common. A test that uses it keeps to
// its own namespace and Nodes, and has its pods select those Nodes.
func SharedControlPlane(t testing.TB) *ControlPlane {
	t.Helper()
	c := sharedControlPlane(t)
	t.Cleanup(func() {
		for _, p := range c.processes {
			if !p.Running() {
				t.Errorf("%s of the shared control plane has exited", p.name)
				p.showIfFailed(t)
			}
		}
	})
	return c
}

// suiteScope stands in for the test that makes a shared value. If that fails, the test cleans up and shows why.
type suiteScope struct {
	testing.TB
	cleanups   []func()
	handedOver bool
}

func (s *suiteScope) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Failed keeps Main's cleanups from logging to a test that has ended.
func (s *suiteScope) Failed() bool { return !s.handedOver && s.TB.Failed() }

func (s *suiteScope) TempDir() string {
	dir, err := os.MkdirTemp("", "drover-testbed-")
	require.NoError(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *suiteScope) handOver() {
	suite.mu.Lock()
	defer suite.mu.Unlock()
	suite.cleanups = append(suite.cleanups, s.cleanups...)
	s.cleanups, s.handedOver = nil, true
}

func (s *suiteScope) cleanUp() { runBackward(s.cleanups) }

func runBackward(cleanups []func()) {
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}
