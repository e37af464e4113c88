package testbed

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// clockTick is the unit of the times in /proc, whatever the kernel's own tick is.
const clockTick = 10 * time.Millisecond

// CPUSpent returns the user and system time of a running process. It needs Linux.
func (p *Process) CPUSpent(t testing.TB) time.Duration {
	t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	require.NoError(t, err, "read the CPU time of %s, which needs Linux and a process that runs", p.name)
	// The program's name, in brackets, may hold spaces.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system int64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	require.NoError(t, err)
	return time.Duration(user+system) * clockTick
}

// CPUSpent returns the server's CPU time since it was last started.
func (s *Server) CPUSpent(t testing.TB) time.Duration {
	t.Helper()
	return s.process.CPUSpent(t)
}

// APIServerCPUSpent returns the CPU time of kube-apiserver.
func (c *ControlPlane) APIServerCPUSpent(t testing.TB) time.Duration {
	t.Helper()
	return c.running(apiServer).CPUSpent(t)
}
