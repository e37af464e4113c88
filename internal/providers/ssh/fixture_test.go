package ssh_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/ssh"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// fakeHost speaks SSH and runs nothing: it only notes what each script is for. The end-to-end tests run them under sshd.
type fakeHost struct {
	address string

	mu              sync.Mutex
	key             gossh.Signer
	down, joinFails bool
	owner           string
	did             []string
}

func newKey(t *testing.T) (ed25519.PrivateKey, gossh.Signer) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := gossh.NewSignerFromKey(key)
	require.NoError(t, err)
	return key, signer
}

func startHost(t *testing.T) *fakeHost {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	h := &fakeHost{address: listener.Addr().String()}
	_, h.key = newKey(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go h.serve(conn)
		}
	}()
	return h
}

func (h *fakeHost) with(use func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	use()
}

func (h *fakeHost) history() (did []string) {
	h.with(func() { did = append(did, h.did...) })
	return did
}

func (h *fakeHost) serve(conn net.Conn) {
	defer conn.Close()
	config := &gossh.ServerConfig{PublicKeyCallback: func(gossh.ConnMetadata, gossh.PublicKey) (*gossh.Permissions, error) { return nil, nil }}
	h.with(func() {
		if !h.down {
			config.AddHostKey(h.key)
		}
	})
	_, channels, requests, err := gossh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go gossh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		exec, ok := <-requests
		if !ok || exec.Reply(true, nil) != nil {
			return
		}
		script, err := io.ReadAll(channel)
		if err != nil {
			return
		}
		var (
			output string
			status uint32
		)
		h.with(func() { output, status = h.play(string(script)) })
		if output == "rebooting" {
			return
		}
		_, _ = io.WriteString(channel, output)
		_, _ = channel.SendRequest("exit-status", false, gossh.Marshal(struct{ Status uint32 }{status}))
		_ = channel.Close()
	}
}

var writesName = regexp.MustCompile(`>/etc/drover/name <<.*\n(.*)\n`)

func (h *fakeHost) play(script string) (output string, status uint32) {
	switch name := writesName.FindStringSubmatch(script); {
	case name != nil:
		decoded, _ := base64.StdEncoding.DecodeString(name[1])
		h.owner, h.did = string(decoded), append(h.did, "join")
		if h.joinFails {
			return "no kubelet takes abcdef.0123456789abcdef", 127
		}
	case strings.Contains(script, "rm -rf /etc/drover"):
		h.owner, h.did = "", append(h.did, "reset")
	case strings.Contains(script, "systemctl reboot"):
		h.did = append(h.did, "reboot")
		return "rebooting", 0
	default:
		return "Welcome!\ndrover-owner:" + h.owner, 0
	}
	return "", 0
}

type pool struct {
	*testing.T

	hosts  []*fakeHost
	config *configv1.SshProvider
	js     jetstream.JetStream
}

func newPool(t *testing.T, size int) *pool {
	dir := t.TempDir()
	p := &pool{T: t, js: natstest.Start(t, 1).Connect()}
	p.config = &configv1.SshProvider{PrivateKeyFile: filepath.Join(dir, "key"), KnownHostsFile: filepath.Join(dir, "known_hosts")}
	key, _ := newKey(t)
	block, err := gossh.MarshalPrivateKey(key, "")
	require.NoError(t, err)
	// It is saved as Notepad would.
	saved := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")
	require.NoError(t, os.WriteFile(p.config.GetPrivateKeyFile(), []byte(saved), 0o600))
	var known string
	for range size {
		h := startHost(t)
		p.hosts = append(p.hosts, h)
		p.config.Hosts = append(p.config.Hosts, &configv1.SshHost{Address: h.address, Platform: "metal", Preset: "small"})
		known += knownhosts.Line([]string{h.address}, h.key.PublicKey()) + "\n"
	}
	require.NoError(t, os.WriteFile(p.config.GetKnownHostsFile(), []byte(known), 0o600))
	return p
}

func (p *pool) open() *ssh.Provider {
	opened, err := ssh.Open(ssh.Options{Config: p.config, Pool: "test", JetStream: p.js, Replicas: 1})
	require.NoError(p, err)
	return opened
}

func request(name string) provider.Request {
	return provider.Request{
		Name: name, Preset: &v1.Preset{Name: "small"}, Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "metal"}},
		Join: provider.Join{Token: "abcdef.0123456789abcdef"},
	}
}

func (p *pool) create(name string) (provider.Machine, error) {
	return p.open().Create(p.Context(), request(name))
}

func (p *pool) mustCreate(name string, on *fakeHost) {
	p.Helper()
	machine, err := p.create(name)
	require.NoError(p, err)
	require.Equal(p, "ssh://"+on.address+"/"+name, machine.ProviderID)
}
