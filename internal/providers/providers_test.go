package providers_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/testing/configtest"
)

var kindFields = (&configv1.Provider{}).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()

// clusterWith returns a cluster whose provider has this field of the oneof set, with nothing in it.
func clusterWith(field protoreflect.FieldDescriptor) *configv1.Cluster {
	settings := &configv1.Provider{}
	settings.ProtoReflect().Mutable(field)
	return &configv1.Cluster{Name: "one", Provider: settings}
}

func TestTheTableHasExactlyTheProvidersOfTheSchema(t *testing.T) {
	var names []string
	for i := range kindFields.Len() {
		name, cluster := string(kindFields.Get(i).Name()), clusterWith(kindFields.Get(i))
		names = append(names, name)
		assert.Equal(t, name, providers.Traits(cluster).Name)
		assert.NotNil(t, providers.KindOf(cluster).CheckConfig, name)
	}
	assert.ElementsMatch(t, names, slices.Collect(maps.Keys(providers.Kinds)))
}

func TestAProviderWithoutARowIsRefusedAndNotSimulated(t *testing.T) {
	row := providers.Kinds["docker"]
	delete(providers.Kinds, "docker")
	t.Cleanup(func() { providers.Kinds["docker"] = row })
	cluster := clusterWith(kindFields.ByName("docker"))

	_, _, err := providers.Open(t.Context(), providers.Site{Config: cluster})

	require.ErrorContains(t, err, "has no provider docker")
	assert.True(t, providers.HasKubelets(cluster))
	assert.ErrorContains(t, configtest.ProblemsOf(t, configtest.Head+"clusters: [{name: one, provider: {docker: {network: kind}}}]"),
		"clusters[0].provider: this build of Drover has no provider docker")
}

func TestAClusterWithoutAProviderIsSimulated(t *testing.T) {
	for _, cluster := range []*configv1.Cluster{{}, {Provider: &configv1.Provider{}}} {
		assert.Equal(t, "sim", providers.Traits(cluster).Name)
		assert.False(t, providers.HasKubelets(cluster))
	}
}
