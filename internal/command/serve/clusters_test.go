package serve

import (
	"testing"

	"github.com/stretchr/testify/require"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

func TestAServiceKeepsToTheClustersThatItIsGiven(t *testing.T) {
	lab, prod := &configv1.Cluster{Name: "lab"}, &configv1.Cluster{Name: "prod"}
	settings := &configv1.Config{Clusters: []*configv1.Cluster{lab, prod}}
	require.NoError(t, keepClusters(settings, apiName, nil))
	require.ErrorContains(t, keepClusters(settings, apiName, []string{"lab"}), "every cluster")
	require.ErrorContains(t, keepClusters(settings, provisionerName, []string{"lab", ""}), "use one of lab, prod")
	require.Len(t, settings.GetClusters(), 2)

	require.NoError(t, keepClusters(settings, provisionerName, []string{"prod"}))
	require.Equal(t, []*configv1.Cluster{prod}, settings.GetClusters())
}
