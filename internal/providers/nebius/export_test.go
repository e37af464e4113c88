package nebius

import (
	"crypto/tls"
	"crypto/x509"
	"time"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// OpenInAHurry returns a provider that waits for next to nothing. A certificate takes the place of the system's authorities.
func OpenInAHurry(settings *configv1.NebiusProvider, catalog *v1.Catalog, trusted *x509.Certificate) (*Provider, error) {
	var config *tls.Config
	if trusted != nil {
		config = &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AddCert(trusted)
	}
	return open(settings, catalog, time.Millisecond, config)
}

// Addresses returns where the provider would call Compute, the token service and the billing calculator.
func Addresses(endpoint string) (addresses []string) {
	for _, service := range []string{computeService, tokenService, billingService} {
		address, _, _ := addressOf(service, endpoint)
		addresses = append(addresses, address)
	}
	return addresses
}

// PrintProviderID is what each new instance runs.
const PrintProviderID = printProviderID
