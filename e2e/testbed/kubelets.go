package testbed

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// FreezeKubelets suspends KWOK, which stops every heartbeat as a network fault would, until thaw is called.
// It is for a control plane that a test has to itself.
func (c *ControlPlane) FreezeKubelets(t testing.TB) (thaw func()) {
	t.Helper()
	kwok := c.processes[slices.IndexFunc(c.processes, func(p *Process) bool { return p.name == "kwok" })].cmd.Process
	require.NoError(t, kwok.Signal(syscall.SIGSTOP))
	return func() { require.NoError(t, kwok.Signal(syscall.SIGCONT)) }
}
