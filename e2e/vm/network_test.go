package vm_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

const (
	bridgeName = "br0"
	// gateway is the address of the tests on the bridge. It is the guests' default route and their name server.
	gateway = "192.168.77.1"
	// subnetPrefix begins every address on the bridge.
	subnetPrefix = "192.168.77."
)

// network is the bridge that all guests are on, with DHCP and a name server that forwards nowhere.
type network struct {
	// leases is the file in which dnsmasq lists the addresses that it gave out.
	leases string
}

var sharedNetwork = testbed.Shared(func(t testing.TB) *network {
	// Without an address of its own a bridge takes one from its ports, and changes it as guests come and go.
	runTool(t, "ip", "link", "add", bridgeName, "address", "52:54:00:77:00:01", "type", "bridge")
	runTool(t, "ip", "address", "add", gateway+"/24", "dev", bridgeName)
	runTool(t, "ip", "link", "set", bridgeName, "up")
	// Pods on different guests reach each other through the gateway. This setting belongs to the network namespace.
	require.NoError(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))

	n := &network{leases: filepath.Join(t.TempDir(), "leases")}
	dnsmasq := testbed.Start(t, "dnsmasq", exec.Command(testbed.Tool(t, "dnsmasq"),
		"--no-daemon", "--conf-file=/dev/null", "--interface="+bridgeName, "--except-interface=lo", "--bind-interfaces",
		// Any name but a guest's does not exist.
		"--no-resolv", "--no-hosts", "--address=/#/",
		"--dhcp-range="+subnetPrefix+"100,"+subnetPrefix+"250,24h", "--dhcp-authoritative", "--no-ping", "--dhcp-leasefile="+n.leases,
		"--dhcp-option=option:router,"+gateway, "--dhcp-option=option:dns-server,"+gateway))
	testbed.Await(t, "dnsmasq", func(context.Context) error {
		if !strings.Contains(dnsmasq.Output(), "DHCP, IP range") {
			return errors.New("it has yet to serve DHCP")
		}
		return nil
	}, dnsmasq)
	return n
})

// leasedAddress returns the address of the guest with this MAC address. The guest keeps it through a reboot.
func (n *network) leasedAddress(mac string) (string, error) {
	leases, err := os.ReadFile(n.leases)
	if err != nil {
		return "", err
	}
	for lease := range strings.Lines(string(leases)) {
		// A line begins with the expiry, the MAC address and the IP address.
		if fields := strings.Fields(lease); len(fields) > 2 && fields[1] == mac {
			return fields[2], nil
		}
	}
	return "", errors.New(mac + " has yet to ask for an address")
}
