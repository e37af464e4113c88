package testbed

import "testing"

// FreezeKubelets suspends KWOK, which stops every heartbeat as a network fault would, until thaw is called.
// It is for a control plane that a test has to itself.
func (c *ControlPlane) FreezeKubelets(t testing.TB) (thaw func()) {
	t.Helper()
	return c.running("kwok").Freeze(t)
}
