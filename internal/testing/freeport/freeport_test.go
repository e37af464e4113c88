package freeport_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/freeport"
)

func TestAnAddressIsFreeForItsServerAndClaimedAgainstOtherProcesses(t *testing.T) {
	address := freeport.Address(t)
	listener, err := net.ListenTCP("tcp", address)
	require.NoError(t, err)
	require.NoError(t, listener.Close())

	_, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(address.AddrPort()))
	require.ErrorContains(t, err, "in use")
}
