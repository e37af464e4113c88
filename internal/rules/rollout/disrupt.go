package rollout

import (
	"iter"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Cluster is what a decision about one group knows of the others, for max_disrupted_nodes.
//
// A compare-and-swap covers only one group, so two schedulers could both take the last place. Therefore a group first claims
// places in the log, and uses them only in a later decision. That one has seen every earlier claim, and leaves room for it.
type Cluster struct {
	// Nodes is the base of a percent.
	Nodes int
	// Taken counts the other groups' disrupted nodes, and the places that they claimed earlier than this group.
	Taken int
}

// mayDisrupt is the last check before a node is taken out of service. It uses up a place under the cluster's limit.
func (p *planner) mayDisrupt(n *group.Node) bool {
	if p.awaitsInspection(n) {
		return false
	}
	if !n.EverAvailable || n.Lost() || n.Disrupted() || n.ReplacementRequested && !n.Ready || p.Deletion.GetForce() {
		return true
	}
	if p.disrupted == p.places {
		return false
	}
	p.disrupted++
	return true
}

// awaitsInspection asks for one if the log doesn't say what is on the node. The autoscaler has looked at an unneeded one.
func (p *planner) awaitsInspection(n *group.Node) bool {
	needed := n.Joined && n.Machine == group.MachineRunning && !n.Unneeded && !p.Deleting() && !p.Inspection.Valid(p.Now)
	if needed && !p.Inspection.Requested {
		p.emit("", &v1.InspectionRequested{})
	}
	return needed
}

// claimPlaces keeps the group's claim at what it has yet to take. A claim is not raised, since it would lose its turn.
func (p *planner) claimPlaces(wanted, limit int) {
	open, wanted := int(p.Claim.GetCount()), min(wanted, limit)
	if open == 0 && wanted > 0 || wanted < open && (limit == 0 || !p.Inspection.Requested) {
		p.emit("", &v1.DisruptionsClaimed{Count: int32(wanted), Limit: int32(limit)})
	}
}

// Decisions yields what Decide may have returned for g, given the events that were logged then. One group's log doesn't say how
// many places the others had left it, so under a limit there is one decision for each number, from the most down.
func Decisions(g *group.Group, now time.Time, logged []*v1.Event) iter.Seq[[]*v1.Event] {
	limit := g.DisruptionLimit(g.SizeForLimit())
	if limit > 0 {
		limit = max(limit, int(g.Claim.GetLimit()))
	}
	for _, event := range logged {
		if claim := event.GetDisruptionsClaimed(); claim != nil && limit > 0 {
			limit = int(claim.GetLimit())
		}
	}
	return func(yield func([]*v1.Event) bool) {
		for free := min(int(g.Claim.GetCount()), len(logged)); free >= 0; free-- {
			if events, _ := decideWithin(g, now, limit, free); !yield(events) {
				return
			}
		}
	}
}
