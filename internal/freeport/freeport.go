// Package freeport chooses the ports of servers that a test starts later, or stops and starts again.
package freeport

import (
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var given sync.Map

// Address returns a loopback address that nothing listens on, and never the same one twice. The port lies below those
// that the kernel gives to outgoing connections, so it stays free while its server is down.
func Address(t testing.TB) *net.TCPAddr {
	t.Helper()
	const first, count = 15000, 15000
	for range count {
		address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: first + rand.IntN(count)}
		if _, taken := given.LoadOrStore(address.Port, true); taken {
			continue
		}
		if listener, err := net.ListenTCP("tcp", address); err == nil {
			require.NoError(t, listener.Close())
			return address
		}
	}
	require.FailNow(t, "found no free port on 127.0.0.1")
	return nil
}
