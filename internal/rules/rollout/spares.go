package rollout

import (
	"cmp"
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// keepSpares holds back as many nodes as the policy asks for, less those that are open to let a maintenance start.
func (p *planner) keepSpares() {
	held := p.Select(func(n *group.Node) bool { return n.Spare })
	if p.Deleting() || len(held) == 0 && p.WantedSpares() == 0 {
		return
	}
	migrating := p.Count(func(n *group.Node) bool { return n.Available() && p.awaitsRestart(n) })
	wanted := max(0, p.WantedSpares()-min(migrating, max(0, p.RestartLimit()-p.Count((*group.Node).Restarting))))
	if len(held) > wanted {
		p.openSpares(held, wanted)
	} else {
		p.holdBack(wanted - len(held))
	}
}

// openSpares opens any spare that the policy has no use for, and for a maintenance only one that can take pods.
func (p *planner) openSpares(held []*group.Node, wanted int) {
	slices.SortFunc(held, func(a, b *group.Node) int {
		return cmp.Or(firstIf(a.SpareReady(), b.SpareReady()), firstIf(!a.MaintenancePending(), !b.MaintenancePending()), group.ByAge(a, b))
	})
	left := len(held)
	for _, n := range held {
		if left > wanted && !n.Restarting() && (left > p.WantedSpares() || n.SpareReady()) {
			left--
			p.emit(n.Name, &v1.NodeOpened{})
		}
	}
}

// holdBack takes the nodes that have no pods yet, and then the youngest, as long as enough stay in service.
func (p *planner) holdBack(missing int) {
	b := p.budget()
	inService := p.Count(func(n *group.Node) bool { return n.Active() && !n.Spare })
	candidates := p.Select(func(n *group.Node) bool {
		return missing > 0 && !n.Spare && !n.Adopted() && !p.Keeps(n) && (n.Starting() && !n.Uncordoning || n.Available() && !p.Frozen)
	})
	slices.SortFunc(candidates, func(a, b *group.Node) int { return cmp.Or(firstIf(a.Starting(), b.Starting()), group.ByAge(b, a)) })
	for _, n := range candidates {
		if missing > 0 && inService > b.inService && (n.Starting() || b.availableWithout(n) >= b.inService && p.mayDisrupt(n)) {
			missing, inService, b.available = missing-1, inService-1, b.availableWithout(n)
			p.emit(n.Name, &v1.NodeHeldBack{})
		}
	}
}
