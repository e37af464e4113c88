package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
)

func ofGroup(name, help string, moreLabels ...string) *prometheus.Desc {
	return prometheus.NewDesc("drover_group_"+name, help, append([]string{clusterLabel, groupLabel}, moreLabels...), nil)
}

var groupBroken = ofGroup("broken", "1 if the group is stopped at a commit that can't be folded.", "group_id")

// standing is what one group's gauges are read from.
type standing struct {
	*group.Group

	counts group.Counts
	now    time.Time
}

var groupGauges = []struct {
	desc  *prometheus.Desc
	value func(standing) float64
}{
	{ofGroup("target_nodes", "Nodes that the group should have."), func(g standing) float64 { return float64(g.counts.Target) }},
	{ofGroup("nodes", "Nodes that have a machine."), func(g standing) float64 { return float64(g.counts.Nodes) }},
	{ofGroup("ready_nodes", "Nodes that can take workloads."), func(g standing) float64 { return float64(g.counts.Ready) }},
	{ofGroup("available_nodes", "Ready nodes that have passed min_ready and match no repair rule."), func(g standing) float64 { return float64(g.counts.Available) }},
	{ofGroup("outdated_nodes", "Nodes that are not of the current revision."), func(g standing) float64 { return float64(g.counts.Outdated) }},
	{ofGroup("held_back_nodes", "Empty spares for maintenance."), func(g standing) float64 {
		return float64(g.Count(func(n *group.Node) bool { return n.Spare && n.HasMachine() }))
	}},
	{ofGroup("draining_nodes", "Nodes that are being emptied."), func(g standing) float64 { return float64(g.Count((*group.Node).Draining)) }},
	{ofGroup("braked_nodes", "Unhealthy nodes that the brake keeps from repair."), func(g standing) float64 { return float64(g.Count(g.Braked)) }},
	{ofGroup("missing_nodes", "Nodes whose machines the provider doesn't find, and is not believed about."), func(g standing) float64 {
		return float64(g.Count(func(n *group.Node) bool { return n.Missing != nil }))
	}},
	{ofGroup("longest_drain_seconds", "How long the oldest unfinished drain has run, or 0."), func(g standing) float64 { return longestDrain(g.Group, g.now).Seconds() }},
	{ofGroup("reconciling", "1 while a change is in flight."), func(g standing) float64 { return oneIf(g.Reconciling) }},
	{ofGroup("paused", "1 while a user has paused the rollout, or frozen the cluster."), func(g standing) float64 { return oneIf(g.Paused || g.Frozen) }},
	{ofGroup("halted", "1 while the rollout is halted."), func(g standing) float64 { return oneIf(g.Halt != nil) }},
	{ofGroup("on_hold", "1 while the group is on hold after a restore."), func(g standing) float64 { return oneIf(g.OnHold()) }},
}

// longestDrain leaves out the time under the brake, as drain_timeout does.
func longestDrain(g *group.Group, now time.Time) (longest time.Duration) {
	for _, n := range g.Nodes {
		if n.Draining() && n.Drain.Started() && !g.Braked(n) {
			longest = max(longest, now.Sub(group.Later(n.Drain.StartedAt, n.BrakeLiftedAt)))
		}
	}
	return longest
}

// WatchGroups has each scrape report the entries that are returned, but for those of deleted groups.
func (r *Registry) WatchGroups(now func() time.Time, entries func() []*view.Entry) {
	r.all.MustRegister(groupCollector{now, entries})
}

type groupCollector struct {
	now     func() time.Time
	entries func() []*view.Entry
}

func (groupCollector) Describe(out chan<- *prometheus.Desc) {
	out <- groupBroken
	for _, g := range groupGauges {
		out <- g.desc
	}
}

func (c groupCollector) Collect(out chan<- prometheus.Metric) {
	for _, entry := range c.entries() {
		// The id of a broken group is whatever its subject says.
		g, id := entry.Group, strings.ToValidUTF8(entry.ID, "?")
		switch {
		case g == nil:
			out <- gauge(groupBroken, 1, entry.Cluster, id, id)
		case entry.Broken != nil:
			// What it last showed is out of date, and would hold up the other alerts for good.
			out <- gauge(groupBroken, 1, entry.Cluster, g.Name, id)
		case !g.Deleted:
			out <- gauge(groupBroken, 0, entry.Cluster, g.Name, id)
			now := standing{g, g.Counts(), c.now()}
			for _, each := range groupGauges {
				out <- gauge(each.desc, each.value(now), entry.Cluster, g.Name)
			}
		}
	}
}
