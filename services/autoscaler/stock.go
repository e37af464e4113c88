package autoscaler

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// outOfStock reports whether the provider has no quota or capacity for the machines that the group waits for.
func outOfStock(g *group.Group) bool {
	return g.Backoff != nil && (g.Backoff.Class == v1.MachineFailed_QUOTA || g.Backoff.Class == v1.MachineFailed_NO_CAPACITY)
}

// mayStillGetMachine reports whether a request that the provider has not answered may yet succeed. The provisioner
// starts a second round only once every create of the first has returned.
func mayStillGetMachine(g *group.Group, n *group.Node) bool {
	return !outOfStock(g) || n.CreateFailures == 0 && g.Backoff.Rounds < 2
}

// lowerTargetIfOutOfStock returns the change that drops the places which the provider can't fill, or nil.
func lowerTargetIfOutOfStock(g *group.Group) *v1.TargetChanged {
	settings := g.Spec.GetAutoscaling()
	if !g.Autoscaled() || settings.GetMode() == v1.NodeGroupAutoscalingSpec_OFF || !outOfStock(g) {
		return nil
	}
	filled, rolling := 0, false
	for _, n := range g.Nodes {
		switch {
		case n.AwaitsMachine() && mayStillGetMachine(g, n):
			// The scheduler might withdraw this request, and so delete a machine that was hard to get.
			return nil
		case n.Active() && !n.Unneeded && !n.Pending():
			filled++
			rolling = rolling || g.Outdated(n)
		}
	}
	if rolling {
		// Giving up the places that the rollout has emptied would let it empty as many again, down to the last node.
		_, unavailable := g.Strategy.Limits(g.Target())
		filled += unavailable
	}
	from, to := int64(g.Target()), max(int64(filled), settings.GetMinNodeCount())
	if to >= from {
		return nil
	}
	return &v1.TargetChanged{From: from, To: to, Reason: v1.TargetChanged_OUT_OF_STOCK, Detail: g.Backoff.Message}
}
