package libvirt

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/drover-project/drover/internal/platform/files"
	sshprovider "github.com/drover-project/drover/internal/providers/ssh"
)

// dial returns a connection to the daemon that lasts until ctx ends. It reads keys and certificates each time, so that
// new ones need no restart. go-libvirt's own dialers can't be interrupted, and never close their ssh connections.
func (e endpoint) dial(ctx context.Context) (net.Conn, error) {
	network, address := "tcp", e.address
	if e.transport == "unix" {
		network, address = "unix", e.socket
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	switch e.transport {
	case "ssh":
		return e.overSSH(conn)
	case "tls":
		return e.overTLS(conn)
	default:
		return conn, nil
	}
}

func (e endpoint) overTLS(conn net.Conn) (net.Conn, error) {
	ca, cert, key := "/etc/pki/CA/cacert.pem", "/etc/pki/libvirt/clientcert.pem", "/etc/pki/libvirt/private/clientkey.pem"
	if dir := e.options.Get("pkipath"); dir != "" {
		ca, cert, key = filepath.Join(dir, "cacert.pem"), filepath.Join(dir, "clientcert.pem"), filepath.Join(dir, "clientkey.pem")
	}
	authorities, err := files.ReadCertPool(ca)
	if err != nil {
		return nil, err
	}
	pair, err := files.ReadKeyPair(cert, key)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(e.address)
	secured := tls.Client(conn, &tls.Config{ServerName: host, RootCAs: authorities, Certificates: []tls.Certificate{pair}})
	// The daemon sends a 1 once it has accepted the client's certificate.
	var verdict [1]byte
	if _, err := io.ReadFull(secured, verdict[:]); err != nil {
		return nil, fmt.Errorf("TLS with %s and %s fails: %w", ca, cert, err)
	}
	if verdict[0] != 1 {
		return nil, fmt.Errorf("it refuses the certificate %s; check tls_allowed_dn_list in its libvirtd.conf", cert)
	}
	return secured, nil
}

func (e endpoint) overSSH(conn net.Conn) (net.Conn, error) {
	keyFile, err := e.sshFile("keyfile", "id_ed25519", "id_ecdsa", "id_rsa")
	if err != nil {
		return nil, err
	}
	key, err := sshprovider.ReadKey(keyFile)
	if err != nil {
		return nil, err
	}
	file, err := e.sshFile("known_hosts", "known_hosts")
	if err != nil {
		return nil, err
	}
	verify, err := knownhosts.New(file)
	if err != nil {
		return nil, err
	}
	secured, channels, requests, err := ssh.NewClientConn(conn, e.address, &ssh.ClientConfig{
		User: e.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: verify, HostKeyAlgorithms: sshprovider.KnownAlgorithms(verify, e.address),
	})
	if _, refused := errors.AsType[*knownhosts.KeyError](err); refused {
		return nil, fmt.Errorf("its host key is not in %s, or has changed; check the key, and put it there", file)
	}
	if err != nil {
		return nil, fmt.Errorf("logging in as %s fails: %w", e.user, err)
	}
	forwarded, err := ssh.NewClient(secured, channels, requests).Dial("unix", e.socket)
	if err != nil {
		return nil, fmt.Errorf("%s can't reach %s (%w); the user needs access to it, and sshd must allow forwarding", e.user, e.socket, err)
	}
	return forwarded, nil
}

// sshFile returns the path in the URI's option, or else the first of the usual files in ~/.ssh that exists.
func (e endpoint) sshFile(option string, usual ...string) (string, error) {
	if file := e.options.Get(option); file != "" {
		return file, nil
	}
	if home, err := os.UserHomeDir(); err == nil {
		for _, name := range usual {
			file := filepath.Join(home, ".ssh", name)
			if _, err := os.Stat(file); err == nil {
				return file, nil
			}
		}
	}
	return "", fmt.Errorf("there is no ~/.ssh/%s; add %s=PATH to the URI's options", usual[0], option)
}
