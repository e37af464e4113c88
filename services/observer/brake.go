package observer

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
)

// brake caches how many nodes of the whole cluster are unhealthy. A healthy cluster never needs that count.
type brake struct {
	// dependents are the groups whose last decision used the count.
	dependents loop.Waiters
	changes    atomic.Uint64

	mu        sync.Mutex
	last      *healthCounts
	countedAt uint64
}

// wakeDependents is called at every commit, because whatever changes the count leads to one.
func (o *observer) wakeDependents(*view.Entry) {
	o.brake.changes.Add(1)
	o.brake.dependents.Wake(o.loop)
}

// countHealth counts from the Node objects and not from the log, because the log learns of an outage one group at a time.
func (o *observer) countHealth(forGroup string) *healthCounts {
	b := &o.brake
	b.dependents.Set(forGroup, true)
	b.mu.Lock()
	defer b.mu.Unlock()
	changes := b.changes.Load()
	if b.last != nil && b.countedAt == changes {
		return b.last
	}
	var members []member
	for _, entry := range o.loop.Groups() {
		if entry.Group == nil {
			continue
		}
		rules := o.rulesOf(entry.Group)
		for _, n := range entry.Group.Nodes {
			if n.EverAvailable && n.Machine == group.MachineRunning && !n.ReadyToDelete() {
				node := kube.Own(o.nodes.Get(n.Name), n.Identity())
				members = append(members, member{entry.ID, zoneOf(n, node), diagnose(rules, n, node, time.Time{}, time.Time{}) != nil, n.Rebooting()})
			}
		}
	}
	b.last, b.countedAt = countMembers(members, o.config.GetRepair()), changes
	return b.last
}

// whyBraked says why the brake holds this node, or returns "". It never holds one that a user has asked to replace.
func (o observation) whyBraked() string {
	if o.n.ReplacementRequested {
		return ""
	}
	g := o.step.Group
	return o.countHealth(g.ID).whyBraked(g, zoneOf(o.n, o.node))
}

func zoneOf(n *group.Node, node *corev1.Node) string {
	var label string
	if node != nil {
		label = node.Labels[corev1.LabelTopologyZone]
	}
	return cmp.Or(label, n.Offering.Zone)
}

// member is a node that has served and whose machine still runs.
type member struct {
	group, zone          string
	unhealthy, rebooting bool
}

type unhealthyShare struct{ unhealthy, all int }

func (t unhealthyShare) with(m member) unhealthyShare {
	t.all++
	if m.unhealthy {
		t.unhealthy++
	}
	return t
}

// healthCounts is how many nodes are unhealthy, and where. Groups and cluster leave out the zones that are braked.
type healthCounts struct {
	limits         *configv1.Repair
	zones, groups  map[string]unhealthyShare
	cluster, whole unhealthyShare
}

func countMembers(members []member, limits *configv1.Repair) *healthCounts {
	c := &healthCounts{limits: limits, zones: map[string]unhealthyShare{}, groups: map[string]unhealthyShare{}}
	down := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !m.rebooting || !m.unhealthy })
	members = slices.DeleteFunc(members, func(m member) bool { return m.rebooting })
	if len(members) > 0 {
		// A rebooting node is expected to be down, so it doesn't count as unhealthy. But it is no proof either that the
		// cluster can be reached, so it must not hide that all the others are down.
		c.whole = unhealthyShare{unhealthy: len(down), all: len(down)}
	}
	for _, m := range members {
		c.whole = c.whole.with(m)
		if m.zone != "" {
			c.zones[m.zone] = c.zones[m.zone].with(m)
		}
	}
	for _, m := range members {
		if !c.tooMany(c.zones[m.zone]) {
			c.groups[m.group], c.cluster = c.groups[m.group].with(m), c.cluster.with(m)
		}
	}
	return c
}

func (c *healthCounts) tooMany(t unhealthyShare) bool {
	return group.TooMany(t.unhealthy, t.all, c.limits.GetBrakeNodes(), c.limits.GetBrakePercent())
}

// whyBraked returns why an unhealthy node of this group and zone is probably not at fault itself, or "".
func (c *healthCounts) whyBraked(g *group.Group, zone string) string {
	says := func(t unhealthyShare, where string) string {
		return fmt.Sprintf("%d of the %d nodes of %s were unhealthy at once", t.unhealthy, t.all, where)
	}
	switch {
	case c.whole.all >= 2 && c.whole.unhealthy == c.whole.all:
		return says(c.whole, "the cluster")
	case c.tooMany(c.zones[zone]):
		return says(c.zones[zone], "zone "+zone)
	case c.tooMany(c.groups[g.ID]):
		return says(c.groups[g.ID], "the group")
	case c.tooMany(c.cluster):
		return says(c.cluster, "the cluster")
	default:
		return ""
	}
}
