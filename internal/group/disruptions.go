package group

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Disrupted reports whether the node is out of service by choice, and so counts against the cluster's max_disrupted_nodes.
func (n *Node) Disrupted() bool {
	return n.EverAvailable && !n.Lost() && (n.Retired() || n.Restarting() || n.Uncordoning || n.Draining())
}

// DisruptionLimit returns max_disrupted_nodes for a cluster of so many nodes, or 0 if there is no limit.
func (g *Group) DisruptionLimit(clusterNodes int) int {
	limit := g.Thresholds.GetMaxDisruptedNodes()
	if limit.GetValue() == nil {
		return 0
	}
	return max(1, int(limit.GetCount())+int(limit.GetPercent())*clusterNodes/100)
}

// SizeForLimit returns how many nodes the group adds to the base of a percent in max_disrupted_nodes. Its surge adds none.
func (g *Group) SizeForLimit() int { return min(g.PeakTarget, g.Count((*Node).HasMachine)) }

// followDisruption takes a node that the scheduler has just taken out of service off the group's claim.
func (d *Draft) followDisruption(before, after *Node, payload proto.Message) {
	switch payload.(type) {
	case *v1.NodeRetired, *v1.RestartRequested, *v1.NodeHeldBack:
		d.Inspection.Used = !d.Inspection.At.IsZero()
		if d.Claim != nil && !before.Disrupted() && after.Disrupted() {
			d.claim(&v1.DisruptionsClaimed{Count: d.Claim.GetCount() - 1, Limit: d.Claim.GetLimit()})
		}
	}
}

func (d *Draft) claim(e *v1.DisruptionsClaimed) {
	if d.Claim = e; e.GetCount() <= 0 {
		d.Claim = nil
	}
}

// Closed reports whether somebody else keeps pods off the node.
func (n *Node) Closed() bool { return n.Cordoned || n.ForeignTaints != "" }

// CannotStandIn reports whether n is to stay and can't take the pods of old. A taint that old has too is no obstacle.
// Outside a rollout, only a node that was made meanwhile counts: the group has been doing without any other.
func (g *Group) CannotStandIn(n, old *Node) bool {
	if !n.Closed() || !n.Available() || g.Stale(n) || !n.StandsIn && !g.Outdated(old) {
		return false
	}
	shared := strings.Fields(old.ForeignTaints)
	return n.Cordoned || slices.ContainsFunc(strings.Fields(n.ForeignTaints), func(key string) bool { return !slices.Contains(shared, key) })
}

func (g *Group) holdsUpReplacement(n *Node) bool {
	return n.Closed() && g.Any(func(old *Node) bool {
		return old.Active() && g.Stale(old) && !old.RemovalRequested && g.CannotStandIn(n, old)
	})
}

func describeScheduling(e *v1.SchedulingChanged) string {
	switch taints := SomeOf(e.GetTaints(), len(e.GetTaints()), shownNames); {
	case e.GetCordoned():
		return Join("somebody has cordoned it", ", and tainted it with ", taints)
	case taints != "":
		return "somebody has tainted it with " + taints
	default:
		return "nobody else keeps pods off it any more"
	}
}

func (n *Node) describeScheduling() string {
	return describeScheduling(&v1.SchedulingChanged{Cordoned: n.Cordoned, Taints: strings.Fields(n.ForeignTaints)})
}
