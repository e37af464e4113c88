package compose

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/drover-project/drover/internal/store/secrets"
)

const (
	apiServerHost = "kube-apiserver"
	contextName   = "drover-compose"
	validYears    = 10
)

// writeKeysOnce creates the keys unless they exist. Root, which runs the control plane, owns all but the two files that
// Drover reads.
func writeKeysOnce(dir string, drover owner) error {
	// This file is written last, so if it exists all the others do.
	last := filepath.Join(dir, "secrets.key")
	if _, err := os.Stat(last); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ca, err := issue(dir, "ca", nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: contextName}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return err
	}
	_, serverErr := issue(dir, "server", ca, &x509.Certificate{
		Subject: pkix.Name{CommonName: apiServerHost}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{apiServerHost, "localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
	_, adminErr := issue(dir, "admin", ca, &x509.Certificate{
		Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	_, accountsErr := writeNewKey(filepath.Join(dir, "accounts.key"))
	if err := errors.Join(serverErr, adminErr, accountsErr); err != nil {
		return err
	}
	text, err := kubeconfig(dir, apiServerHost+":6443")
	if err != nil {
		return err
	}
	if err := write(filepath.Join(dir, "kubeconfig"), text, 0o600, &drover); err != nil {
		return err
	}
	return write(last, []byte(secrets.GenerateKey()), 0o600, &drover)
}

type keyPair struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// issue writes NAME.crt and NAME.key. Without a signer, the certificate signs itself.
func issue(dir, name string, signer *keyPair, template *x509.Certificate) (*keyPair, error) {
	key, err := writeNewKey(filepath.Join(dir, name+".key"))
	if err != nil {
		return nil, err
	}
	// Start a day early, because Docker may run in a virtual machine whose clock is behind.
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(validYears, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	if signer == nil {
		signer = &keyPair{template, key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, key.Public(), signer.key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(signed)
	text := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: signed})
	return &keyPair{certificate, key}, errors.Join(err, write(filepath.Join(dir, name+".crt"), text, 0o644, nil))
}

func writeNewKey(path string) (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, err
	}
	return key, write(path, text, 0o600, nil)
}

// kubeconfig returns an administrator's kubeconfig with the certificates and the key embedded.
func kubeconfig(dir, address string) ([]byte, error) {
	ca, caErr := os.ReadFile(filepath.Join(dir, "ca.crt"))
	certificate, certificateErr := os.ReadFile(filepath.Join(dir, "admin.crt"))
	key, keyErr := os.ReadFile(filepath.Join(dir, "admin.key"))
	if err := errors.Join(caErr, certificateErr, keyErr); err != nil {
		return nil, err
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{contextName: {Server: "https://" + address, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: {ClientCertificateData: certificate, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
		CurrentContext: contextName,
	})
}
