package onboard

import (
	"errors"

	"github.com/spf13/pflag"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/nebius"
)

type nebiusFlags struct {
	settings configv1.NebiusProvider
	subnet   string
}

func (f *nebiusFlags) define(flags *pflag.FlagSet) {
	settings := &f.settings
	flags.StringVar(&settings.ProjectId, "nebius-project", "", "the `id` of the machines' project")
	flags.StringVar(&f.subnet, "nebius-subnet", "", "the `id` of the machines' subnet")
	flags.StringVar(&settings.CredentialsFile, "nebius-credentials", "", "log in with the `file` of a service account's credentials")
	flags.StringVar(&settings.MetadataUrl, "nebius-metadata-url", "", "log in as the service account of Drover's own instance, at the `URL` "+nebius.MetadataURL)
	flags.StringVar(&settings.FederatedTokenFile, "nebius-federated-token", "", "log in with the `file` of a token that --nebius-service-account trusts")
	flags.StringVar(&settings.ServiceAccountId, "nebius-service-account", "", "the `id` of the account that --nebius-federated-token logs in as")
	flags.StringVar(&settings.Endpoint, "nebius-endpoint", "", "the `URL` of the Compute API (default: Nebius's own)")
	flags.StringVar(&settings.TokenUrl, "nebius-token-url", "", "a `URL` that exchanges tokens over HTTP (default: the token service beside the Compute API)")
}

func (d *configDraft) fillNebius(cluster *configv1.Cluster) error {
	settings, subnet := &d.flags.nebius.settings, d.flags.nebius.subnet
	d.require("provider.nebius.project_id", "nebius-project", settings.GetProjectId() != "")
	withKey, ofInstance := settings.GetCredentialsFile() != "", settings.GetMetadataUrl() != ""
	switch federated := settings.GetFederatedTokenFile()+settings.GetServiceAccountId() != ""; {
	case withKey && ofInstance, federated && (withKey || ofInstance):
		return errors.New("there are flags of several logins; give --nebius-credentials, or --nebius-metadata-url, or --nebius-federated-token with --nebius-service-account")
	case ofInstance && settings.GetTokenUrl() != "":
		return errors.New("--nebius-token-url has no effect with --nebius-metadata-url; remove it")
	case federated:
		d.require("provider.nebius.service_account_id", "nebius-service-account", settings.GetServiceAccountId() != "")
		settings.FederatedTokenFile = d.requiredFile("provider.nebius.federated_token_file", "nebius-federated-token", settings.GetFederatedTokenFile())
	case !ofInstance:
		settings.CredentialsFile = d.requiredFile("provider.nebius.credentials_file", "nebius-credentials", settings.GetCredentialsFile())
	}
	d.require("defaults.subnet_id", "nebius-subnet", subnet != "")
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Nebius{Nebius: settings}}
	cluster.Defaults = &configv1.Defaults{SubnetId: subnet}
	return nil
}
