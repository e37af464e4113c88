// Package configtest loads configurations from text, for the tests of package config and of the providers.
package configtest

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

const (
	// Head is a configuration without its clusters.
	Head = `installation: test
nats: {url: "nats://localhost:4222"}
redis: {url: "redis://localhost:6379/0"}
`
	// Minimal is a valid configuration. Lines that are added with two spaces before them belong to its cluster.
	Minimal = Head + `clusters:
- name: one
  provider: {sim: {state_dir: machines}}
`
	// WithCatalog is Minimal with a catalog of its own.
	WithCatalog = Minimal + `  catalog:
    platforms:
    - {name: small, presets: [{name: s, vcpus: 2, memory_gibibytes: 8}]}
    images:
    - {kubernetes_version: 1.31.9, infra_version: 1, os: linux, platforms: [small]}
`
)

// Edit replaces the first occurrence of from.
func Edit(text, from, to string) string { return strings.Replace(text, from, to, 1) }

// load reads the text as conf/drover.yaml below a new working directory.
func load(t *testing.T, text string) (*configv1.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("conf", 0o700))
	require.NoError(t, os.WriteFile("conf/drover.yaml", []byte(text), 0o600))
	return config.Load("conf/drover.yaml")
}

// MustLoad fails the test unless the text is a valid configuration.
func MustLoad(t *testing.T, text string) *configv1.Config {
	t.Helper()
	loaded, err := load(t, text)
	require.NoError(t, err)
	return loaded
}

// ProblemsOf fails the test unless the text is an invalid configuration.
func ProblemsOf(t *testing.T, text string) (problems protofile.Problems) {
	t.Helper()
	loaded, err := load(t, text)
	require.Nil(t, loaded)
	require.ErrorAs(t, err, &problems)
	return problems
}
