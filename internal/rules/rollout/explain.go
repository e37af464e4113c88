package rollout

import (
	"cmp"
	"slices"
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

// DueForAge reports whether the node is due because it has reached its maximum age.
func (e Explainer) DueForAge(n *group.Node) bool { return e.p.dueForAge(n) }

// WhyNoSwap says what keeps the group from starting or confirming a swap, or returns "".
func (e Explainer) WhyNoSwap() string { return e.p.whyNoSwap() }

// DrainSlots returns how many more nodes with pods a scale-in may drain at once.
func (e Explainer) DrainSlots() int { return e.p.drainSlots() }

// WithoutFallback returns the nodes whose machines the provider has refused, and for which no other offering is tried.
func (e Explainer) WithoutFallback() []*group.Node {
	refused := e.p.Select(e.p.Refused)
	if len(refused) == 0 || !e.p.Mixed() {
		return refused
	}
	return slices.DeleteFunc(refused, e.p.chooser().hasFallback)
}

// NextOfferings returns the offerings that so many of the group's open places would get.
func (e Explainer) NextOfferings(count int) (offerings []group.Offering) {
	if count == 0 || !e.p.Mixed() {
		return slices.Repeat([]group.Offering{group.FirstOffering(e.p.RevisionForNewNodes().Revision)}, count)
	}
	for _, o := range e.p.Swap.Unrequested() {
		offerings = append(offerings, group.OfferingOf(o))
	}
	c, vacancies := e.p.chooser(), e.p.Vacancies
	for filled := 0; len(offerings) < count; {
		var at place
		if len(vacancies) > 0 {
			at = vacant(vacancies[0])
			if filled++; filled == vacancies[0].Count {
				vacancies, filled = vacancies[1:], 0
			}
		}
		o := c.choose(at).Offering
		c.take(at, o)
		offerings = append(offerings, o)
	}
	return offerings[:count]
}

// WhySwapYields says why the scheduler is about to give up the group's unconfirmed swap, or returns "".
func (e Explainer) WhySwapYields() string { return cmp.Or(e.p.whySwapNodesFail(), e.p.whySwapYields()) }
