// Package tlsfiles reads certificates and keys from PEM files.
package tlsfiles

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

	"github.com/drover-project/drover/internal/platform/reload"
)

const repeatWarning = 30 * time.Second

// Read drops a byte order mark, after which package pem would pass over the first block without a word.
func Read(file string) ([]byte, error) {
	text, err := os.ReadFile(file)
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

// Authorities returns the certificates of a file, and fails if there is none.
func Authorities(file string) (*x509.CertPool, error) {
	text, err := Read(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}

// Pair returns a certificate with its key.
func Pair(certFile, keyFile string) (tls.Certificate, error) {
	certificate, certificateErr := Read(certFile)
	key, keyErr := Read(keyFile)
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// FollowPair follows the files, so that a renewed certificate needs no restart. While they make no pair, as when only
// one is renewed yet, the last good one stays in use.
func FollowPair(certFile, keyFile string) (func() *tls.Certificate, error) {
	var good atomic.Pointer[tls.Certificate]
	current := reload.OnChange(func() (*tls.Certificate, error) {
		pair, err := Pair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("certificate %s with key %s: %w", certFile, keyFile, err)
		}
		good.Store(&pair)
		return &pair, nil
	}, certFile, keyFile)
	_, err := current()
	warning := &rate.Sometimes{Interval: repeatWarning}
	return func() *tls.Certificate {
		if _, err := current(); err != nil {
			warning.Do(func() { slog.Warn("the last good certificate stays in use", "error", err) })
		}
		return good.Load()
	}, err
}
