package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var withNebius = edit(edit(withCatalog, "os: linux", "os: linux, id: family/node"), "{sim: {state_dir: machines}}", `
    nebius: {project_id: project-a, endpoint: "http://127.0.0.1:1", token_url: "https://127.0.0.1:2/token", credentials_file: sa.json}
  join: {api_server: "https://127.0.0.1:6443", ca_file: ca.crt}`)

func TestNebiusPagesExampleLoads(t *testing.T) {
	page, err := os.ReadFile("../../docs/provider-nebius.md")
	require.NoError(t, err)
	loaded := mustLoad(t, strings.Split(minimal, "clusters")[0]+strings.TrimPrefix(strings.Split(string(page), "```")[1], "yaml\n"))
	assert.True(t, filepath.IsAbs(loaded.GetClusters()[0].GetProvider().GetNebius().GetCredentialsFile()))
}

func TestEachBrokenRuleOfNebiusGetsOneProblem(t *testing.T) {
	const login, parts = "credentials_file: sa.json", "service_account_id: a, public_key_id: b, private_key_file: key.pem"
	mustLoad(t, withNebius)
	mustLoad(t, edit(withNebius, login, parts))
	for _, c := range []struct{ text, want string }{
		{edit(withNebius, "project-a", "Project A"), `nebius.project_id: "Project A" is not valid`},
		{edit(withNebius, "http://127.0.0.1:1", ""), "nebius.endpoint: it is required"},
		{edit(withNebius, "http://127.0.0.1:1", "127.0.0.1:1"), "nebius.endpoint: it starts with none of https://"},
		{edit(withNebius, "127.0.0.1:1", "compute.invalid"), "nebius.endpoint: it would send secrets in the clear"},
		{edit(withNebius, "127.0.0.1:1", "127.0.0.1:1/v1"), "nebius.endpoint: it has a path"},
		{edit(withNebius, "https://127.0.0.1:2/token", ""), "nebius.token_url: it is required"},
		{edit(withNebius, "127.0.0.1:2", "u:p@127.0.0.1:2"), "nebius.token_url: it has a user"},
		{edit(withNebius, login, ""), "nebius.credentials_file: exactly one login is required"},
		{edit(withNebius, login, login+", "+parts), "nebius.credentials_file: exactly one login is required"},
		{edit(withNebius, login, "service_account_id: a, public_key_id: b"), "nebius.private_key_file: it is required"},
		{edit(withNebius, login, "service_account_id: a, private_key_file: b"), "nebius.public_key_id: it is required"},
		{strings.Split(withNebius, "  catalog")[0], "catalog: nebius needs it"},
		{edit(withNebius, ", id: family/node", ""), "images[0].id: it is required"},
		{edit(withNebius, "family/node", "family/a/b/c"), `images[0].id: "family/a/b/c" is not valid`},
	} {
		t.Run(c.want, func(t *testing.T) {
			problems := problemsOf(t, c.text)
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), c.want)
		})
	}
}
