package machines_test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"net"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/drover-project/drover/e2e/testbed"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

const sshImage = "drover-ssh-host:test"

// The entrypoint plays systemd: it keeps the kubelet running for as long as run-kubelet is executable.
// Like systemd, disable and stop end all of the unit's processes, since both scripts start a kubelet.
const systemctl = `#!/bin/sh
case "$1" in
enable) chmod +x /etc/drover/run-kubelet /etc/drover/check; /etc/drover/check 2>/run/drover-join-failure ;;
disable | stop)
	chmod -x /etc/drover/run-kubelet /etc/drover/check 2>/dev/null
	while pids=$(pidof check run-kubelet kubelet); do kill -9 $pids 2>/dev/null; sleep 0.1; done ;;
reboot) kill 1 ;;
esac
`

const sshdConfig = `HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/authorized_keys
PidFile none
SetEnv PATH=/bin
`

type keyPair struct {
	private string
	public  ssh.PublicKey
}

func newKeyPair(t testing.TB) keyPair {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	converted, err := ssh.NewPublicKey(public)
	require.NoError(t, err)
	return keyPair{string(pem.EncodeToMemory(block)), converted}
}

// sshKeys builds the image of a host with sshd, and returns the keys of its user and of every host.
var sshKeys = testbed.Shared(func(t testing.TB) (keys struct{ user, host keyPair }) {
	keys.user, keys.host = newKeyPair(t), newKeyPair(t)
	host := files{
		"/bin/systemctl": []byte(systemctl), "/etc/systemd/system/": nil,
		"/etc/ssh/sshd_config": []byte(sshdConfig), "/etc/ssh/host_key": []byte(keys.host.private),
		"/etc/ssh/authorized_keys": ssh.MarshalAuthorizedKey(keys.user.public),
		"/etc/passwd":              []byte("root:x:0:0::/root:/bin/sh\nsshd:x:100:100::/run/sshd:/bin/false\n"),
	}
	host.addPrograms(t, "/bin", "sshd")
	sharedSite(t).buildImage(t, sshImage, nodeImage, host, "RUN chmod 600 /etc/ssh/host_key",
		`ENTRYPOINT ["/bin/sh", "-c", "mkdir -p /run/sshd && /bin/sshd -E /var/log/sshd && exec sh `+entrypoint+`"]`)
	return keys
})

// sshPool is hosts that start again when they reboot.
type sshPool struct {
	config *configv1.SshProvider
	// containers holds each host's by its address.
	containers map[string]string
}

func startSSHPool(t *testing.T, size int) *sshPool {
	s, keys := sharedSite(t), sshKeys(t)
	pool := &sshPool{config: &configv1.SshProvider{PrivateKeyFile: writeFile(t, "key", keys.user.private)}, containers: map[string]string{}}
	var known []string
	for range size {
		name := randomName("ssh")
		address := s.startHost(t, name, sshImage)
		_, err := s.engine.ContainerUpdate(t.Context(), name, client.ContainerUpdateOptions{RestartPolicy: &container.RestartPolicy{Name: container.RestartPolicyAlways}})
		require.NoError(t, err)
		pool.containers[address] = name
		pool.config.Hosts = append(pool.config.Hosts, &configv1.SshHost{Address: address, Platform: "rack", Preset: "small", Zone: "row-a"})
		known = append(known, knownhosts.Line([]string{address}, keys.host.public))
	}
	pool.config.KnownHostsFile = writeFile(t, "known_hosts", strings.Join(known, "\n"))
	for address, name := range pool.containers {
		testbed.Await(t, "sshd on "+address, func(context.Context) error {
			conn, err := net.Dial("tcp", address+":22")
			if err != nil {
				return err
			}
			return conn.Close()
		})
		s.shell(t, name, "until ctr version; do sleep 0.1; done")
	}
	return pool
}
