package config

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

var (
	nebiusID    = shape{regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,127}$`), "the id that Nebius gave it, of lower-case letters, digits and '-'"}
	nebiusImage = shape{
		regexp.MustCompile(`^([a-z0-9][a-z0-9-]{0,127}|family/([a-z0-9][a-z0-9-]{0,127}/)?[A-Za-z0-9][A-Za-z0-9._-]{0,127})$`),
		"an image's id, family/NAME or family/PROJECT/NAME",
	}
)

func (c *checker) nebius(field string, cluster *configv1.Cluster) {
	nebius, path := cluster.GetProvider().GetNebius(), field+".provider.nebius."
	c.name(path+"project_id", nebius.GetProjectId(), nebiusID)
	if endpoint := c.privateURL(path+"endpoint", nebius.GetEndpoint(), "https://compute.api.nebius.cloud"); endpoint != nil && strings.Trim(endpoint.Path, "/") != "" {
		c.Add(path+"endpoint", "it has a path; give only the scheme, the host and the port")
	}
	c.privateURL(path+"token_url", nebius.GetTokenUrl(), "https://auth.eu.nebius.com/oauth2/token/exchange")

	inParts := nebius.GetServiceAccountId()+nebius.GetPublicKeyId()+nebius.GetPrivateKeyFile() != ""
	switch whole := nebius.GetCredentialsFile() != ""; {
	case whole == inParts:
		c.Add(path+"credentials_file", "exactly one login is required; give either this, or service_account_id, public_key_id and private_key_file")
	case inParts:
		c.name(path+"service_account_id", nebius.GetServiceAccountId(), nebiusID)
		c.name(path+"public_key_id", nebius.GetPublicKeyId(), nebiusID)
		if nebius.GetPrivateKeyFile() == "" {
			c.Add(path+"private_key_file", "it is required; give the private half of public_key_id, in PEM")
		}
	}

	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "nebius needs it, because the built-in one names no image; list your platforms, and your images with their id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		c.name(item(field+".catalog.images", i)+".id", image.GetId(), nebiusImage)
	}
}

// privateURL returns a URL that secrets may be sent to, or nil.
func (c *checker) privateURL(field, text, example string) *url.URL {
	if text == "" {
		c.Add(field, "it is required; give one such as %s", example)
		return nil
	}
	parsed, fault := parseURL(text, "https", "http")
	if fault == "" {
		address, _ := netip.ParseAddr(parsed.Hostname())
		switch {
		case parsed.User != nil || parsed.RawQuery != "":
			fault = "has a user or a query"
		case parsed.Scheme == "http" && !address.IsLoopback():
			fault = "would send secrets in the clear, which only a loopback address may get"
		default:
			return parsed
		}
	}
	c.Add(field, "it %s; write it like %s", fault, example)
	return nil
}
