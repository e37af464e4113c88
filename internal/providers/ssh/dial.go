package ssh

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/files"
)

const loginTimeout = 10 * time.Second

// withPort normalizes a host's address: lower case, and with port 22 if it has none.
func withPort(address string) string {
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), "22")
	}
	return strings.ToLower(address)
}

type dialer struct {
	user, knownHostsFile string
	key                  ssh.Signer
}

// ReadKey reads a private key that has no passphrase.
func ReadKey(file string) (ssh.Signer, error) {
	text, err := files.ReadText(file)
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give a private key without a passphrase", file, err)
	}
	return key, nil
}

func newDialer(config *configv1.SshProvider) (*dialer, error) {
	key, err := ReadKey(config.GetPrivateKeyFile())
	if err != nil {
		return nil, err
	}
	_, err = knownhosts.New(config.GetKnownHostsFile())
	return &dialer{user: cmp.Or(config.GetUser(), "root"), knownHostsFile: config.GetKnownHostsFile(), key: key}, err
}

// dial reads the known hosts each time, so that a corrected key needs no restart. The connection ends with ctx.
func (d *dialer) dial(ctx context.Context, address string) (*ssh.Client, error) {
	verify, err := knownhosts.New(d.knownHostsFile)
	if err != nil {
		return nil, err
	}
	algorithms := KnownAlgorithms(verify, address)
	if len(algorithms) == 0 {
		return nil, fmt.Errorf("its host key is not in %s; check the key, and add it", d.knownHostsFile)
	}
	conn, err := (&net.Dialer{Timeout: loginTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("it does not answer (%w)", err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(loginTimeout))
	secured, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: d.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(d.key)}, HostKeyCallback: verify, HostKeyAlgorithms: algorithms,
	})
	if _, changed := errors.AsType[*knownhosts.KeyError](err); changed {
		return nil, fmt.Errorf("its host key has changed, so it is refused; if that is right, correct %s", d.knownHostsFile)
	}
	if err != nil {
		return nil, fmt.Errorf("logging in as %s fails (%w)", d.user, err)
	}
	_ = conn.SetDeadline(time.Time{})
	return ssh.NewClient(secured, channels, requests), nil
}

// KnownAlgorithms returns the key types that known_hosts has for an address. A host that offered another type would look
// as if its key had changed. Package knownhosts lists the keys only in its error, so this verifies a dummy key.
func KnownAlgorithms(verify ssh.HostKeyCallback, address string) (algorithms []string) {
	wrong, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	mismatch, ok := errors.AsType[*knownhosts.KeyError](verify(address, &net.TCPAddr{IP: net.IPv4zero}, wrong))
	if !ok {
		return nil
	}
	for _, known := range mismatch.Want {
		if kind := known.Key.Type(); kind == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			algorithms = append(algorithms, kind)
		}
	}
	return algorithms
}
