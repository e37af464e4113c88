package providers_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAProviderRefusesByNameTheZonesAndAlternativesThatItLacks(t *testing.T) {
	const zones, preemptible = "spec.zones", "spec.template.alternatives[2].preemptible"
	lacks := map[string][]string{
		"sim": nil, "aws": nil, "nebius": {zones}, "cluster_api": {preemptible}, "ssh": {preemptible}, "libvirt": {preemptible}, "docker": {zones, preemptible},
	}
	require.Len(t, lacks, len(providers.Kinds))
	spec := &v1.NodeGroupSpec{
		Size: &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: 2}, Zones: []string{"north", "south"},
		Template: &v1.NodeTemplate{
			Resources:    &v1.ResourcesSpec{Platform: "one"},
			Alternatives: []*v1.Alternative{{Platform: "two"}, {Preset: "large", Preemptible: new(false)}, {Preemptible: new(true)}},
		},
	}
	for name, kind := range providers.Kinds {
		var refused []string
		for _, problem := range admission.Validate("web", nil, spec, kind.Traits) {
			refused = append(refused, problem.Field)
			assert.Contains(t, problem.Message, name+", does not honour")
		}
		assert.Equal(t, lacks[name], refused, name)
	}
}
