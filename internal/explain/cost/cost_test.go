package cost_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var priced = &v1.Catalog{Platforms: []*v1.Platform{{Name: "cpu", Presets: []*v1.Preset{
	{Name: "small", PricePerHour: new(0.1), PreemptiblePricePerHour: new(0.03)}, {Name: "large", PricePerHour: new(0.2)}, {Name: "own", PricePerHour: new(0.0)},
}}}}

func machines(count int64, preset string, preemptible bool) *v1.MachineCount {
	return &v1.MachineCount{Count: count, Offering: &v1.Offering{Platform: "cpu", Preset: preset, Preemptible: preemptible}}
}

func TestASumNeedsEveryPrice(t *testing.T) {
	for name, c := range map[string]struct {
		machines []*v1.MachineCount
		catalog  *v1.Catalog
		want     *float64
	}{
		"both kinds":              {[]*v1.MachineCount{machines(3, "small", false), machines(2, "small", true)}, priced, new(0.36)},
		"free":                    {[]*v1.MachineCount{machines(3, "own", false)}, priced, new(0.0)},
		"no preemptible price":    {[]*v1.MachineCount{machines(3, "small", false), machines(1, "large", true)}, priced, nil},
		"no longer in the list":   {[]*v1.MachineCount{machines(1, "old", false)}, priced, nil},
		"no machine":              {nil, priced, new(0.0)},
		"no machine, and no list": {nil, &v1.Catalog{}, nil},
	} {
		assert.Equal(t, c.want, cost.Priced(&v1.Cost{Machines: c.machines}, c.catalog).PerHour, name)
	}
}

func TestTheHeadlineIsTheGPUsOrElseWhatRunsOutFirst(t *testing.T) {
	share := cost.Usage{Requested: cost.Resources{1000, 3}, Allocatable: cost.Resources{3000, 4}}.Share()
	assert.InDelta(t, 75, share.GetPercent(), 0)
	assert.InDelta(t, 33.33, share.GetCpuMillicores().GetPercent(), 0)
	assert.Nil(t, share.GetGpus())

	assert.InDelta(t, 12.5, cost.Usage{Requested: cost.Resources{3000, 4, 1}, Allocatable: cost.Resources{3000, 4, 8}}.Share().GetPercent(), 0)

	idle := cost.Usage{Allocatable: cost.Resources{3000, 4}}.Share()
	require.NotNil(t, idle)
	assert.Zero(t, idle.GetPercent())
	assert.Nil(t, cost.Usage{}.Share(), "nothing is known")
}

func TestAListAndAModelsAmountsGiveTheSameResources(t *testing.T) {
	list := corev1.ResourceList{
		"cpu": resource.MustParse("1500m"), "memory": resource.MustParse("1Ki"), "pods": resource.MustParse("110"),
		"nvidia.com/gpu": resource.MustParse("2"), "amd.com/gpu": resource.MustParse("1"), "example.com/dongle": resource.MustParse("7"),
	}
	names := append(pods.BaseResources(), "example.com/dongle", "nvidia.com/gpu", "amd.com/gpu")

	assert.Equal(t, cost.Resources{1500, 1024, 3}, cost.ResourcesOf(list))
	assert.Equal(t, cost.ResourcesOf(list), cost.ResourcesIn(names.Read(nil, list), names))
}
