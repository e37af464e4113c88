package nebius_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/configtest"
)

var withNebius = configtest.Edit(configtest.Edit(configtest.WithCatalog, "os: linux", "os: linux, id: family/node"), "{sim: {state_dir: machines}}", `
    nebius: {project_id: project-a, endpoint: "http://127.0.0.1:1", token_url: "https://127.0.0.1:2/token", credentials_file: sa.json}
  join: {api_server: "https://127.0.0.1:6443", ca_file: ca.crt}`)

func TestNebiusPagesExampleLoads(t *testing.T) {
	page, err := os.ReadFile("../../../docs/provider-nebius.md")
	require.NoError(t, err)
	loaded := configtest.MustLoad(t, configtest.Head+strings.TrimPrefix(strings.Split(string(page), "```")[1], "yaml\n"))
	settings := loaded.GetClusters()[0].GetProvider().GetNebius()
	assert.True(t, filepath.IsAbs(settings.GetCredentialsFile()))
	assert.Equal(t, []string{"https://compute.api.nebius.cloud", ""}, []string{settings.GetEndpoint(), settings.GetMetadataUrl()})
}

func TestEachBrokenRuleOfNebiusGetsOneProblem(t *testing.T) {
	const login, parts = "credentials_file: sa.json", "service_account_id: a, public_key_id: b, private_key_file: key.pem"
	configtest.MustLoad(t, withNebius)
	withoutURLs := configtest.Edit(withNebius, `endpoint: "http://127.0.0.1:1", token_url: "https://127.0.0.1:2/token", `, "")
	const federated, ofInstance = "service_account_id: a, federated_token_file: token", "metadata_url: http://metadata.nebius.internal"
	for _, other := range []string{login, parts, federated, ofInstance} {
		configtest.MustLoad(t, configtest.Edit(withoutURLs, login, other))
	}
	configtest.MustLoad(t, configtest.Edit(withNebius, login, parts))
	for _, c := range []struct{ text, want string }{
		{configtest.Edit(withNebius, "project-a", "Project A"), `nebius.project_id: "Project A" is not valid`},
		{configtest.Edit(withNebius, "http://127.0.0.1:1", "127.0.0.1:1"), "nebius.endpoint: it starts with none of https://"},
		{configtest.Edit(withNebius, "127.0.0.1:1", "compute.invalid"), "nebius.endpoint: it would send secrets in the clear"},
		{configtest.Edit(withNebius, "127.0.0.1:1", "127.0.0.1:1/v1"), "nebius.endpoint: it has a path"},
		{configtest.Edit(withNebius, "https://127.0.0.1:2", "http://auth.invalid"), "nebius.token_url: it would send secrets in the clear"},
		{configtest.Edit(withNebius, "127.0.0.1:1", "metadata.nebius.internal"), "nebius.endpoint: it would send secrets in the clear"},
		{configtest.Edit(withoutURLs, login, "metadata_url: http://metadata.invalid"), "nebius.metadata_url: it would send secrets in the clear"},
		{configtest.Edit(withoutURLs, login, ofInstance+"/v1/iam/sa/token"), "nebius.metadata_url: it has a path"},
		{configtest.Edit(withoutURLs, login, ofInstance+", service_account_id: a"), "nebius.service_account_id: with metadata_url"},
		{configtest.Edit(withNebius, login, ofInstance), "nebius.token_url: with metadata_url"},
		{configtest.Edit(withNebius, login, login+", service_account_id: a"), "nebius.service_account_id: credentials_file names the account"},
		{configtest.Edit(withNebius, login, "federated_token_file: token"), "nebius.service_account_id: it is required"},
		{configtest.Edit(withNebius, login, federated+", "+ofInstance), "exactly one login is required"},
		{configtest.Edit(withNebius, "127.0.0.1:2", "u:p@127.0.0.1:2"), "nebius.token_url: it has a user"},
		{configtest.Edit(withNebius, login, ""), "nebius.credentials_file: exactly one login is required"},
		{configtest.Edit(withNebius, login, login+", "+parts), "nebius.credentials_file: exactly one login is required"},
		{configtest.Edit(withNebius, login, "service_account_id: a, public_key_id: b"), "nebius.private_key_file: it is required"},
		{configtest.Edit(withNebius, login, "service_account_id: a, private_key_file: b"), "nebius.public_key_id: it is required"},
		{strings.Split(withNebius, "  catalog")[0], "catalog: nebius needs it"},
		{configtest.Edit(withNebius, ", id: family/node", ""), "images[0].id: it is required"},
		{configtest.Edit(withNebius, "family/node", "family/a/b/c"), `images[0].id: "family/a/b/c" is not valid`},
	} {
		t.Run(c.want, func(t *testing.T) {
			problems := configtest.ProblemsOf(t, c.text)
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), c.want)
		})
	}
}
