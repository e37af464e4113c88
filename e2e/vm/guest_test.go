package vm_test

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/drover-project/drover/e2e/testbed"
)

const shownLines = 60

// host is a guest that the tests can log in to as root.
type host struct {
	// Name is that of its domain. For a host of startHost, it is also its host name and the name of its Node.
	Name string
	// Address is its IP address. Its sshd listens on port 22.
	Address string
	// PrivateKeyFile holds root's key, and KnownHostsFile the host's. Every guest has the same two keys.
	PrivateKeyFile, KnownHostsFile string

	login *ssh.ClientConfig
}

// guest waits until it can log in to a domain that runs the base image, whoever made that domain.
// If the test fails while the guest is still there, it shows the guest's console and journal.
func (h *hypervisor) guest(t testing.TB, domain string) *host {
	t.Helper()
	var definition struct {
		MAC struct {
			Address string `xml:"address,attr"`
		} `xml:"devices>interface>mac"`
		Log struct {
			File string `xml:"file,attr"`
		} `xml:"devices>serial>log"`
	}
	require.NoError(t, xml.Unmarshal([]byte(h.virsh(t, "dumpxml", domain)), &definition))
	t.Cleanup(func() {
		if console, err := os.ReadFile(definition.Log.File); t.Failed() && err == nil {
			lines := strings.Split(strings.TrimSpace(string(console)), "\n")
			t.Logf("The end of the console of %s:\n%s", domain, strings.Join(lines[max(0, len(lines)-shownLines):], "\n"))
		}
	})

	var address string
	await(t, "an address for "+domain, func(context.Context) (err error) {
		address, err = sharedNetwork(t).leasedAddress(definition.MAC.Address)
		return err
	})
	g := newHost(t, domain, address)
	await(t, "sshd on "+domain, func(ctx context.Context) error {
		_, err := g.try(ctx, "true")
		return err
	})
	t.Cleanup(func() { g.showJournalIfFailed(t) })
	return g
}

func newHost(t testing.TB, name, address string) *host {
	t.Helper()
	rootKey, err := ssh.ParsePrivateKey(readImageFile(t, "root_key"))
	require.NoError(t, err)
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey(readImageFile(t, "host_key.pub"))
	require.NoError(t, err)
	return &host{
		Name: name, Address: address, PrivateKeyFile: imageFile(t, "root_key"),
		KnownHostsFile: writeFile(t, t.TempDir(), "known_hosts", knownhosts.Line([]string{address}, hostKey)+"\n"),
		login:          &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(rootKey)}, HostKeyCallback: ssh.FixedHostKey(hostKey)},
	}
}

// run has bash run a script as root, and returns its standard output. A command that fails ends the script and the test.
func (h *host) run(t testing.TB, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	output, err := h.try(ctx, script)
	require.NoError(t, err)
	return output
}

// try is run for a script that may fail, or a host that may be down. An error holds all that the script printed.
func (h *host) try(ctx context.Context, script string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(h.Address, "22"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	transport, channels, requests, err := ssh.NewClientConn(conn, h.Address, h.login)
	if err != nil {
		return "", err
	}
	session, err := ssh.NewClient(transport, channels, requests).NewSession()
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	session.Stdout, session.Stderr = &stdout, &stderr
	if err := session.Run("set -euo pipefail\n" + script); err != nil {
		return "", fmt.Errorf("%s on %s: %w\n%s%s", script, h.Name, err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// bootID changes with every boot.
func (h *host) bootID(t testing.TB) string {
	t.Helper()
	return h.run(t, "cat /proc/sys/kernel/random/boot_id")
}

func (h *host) showJournalIfFailed(t testing.TB) {
	if !t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	// The pattern also finds a kubelet that runs under another unit than the package's.
	journal, err := h.try(ctx, fmt.Sprintf(`
		journalctl --no-pager --lines=%[1]d --unit='*kubelet*'
		journalctl --no-pager --lines=15 --unit=containerd
		tail --lines=15 --verbose /var/log/cloud-init-output.log /var/log/pods/*/*/*.log || true`, shownLines))
	if err != nil {
		journal = err.Error()
	}
	t.Logf("The last logs of %s:\n%s", h.Name, journal)
}
