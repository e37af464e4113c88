package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const resourceLabel = "resource"

var (
	groupCost        = ofGroup("cost_per_hour", "What the group's machines cost, at the catalog's prices.")
	groupCapacity    = ofGroup("capacity", "What the group's machines have by their presets, in cores, bytes or GPUs.", resourceLabel)
	groupAllocatable = ofGroup("allocatable", "What the group's Nodes offer to pods, in cores, bytes or GPUs.", resourceLabel)
	groupRequested   = ofGroup("requested", "What the pods on the group's Nodes request, in cores, bytes or GPUs.", resourceLabel)
	groupShare       = ofGroup("requested_ratio", "The requested share of the group's GPUs or, without any, the greater of those of CPU and memory.")
)

// WatchCosts has each scrape report the costs of the entries that are returned. What is unknown has no series, so that it is
// never taken for 0.
func (r *Registry) WatchCosts(entries func() []*view.Entry, catalogs map[string]func() *v1.Catalog, shareOf func(*group.Group) *v1.RequestedShare) {
	r.all.MustRegister(costCollector{entries, catalogs, shareOf})
}

type costCollector struct {
	entries  func() []*view.Entry
	catalogs map[string]func() *v1.Catalog
	shareOf  func(*group.Group) *v1.RequestedShare
}

func (costCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{groupCost, groupCapacity, groupAllocatable, groupRequested, groupShare} {
		out <- desc
	}
}

func (c costCollector) Collect(out chan<- prometheus.Metric) {
	for _, entry := range c.entries() {
		g := entry.Group
		if g == nil || entry.Broken != nil || g.Deleted {
			continue
		}
		total, share := cost.Priced(cost.Of(g), c.catalogs[entry.Cluster]()), c.shareOf(g)
		if total.PerHour != nil {
			out <- gauge(groupCost, total.GetPerHour(), entry.Cluster, g.Name)
		}
		if share != nil {
			out <- gauge(groupShare, share.GetPercent()/100, entry.Cluster, g.Name)
		}
		for _, resource := range []struct {
			name     string
			capacity int64
			share    *v1.ResourceShare
			perUnit  float64
		}{
			{"cpu", total.GetVcpus(), share.GetCpuMillicores(), 1000},
			{"memory", total.GetMemoryGibibytes() << 30, share.GetMemoryBytes(), 1},
			{"gpu", total.GetGpus(), share.GetGpus(), 1},
		} {
			out <- gauge(groupCapacity, float64(resource.capacity), entry.Cluster, g.Name, resource.name)
			if resource.share != nil {
				out <- gauge(groupAllocatable, float64(resource.share.GetAllocatable())/resource.perUnit, entry.Cluster, g.Name, resource.name)
				out <- gauge(groupRequested, float64(resource.share.GetRequested())/resource.perUnit, entry.Cluster, g.Name, resource.name)
			}
		}
	}
}
