package serve

import (
	"testing"

	"github.com/stretchr/testify/require"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/services"
)

func TestAServiceKeepsToTheClustersThatItIsGiven(t *testing.T) {
	lab, prod := &configv1.Cluster{Name: "lab"}, &configv1.Cluster{Name: "prod"}
	settings := &configv1.Config{Clusters: []*configv1.Cluster{lab, prod}}
	require.NoError(t, keepClusters(settings, services.API, nil))
	require.ErrorContains(t, keepClusters(settings, services.API, []string{"lab"}), "every cluster")
	require.ErrorContains(t, keepClusters(settings, "provisioner", []string{"lab", ""}), "use one of lab, prod")
	require.Len(t, settings.GetClusters(), 2)

	require.NoError(t, keepClusters(settings, "provisioner", []string{"prod"}))
	require.Equal(t, []*configv1.Cluster{prod}, settings.GetClusters())
}
