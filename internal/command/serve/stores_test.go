package serve_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/serve"
)

func TestAStoreOrAFlagThatCannotBeUsedIsRefusedBeforeAnythingIsMade(t *testing.T) {
	const nats, redis = `nats: {url: "nats://127.0.0.1:1"}`, `redis: {url: "redis://127.0.0.1:1"}`
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("kubeconfig", []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]}`), 0o600))
	for _, c := range []struct{ stores, line, want string }{
		{"", "all", "name it with --data-dir"},
		{redis, "all", "name it with --data-dir"},
		{"nats:", "all --data-dir data", "nats.url: it is required"},
		{nats, "all --data-dir data", "leave out one of them"},
		{nats, "all --data-dir=", "--data-dir is empty"},
		{nats, "all --allow-empty-log", "leave out the flag"},
		{"", "all --data-dir data --cluster one", "leave out --cluster"},
		// The port is out of range, so the address could never be bound.
		{"", "all --data-dir data --listen 0.0.0.0:65536", "could delete machines"},
		{"api: {tokens_file: typo}", "all --data-dir data --listen 127.0.0.1:0", "does not exist"},
		{redis, "scheduler", "set nats.url, or run `drover serve all"},
		{redis, "scheduler --data-dir data", "set nats.url, or run `drover serve all"},
		{nats, "scheduler --data-dir data", "leave out one of them"},
		{nats, "api", "set redis.url"},
		{nats, "status-aggregator", "set redis.url"},
	} {
		text := "installation: test\nclusters: [{name: one, kubeconfig: kubeconfig, provider: {sim: {state_dir: m}}}]\n" + c.stores
		require.NoError(t, os.WriteFile("drover.yaml", []byte(text), 0o600))
		command := serve.Command("test")
		command.SetArgs(append(strings.Fields(c.line), "--config", "drover.yaml"))
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)

		require.ErrorContains(t, command.ExecuteContext(t.Context()), c.want, c.line)
		require.NoDirExists(t, "data")
	}
}
