package nebius

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"time"
)

// Hurry has the provider wait for next to nothing, and take the time from a clock.
func (p *Provider) Hurry(now func() time.Time) { p.pollInterval, p.login.now = time.Millisecond, now }

// Trust puts one certificate in place of the system's authorities.
func (p *Provider) Trust(certificate *x509.Certificate) {
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	p.transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	p.login.client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
}
