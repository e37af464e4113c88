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
	assert.True(t, filepath.IsAbs(loaded.GetClusters()[0].GetProvider().GetNebius().GetCredentialsFile()))
}

func TestEachBrokenRuleOfNebiusGetsOneProblem(t *testing.T) {
	const login, parts = "credentials_file: sa.json", "service_account_id: a, public_key_id: b, private_key_file: key.pem"
	configtest.MustLoad(t, withNebius)
	configtest.MustLoad(t, configtest.Edit(withNebius, login, parts))
	for _, c := range []struct{ text, want string }{
		{configtest.Edit(withNebius, "project-a", "Project A"), `nebius.project_id: "Project A" is not valid`},
		{configtest.Edit(withNebius, "http://127.0.0.1:1", ""), "nebius.endpoint: it is required"},
		{configtest.Edit(withNebius, "http://127.0.0.1:1", "127.0.0.1:1"), "nebius.endpoint: it starts with none of https://"},
		{configtest.Edit(withNebius, "127.0.0.1:1", "compute.invalid"), "nebius.endpoint: it would send secrets in the clear"},
		{configtest.Edit(withNebius, "127.0.0.1:1", "127.0.0.1:1/v1"), "nebius.endpoint: it has a path"},
		{configtest.Edit(withNebius, "https://127.0.0.1:2/token", ""), "nebius.token_url: it is required"},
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
