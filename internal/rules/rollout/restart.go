package rollout

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// repairsByRestart reports whether a node that is due for repair gets a restart. One that is about to be replaced anyway doesn't.
func (p *planner) repairsByRestart(n *group.Node) bool {
	return p.RestartMayRepair(n) && !p.Deleting() && !n.Unneeded && (n.Restarting() || !p.due(n))
}

// replacedForMaintenance reports whether the node has a notice that the policy answers with a new machine.
func (p *planner) replacedForMaintenance(n *group.Node) bool {
	return n.MaintenancePending() && p.MaintainsByReplacing(n)
}

// maintenanceIsForced reports whether a provider's deadline or a user's time overrides the window.
func (p *planner) maintenanceIsForced(n *group.Node) bool { return p.Reached(p.maintenanceAt(n)) }

func (p *planner) maintenanceMayStart(n *group.Node) bool {
	return n.MaintenancePending() && (n.MaintenanceNotice != nil && p.windowOpen && !p.Frozen || p.maintenanceIsForced(n))
}

// awaitsRestart reports whether the node is to be restarted as soon as the budget allows.
func (p *planner) awaitsRestart(n *group.Node) bool {
	if !n.Active() || n.Restarting() || n.Uncordoning || n.Unneeded || n.Health.Brake != "" || p.Deleting() || !n.Restartable() {
		return false
	}
	if n.Lost() {
		return p.repairsByRestart(n)
	}
	return n.EverAvailable && !p.replacedForMaintenance(n) && p.maintenanceMayStart(n) && !p.KeepsForAnnotation(n)
}

// restart starts the restarts that are due: repairs first, then spares, then by deadline.
func (p *planner) restart() {
	p.makeWayForRepairs()
	waiting := p.Select(p.awaitsRestart)
	if len(waiting) == 0 {
		return
	}
	slices.SortFunc(waiting, func(a, b *group.Node) int {
		return cmp.Or(firstIf(a.Lost(), b.Lost()), firstIf(a.Spare, b.Spare), firstIf(p.maintenanceIsForced(a), p.maintenanceIsForced(b)),
			p.maintenanceAt(a).Compare(p.maintenanceAt(b)), group.ByAge(a, b))
	})
	b, slots, migrates := p.budget(), p.RestartLimit()-p.Count((*group.Node).Restarting), p.WantedSpares() > 0
	floor := b.inService - p.RestartLimit()
	for _, n := range waiting {
		if slots <= 0 {
			return
		}
		becomesSpare := migrates && n.Available() && !p.KeepsForData(n)
		switch {
		case n.Lost() || n.Spare:
		case becomesSpare && b.availableWithout(n) < b.inService:
			slots--
			continue
		case b.availableWithout(n) < floor:
			continue
		}
		if !n.Lost() && !p.mayDisrupt(n) {
			continue
		}
		slots--
		b.available = b.availableWithout(n)
		p.emit(n.Name, &v1.RestartRequested{Repair: n.Lost()})
		if becomesSpare {
			p.emit(n.Name, &v1.NodeHeldBack{})
		}
	}
}

// makeWayForRepairs calls off each blocked maintenance whose turn a repair needs. The budget that blocks it may well be
// waiting for the pods of the broken node.
func (p *planner) makeWayForRepairs() {
	repairs := p.Count(func(n *group.Node) bool { return n.Lost() && p.awaitsRestart(n) })
	lacking := repairs + p.Count((*group.Node).Restarting) - p.RestartLimit()
	blocked := p.Select(func(n *group.Node) bool {
		return repairs > 0 && n.Restarting() && n.DrainCancelable() && !n.Lost() && n.Drain.EvictionBlocked()
	})
	for _, n := range blocked[:max(0, min(lacking, len(blocked)))] {
		p.emit(n.Name, &v1.NodeReinstated{Reason: "its drain is blocked, and a repair needs its turn to restart"})
	}
}

func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
