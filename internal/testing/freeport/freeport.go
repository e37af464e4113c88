// Package freeport chooses the ports of servers that a test starts later, or stops and starts again.
package freeport

import (
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// Address returns a loopback address that nothing listens on, and that no other test gets until this one ends. The port
// lies below those that the kernel gives to outgoing connections, so it stays free while its server is down.
func Address(t testing.TB) *net.TCPAddr {
	t.Helper()
	const first, count = 15000, 15000
	for range count {
		address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: first + rand.IntN(count)}
		// The UDP port of the same number is a lock that other packages' test processes see too.
		claim, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address.AddrPort()))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.ListenTCP("tcp", address); err == nil {
			require.NoError(t, listener.Close())
			return address
		}
	}
	require.FailNow(t, "found no free port on 127.0.0.1")
	return nil
}
