package files

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const warningInterval = 30 * time.Second

// ReadText reads a file without the byte order mark that some editors put first. The mark would become part of a
// password or token, and would make package pem silently skip the first block.
func ReadText(file string) ([]byte, error) {
	text, err := os.ReadFile(file)
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

// ReadCertPool returns the certificates of a file, and fails if there is none.
func ReadCertPool(file string) (*x509.CertPool, error) {
	text, err := ReadText(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}

// ReadKeyPair returns a certificate with its key.
func ReadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	certificate, certificateErr := ReadText(certFile)
	key, keyErr := ReadText(keyFile)
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// ReloadingKeyPair returns a function that gives the current certificate, so that a renewal needs no restart. While the
// files don't match, as when only one has been renewed yet, it gives the last good certificate.
func ReloadingKeyPair(certFile, keyFile string) (func() *tls.Certificate, error) {
	var good atomic.Pointer[tls.Certificate]
	current := ReloadOnChange(func() (*tls.Certificate, error) {
		pair, err := ReadKeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("certificate %s with key %s: %w", certFile, keyFile, err)
		}
		good.Store(&pair)
		return &pair, nil
	}, certFile, keyFile)
	_, err := current()
	warning := &rate.Sometimes{Interval: warningInterval}
	return func() *tls.Certificate {
		if _, err := current(); err != nil {
			warning.Do(func() { slog.Warn("the last good certificate stays in use", "error", err) })
		}
		return good.Load()
	}, err
}
