package onboard

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNebiusGetsExactlyOneLoginAndNeedsNoKey(t *testing.T) {
	const flags = "--provider nebius --nebius-project project-1 --nebius-subnet subnet-1 --image family/node --size cpu-d3/4vcpu-16gb "
	const ofInstance, federated = " --nebius-metadata-url http://127.0.0.1:1", " --nebius-federated-token token --nebius-service-account serviceaccount-1"

	settings := mustInit(t, clusterOf(), flags+ofInstance).GetProvider().GetNebius()
	assert.Equal(t, "http://127.0.0.1:1", settings.GetMetadataUrl())
	settings = mustInit(t, clusterOf(), flags+federated).GetProvider().GetNebius()
	assert.Equal(t, []string{"serviceaccount-1", "token"}, []string{settings.GetServiceAccountId(), filepath.Base(settings.GetFederatedTokenFile())})

	for more, want := range map[string]string{
		ofInstance + federated:                                "several logins",
		federated + " --nebius-credentials key.json":          "several logins",
		ofInstance + " --nebius-credentials key.json":         "several logins",
		ofInstance + " --nebius-token-url http://127.0.0.1:2": "--nebius-token-url has no effect",
	} {
		t.Chdir(t.TempDir())
		require.ErrorContains(t, initIn(t, clusterOf(), flags+more), want)
		written, err := os.ReadDir(".")
		require.NoError(t, err)
		assert.Empty(t, written)
	}
	require.ErrorContains(t, initIn(t, clusterOf(), flags+"--nebius-federated-token token"), "(--nebius-service-account)")
}
