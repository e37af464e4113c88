package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Authority is a private certificate authority.
type Authority struct {
	// File holds its certificate in PEM.
	File string

	t           testing.TB
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// KeyPair is a certificate and its key, in PEM files.
type KeyPair struct{ CertFile, KeyFile string }

// NewAuthority returns an authority that nothing trusts yet.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "testbed-" + rand.Text()}, key)
	require.NoError(t, err)
	return &Authority{File: writeFile(t, t.TempDir(), "ca.pem", certificatePEM(certificate.Raw)), t: t, certificate: certificate, key: key}
}

// Issue returns a certificate with this common name, for a client or for a server on 127.0.0.1.
func (a *Authority) Issue(name string) KeyPair {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	signed, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, a.certificate, key.Public(), a.key)
	require.NoError(a.t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(a.t, err)
	dir := a.t.TempDir()
	return KeyPair{CertFile: writeFile(a.t, dir, "cert.pem", certificatePEM(signed)), KeyFile: writeFile(a.t, dir, "key.pem", keyPEM)}
}

// ClientConfig trusts the authority alone, and shows a certificate of it.
func (a *Authority) ClientConfig() *tls.Config {
	a.t.Helper()
	files := a.Issue("client")
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	require.NoError(a.t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	config.RootCAs.AddCert(a.certificate)
	return config
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}
