package metrics_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestCostsHaveSeriesOnlyForWhatIsKnown(t *testing.T) {
	h, revision, preset := withNodes(t), grouptest.Revision(2), &v1.Preset{Name: "4vcpu-16gb", Vcpus: 4, MemoryGibibytes: 16}
	revision.Resolved, revision.Preset = h.Spec.GetTemplate(), preset
	h.Record("", &v1.NodeGroupUpdated{Spec: grouptest.Spec(3, nil), Revision: revision})
	for _, name := range []string{"a", "b", "c"} {
		h.Record(name, &v1.NodeRequested{Revision: 2})
	}
	h.Boot(h.Nodes[:2]...)
	r, usages, entry := newRegistry(), &status.Usages{}, &view.Entry{Cluster: "dev", Group: h.Group}
	offer := &v1.Catalog{Platforms: []*v1.Platform{{Name: "cpu-e2", Presets: []*v1.Preset{preset}}}}
	catalogs := map[string]func() *v1.Catalog{"dev": func() *v1.Catalog { return offer }}
	r.WatchCosts(func() []*view.Entry { return []*view.Entry{entry} }, catalogs, usages.ShareOf)
	of := func(name, resource string) string {
		return name + `{cluster="dev",group="web",resource="` + resource + `"}`
	}

	want := series{of("capacity", "cpu"): 8, of("capacity", "memory"): 32 << 30, of("capacity", "gpu"): 0}
	assert.Equal(t, want, scrape(r, "drover_group_"))

	preset.PricePerHour = new(0.25)
	usages.Set("dev", cost.Report{h.ID: {Requested: cost.Resources{1500, 1 << 30}, Allocatable: cost.Resources{7500, 30 << 30}}})
	want["cost_per_hour"], want["requested_ratio"] = 0.5, 0.2
	want[of("requested", "cpu")], want[of("allocatable", "cpu")] = 1.5, 7.5
	want[of("requested", "memory")], want[of("allocatable", "memory")] = 1<<30, 30<<30
	assert.Equal(t, want, scrape(r, "drover_group_"))

	entry.Broken = errors.New("later")
	assert.Empty(t, scrape(r, "drover_group_"))
}
