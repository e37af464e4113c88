package nebius

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

var (
	idFormat    = check.NewFormat(`^[a-z0-9][a-z0-9-]{0,127}$`, "the id that Nebius gave it, of lower-case letters, digits and '-'")
	imageFormat = check.NewFormat(`^([a-z0-9][a-z0-9-]{0,127}|family/([a-z0-9][a-z0-9-]{0,127}/)?[A-Za-z0-9][A-Za-z0-9._-]{0,127})$`,
		"an image's id, family/NAME or family/PROJECT/NAME")
)

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetNebius(), field+".provider.nebius."
	c.Name(path+"project_id", settings.GetProjectId(), idFormat)
	if endpoint := checkSecureURL(c, path+"endpoint", settings.GetEndpoint(), "https://compute.api.nebius.cloud"); endpoint != nil && strings.Trim(endpoint.Path, "/") != "" {
		c.Add(path+"endpoint", "it has a path; give only the scheme, the host and the port")
	}
	checkSecureURL(c, path+"token_url", settings.GetTokenUrl(), "https://auth.eu.nebius.com/oauth2/token/exchange")

	inParts := settings.GetServiceAccountId()+settings.GetPublicKeyId()+settings.GetPrivateKeyFile() != ""
	switch whole := settings.GetCredentialsFile() != ""; {
	case whole == inParts:
		c.Add(path+"credentials_file", "exactly one login is required; give either this, or service_account_id, public_key_id and private_key_file")
	case inParts:
		c.Name(path+"service_account_id", settings.GetServiceAccountId(), idFormat)
		c.Name(path+"public_key_id", settings.GetPublicKeyId(), idFormat)
		c.Required(path+"private_key_file", settings.GetPrivateKeyFile(), "give the private half of public_key_id, in PEM")
	}

	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "nebius needs it, because the built-in one names no image; list your platforms, and your images with their id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		c.Name(check.Item(field+".catalog.images", i)+".id", image.GetId(), imageFormat)
	}
}

// checkSecureURL refuses a URL that secrets must not be sent to. It returns nil for a refused one.
func checkSecureURL(c *check.Checker, field, text, example string) *url.URL {
	if text == "" {
		c.Add(field, "it is required; give one such as %s", example)
		return nil
	}
	parsed, problem := check.ParseURL(text, "https", "http")
	if problem == "" {
		address, _ := netip.ParseAddr(parsed.Hostname())
		switch {
		case parsed.User != nil || parsed.RawQuery != "":
			problem = "has a user or a query"
		case parsed.Scheme == "http" && !address.IsLoopback():
			problem = "would send secrets in the clear, which only a loopback address may get"
		default:
			return parsed
		}
	}
	c.Add(field, "it %s; write it like %s", problem, example)
	return nil
}
