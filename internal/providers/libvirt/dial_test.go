package libvirt

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"k8s.io/client-go/util/cert"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// listen serves each connection on loopback, and returns the address.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func write(t *testing.T, dir, name string, content []byte) string {
	file := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(file, content, 0o600))
	return file
}

func tryDial(t *testing.T, uri string) error {
	endpoint, err := parseURI(uri)
	require.NoError(t, err)
	_, err = endpoint.dial(t.Context())
	return err
}

func TestOverSSHOnlyAKnownHostIsTrusted(t *testing.T) {
	newKey := func() (ed25519.PrivateKey, ssh.Signer) {
		_, key, _ := ed25519.GenerateKey(nil)
		signer, _ := ssh.NewSignerFromKey(key)
		return key, signer
	}
	userKey, stranger := newKey()
	_, hostKey := newKey()
	config := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil }}
	config.AddHostKey(hostKey)
	// The client would prefer this type of key, which known_hosts lacks.
	preferred, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	unlisted, _ := ssh.NewSignerFromKey(preferred)
	config.AddHostKey(unlisted)
	address := listen(t, func(conn net.Conn) {
		if _, channels, _, err := ssh.NewServerConn(conn, config); err == nil {
			for channel := range channels {
				_, _, _ = channel.Accept()
			}
		}
	})
	dir := t.TempDir()
	block, err := ssh.MarshalPrivateKey(userKey, "")
	require.NoError(t, err)
	uri := "qemu+ssh://me@" + address + "/system?keyfile=" + write(t, dir, "key", pem.EncodeToMemory(block)) + "&known_hosts=" + write(t, dir, "known", nil)

	assert.ErrorContains(t, tryDial(t, uri), "its host key is not in")
	write(t, dir, "known", []byte(knownhosts.Line([]string{address}, stranger.PublicKey())))
	assert.ErrorContains(t, tryDial(t, uri), "or has changed")
	write(t, dir, "known", []byte(knownhosts.Line([]string{address}, hostKey.PublicKey())))
	assert.NoError(t, tryDial(t, uri))
}

func TestOverTLSOnlyACertificateOfTheAuthorityForThatHostIsTrusted(t *testing.T) {
	serve := func(host string, verdict byte) (uri, authority string) {
		chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		require.NoError(t, err)
		pair, err := tls.X509KeyPair(chain, key)
		require.NoError(t, err)
		address := listen(t, func(conn net.Conn) {
			_, _ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}).Write([]byte{verdict})
		})
		dir := t.TempDir()
		write(t, dir, "clientcert.pem", chain)
		write(t, dir, "clientkey.pem", key)
		return "qemu+tls://" + address + "/system?pkipath=" + dir, write(t, dir, "cacert.pem", chain)
	}
	trusted, authority := serve("127.0.0.1", 1)
	assert.NoError(t, tryDial(t, trusted))
	misnamed, otherAuthority := serve("127.0.0.2", 1)
	assert.ErrorContains(t, tryDial(t, misnamed), "not 127.0.0.1")
	refusing, _ := serve("127.0.0.1", 0)
	assert.ErrorContains(t, tryDial(t, refusing), "it refuses the certificate")
	require.NoError(t, os.Rename(otherAuthority, authority))
	assert.ErrorContains(t, tryDial(t, trusted), "unknown authority")
}

func TestAHypervisorThatNeverAnswersIsUnknownAndHoldsNoCall(t *testing.T) {
	dir, err := os.MkdirTemp("", "drover") //nolint:usetesting // A test's own folder may be too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "sock"))
	require.NoError(t, err)
	defer listener.Close()
	open := func(timeout time.Duration) *Provider {
		p, err := Open(Options{AnswerTimeout: timeout, Config: &configv1.LibvirtProvider{
			Hypervisors: []*configv1.LibvirtHypervisor{{Uri: "qemu:///system?socket=" + listener.Addr().String()}},
		}})
		require.NoError(t, err)
		return p
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			cancel()
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	_, err = open(time.Hour).List(ctx, "test", "one")
	require.ErrorIs(t, err, context.Canceled)

	_, err = open(10*time.Millisecond).Get(t.Context(), "a")
	require.ErrorContains(t, err, "it gave no answer within 10ms")
	require.NotErrorIs(t, err, provider.ErrNotFound)
}
