package rollout

import (
	"sync"
	"time"

	"github.com/drover-project/drover/internal/group"
)

// Explainer answers questions about a group with the predicates that Decide uses.
type Explainer struct{ p *planner }

// NewExplainer returns an Explainer for the group at this time.
func NewExplainer(g *group.Group, now time.Time) Explainer {
	clock := sync.OnceValue(g.MaintenanceClock)
	maintenanceAt := func(n *group.Node) time.Time { return clock()(n) }
	return Explainer{&planner{Draft: &group.Draft{Group: *g}, Deadlines: group.Deadlines{Now: now}, windowOpen: g.Window.NextOpen(now).Equal(now), maintenanceAt: maintenanceAt}}
}

// Due reports whether the node is replaced as soon as the budget allows.
func (e Explainer) Due(n *group.Node) bool { return e.p.due(n) }

// DueByRequest reports whether the node is due because a user asked for its replacement.
func (e Explainer) DueByRequest(n *group.Node) bool { return e.p.replacementRequested(n) }

// DueForMaintenance reports whether the node is due because its host is to be maintained.
func (e Explainer) DueForMaintenance(n *group.Node) bool {
	return e.p.replacedForMaintenance(n) && e.p.maintenanceMayStart(n)
}

// AwaitsRestart reports whether the node is restarted as soon as the budget allows.
func (e Explainer) AwaitsRestart(n *group.Node) bool { return e.p.awaitsRestart(n) }

// AwaitsWorkloads reports whether the node is due, and the workloads that other nodes had keep it from its turn.
func (e Explainer) AwaitsWorkloads(n *group.Node) bool {
	return e.p.due(n) && e.p.waitsForWorkloads(n) && !e.p.workloadsLeaveRoom(e.p.budget())
}
