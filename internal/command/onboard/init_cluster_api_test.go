package onboard

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheClusterObjectIsFoundByTheNodesAnnotations(t *testing.T) {
	const flags = "--provider cluster_api --image VSphereMachineTemplate/worker-{preset}"
	worker, other := node("a"), node("b")
	worker.Annotations = map[string]string{"cluster.x-k8s.io/cluster-name": "prod", "cluster.x-k8s.io/cluster-namespace": "fleet"}
	management := filepath.Join(t.TempDir(), "management")
	require.NoError(t, os.WriteFile(management, []byte(`{current-context: central, contexts: [{name: central, context: {cluster: central}}],
  clusters: [{name: central, cluster: {server: "https://central.test"}}]}`), 0o600))

	settings := mustInit(t, clusterOf(worker, other), flags+" --cluster-api-kubeconfig "+management).GetProvider().GetClusterApi()

	assert.Equal(t, []string{"fleet", "prod", management, "central"},
		[]string{settings.GetNamespace(), settings.GetClusterName(), settings.GetKubeconfig(), settings.GetContext()})

	other.Annotations = map[string]string{"cluster.x-k8s.io/cluster-name": "staging"}
	t.Chdir(t.TempDir())
	require.ErrorContains(t, initIn(t, clusterOf(worker, other), flags), "(--cluster-api-name)")
	assert.Equal(t, "mine", mustInit(t, clusterOf(worker, other), flags+" --cluster-api-name mine").GetProvider().GetClusterApi().GetClusterName())
}

func TestClusterAPIsFlagsAreForThatProviderAlone(t *testing.T) {
	flags := InitCommand().Flags()
	require.NoError(t, flags.Parse([]string{"--cluster", "prod", "--cluster-api-name", "mine"}))
	require.NoError(t, refuseIgnoredFlags(flags, "cluster_api"))
	require.EqualError(t, refuseIgnoredFlags(flags, "sim"), "--cluster-api-name has no effect with --provider sim; leave it out")
}
