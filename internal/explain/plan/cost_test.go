package plan_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAnExtrapolationEndsWithTheCostOfTheWholeRun(t *testing.T) {
	h, revision := outdated(t, grouptest.Spec(200, nil)), grouptest.Revision(3)
	revision.Resolved, revision.Preset = h.Spec.GetTemplate(), &v1.Preset{Name: "large", Vcpus: 8, MemoryGibibytes: 32, PricePerHour: new(0.5)}
	h.Record("", &v1.NodeGroupUpdated{Spec: h.Spec, Revision: revision})
	in := input(h)
	in.Catalog = &v1.Catalog{Platforms: []*v1.Platform{{Name: "cpu-e2", Presets: []*v1.Preset{revision.GetPreset()}}}}
	in.Workloads, in.Effort = loaded(h, 1, 1), math.MaxInt32
	whole := forecastOf(t, in)
	in.Effort = 40_000
	short := forecastOf(t, in)

	require.Equal(t, []bool{false, true}, []bool{whole.GetExtrapolated(), short.GetExtrapolated()})
	assert.InDelta(t, 100, whole.GetCost().GetPerHour(), 0)
	assert.Equal(t, whole.GetCost().String(), short.GetCost().String())
	assert.Positive(t, short.GetRequested().GetCpuMillicores().GetAllocatable())
	assert.Equal(t, whole.GetRequested().String(), short.GetRequested().String())
}
