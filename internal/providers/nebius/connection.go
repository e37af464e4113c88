package nebius

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

const (
	// The services' names in their host names.
	computeService = "compute"
	tokenService   = "tokens.iam"
	billingService = "api.calculator.billing-data-plane"

	// Each instance of a page may bring its user data.
	maxReplyBytes = 64 << 20
)

// addressOf returns a service's host and port. It derives them from Compute's endpoint, so that with an endpoint of
// your own no call goes to Nebius.
func addressOf(service, endpoint string) (address string, secure bool, err error) {
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return "", false, fmt.Errorf("the endpoint of Nebius: %w", err)
	}
	host := parsed.Hostname()
	if domain, ok := strings.CutPrefix(host, computeService+"."); ok {
		host = service + "." + domain
	}
	if parsed.Scheme == "http" {
		return net.JoinHostPort(host, cmp.Or(parsed.Port(), "80")), false, nil
	}
	return net.JoinHostPort(host, cmp.Or(parsed.Port(), "443")), true, nil
}

// dial returns a connection that opens at its first call. A nil config trusts the system's authorities.
func dial(service, endpoint string, config *tls.Config, interceptors ...grpc.UnaryClientInterceptor) (*grpc.ClientConn, error) {
	address, secure, err := addressOf(service, endpoint)
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if secure {
		transport = credentials.NewTLS(config)
	}
	// Calls fail until the next attempt to connect, which by default may be two minutes after an outage.
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 5 * time.Second
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(transport), grpc.WithUserAgent("drover"),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// All calls share the connection, so a dead one has to be noticed. These are the SDK's times.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithChainUnaryInterceptor(interceptors...),
	)
}
