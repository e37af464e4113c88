package nebius

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

const defaultEndpoint = "https://compute.api.nebius.cloud"

// Defaults holds the settings that a configuration may leave out.
var Defaults = &configv1.Provider{Kind: &configv1.Provider_Nebius{Nebius: &configv1.NebiusProvider{Endpoint: defaultEndpoint}}}

// MetadataURL is where an instance finds its metadata service.
const MetadataURL = "http://metadata.nebius.internal"

var (
	idFormat    = check.NewFormat(`^[a-z0-9][a-z0-9-]{0,127}$`, "the id that Nebius gave it, of lower-case letters, digits and '-'")
	imageFormat = check.NewFormat(`^([a-z0-9][a-z0-9-]{0,127}|family/([a-z0-9][a-z0-9-]{0,127}/)?[A-Za-z0-9][A-Za-z0-9._-]{0,127})$`,
		"an image's id, family/NAME or family/PROJECT/NAME")
)

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetNebius(), field+".provider.nebius."
	c.Name(path+"project_id", settings.GetProjectId(), idFormat)
	checkURL(c, path+"endpoint", settings.GetEndpoint(), defaultEndpoint)
	checkURL(c, path+"token_url", settings.GetTokenUrl(), "https://auth.eu.nebius.com/oauth2/token/exchange")
	checkLogin(c, path, settings)

	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "nebius needs it, because the built-in one names no image; list your images with their id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		c.Name(check.Item(field+".catalog.images", i)+".id", image.GetId(), imageFormat)
	}
}

func checkLogin(c *check.Checker, path string, settings *configv1.NebiusProvider) {
	account, keyID := settings.GetServiceAccountId(), settings.GetPublicKeyId()
	whole, federated, ofInstance := settings.GetCredentialsFile() != "", settings.GetFederatedTokenFile() != "", settings.GetMetadataUrl() != ""
	inParts := keyID != "" || settings.GetPrivateKeyFile() != ""
	chosen := slices.DeleteFunc([]bool{whole, federated, ofInstance, inParts}, func(set bool) bool { return !set })
	switch {
	case len(chosen) != 1:
		c.Add(path+"credentials_file", "exactly one login is required; give this, or metadata_url, or service_account_id with "+
			"federated_token_file, or service_account_id with public_key_id and private_key_file")
	case whole:
		c.Unsupported(path+"service_account_id", account != "", "credentials_file names the account")
	case federated:
		c.Name(path+"service_account_id", account, idFormat)
	case ofInstance:
		checkURL(c, path+"metadata_url", settings.GetMetadataUrl(), MetadataURL, "metadata.nebius.internal", "169.254.169.254")
		c.Unsupported(path+"service_account_id", account != "", "with metadata_url, the account is the instance's own")
		c.Unsupported(path+"token_url", settings.GetTokenUrl() != "", "with metadata_url, no token is exchanged")
	default:
		c.Name(path+"service_account_id", account, idFormat)
		c.Name(path+"public_key_id", keyID, idFormat)
		c.Required(path+"private_key_file", settings.GetPrivateKeyFile(), "give the private half of public_key_id, in PEM")
	}
}

// checkURL refuses a URL that secrets must not travel over. Plain HTTP is for loopback and the local hosts, and a path
// only for a field whose example has one.
func checkURL(c *check.Checker, field, text, example string, localHosts ...string) {
	if text == "" {
		return
	}
	parsed, problem := check.ParseURL(text, "https", "http")
	if problem == "" {
		address, _ := netip.ParseAddr(parsed.Hostname())
		switch {
		case parsed.User != nil || parsed.RawQuery != "":
			problem = "has a user or a query"
		case parsed.Scheme == "http" && !address.IsLoopback() && !slices.Contains(localHosts, parsed.Hostname()):
			problem = "would send secrets in the clear, which only a loopback address may get"
		case strings.Trim(parsed.Path, "/") != "" && strings.Count(example, "/") == 2:
			problem = "has a path"
		default:
			return
		}
	}
	c.Add(field, "it %s; write it like %s", problem, example)
}
