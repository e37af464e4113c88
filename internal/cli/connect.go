package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/drover-project/drover/pkg/client"
)

func (c *call) connect() error {
	c.server = cmp.Or(c.server, os.Getenv(serverVariable), defaultServer)
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2:   true,
	}
	if file := cmp.Or(c.caFile, os.Getenv(caVariable)); file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return fmt.Errorf("%s holds no PEM certificate", file)
		}
		// Whoever names an authority means TLS, and must not have the token sent in the clear.
		if !strings.Contains(c.server, "://") {
			c.server = "https://" + c.server
		}
	}
	token, err := c.token()
	if err == nil {
		c.Client, err = client.New(c.server, client.WithHTTPClient(&http.Client{Transport: transport}), client.WithToken(strings.TrimSpace(token)))
	}
	return err
}

func (c *call) token() (string, error) {
	if c.tokenFile == "" {
		return os.Getenv(tokenVariable), nil
	}
	text, err := os.ReadFile(c.tokenFile)
	return string(text), err
}
