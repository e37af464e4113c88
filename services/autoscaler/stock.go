package autoscaler

import (
	"slices"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// outOfStock reports whether the provider has no quota or capacity for some of the machines that the group waits for.
func outOfStock(g *group.Group) bool {
	return slices.ContainsFunc(g.Backoffs, func(b group.Backoff) bool { return b.OutOfStock() })
}

func mayStillGetMachine(g *group.Group, n *group.Node) bool {
	return !g.BackoffOf(n.Offering).OutOfStock() || !g.Refused(n)
}

// lowerTargetIfOutOfStock returns the change that drops the places which the provider can't fill, or nil.
func lowerTargetIfOutOfStock(g *group.Group, now time.Time) *v1.TargetChanged {
	if !g.Autoscaled() || g.Spec.GetAutoscaling().GetMode() == v1.NodeGroupAutoscalingSpec_OFF || !outOfStock(g) || g.Any(isSwapRequest) {
		return nil
	}
	change := &v1.TargetChanged{From: int64(g.Target()), Reason: v1.TargetChanged_OUT_OF_STOCK}
	change.Detail = g.Backoffs[slices.IndexFunc(g.Backoffs, func(b group.Backoff) bool { return b.OutOfStock() })].Message
	// Giving up the places that a rollout has emptied would let it empty as many again, down to the last node.
	emptied := 0
	if g.Any(func(n *group.Node) bool {
		return n.Active() && !n.Unneeded && !n.Pending() && (g.Outdated(n) || n.Expired)
	}) {
		_, emptied = g.Strategy.Limits(g.Target())
	}
	var places int
	if g.Mixed() {
		change.Nodes = refusedPlaces(g, now, emptied)
		places = len(change.GetNodes())
	} else if !g.Any(func(n *group.Node) bool { return n.AwaitsMachine() && mayStillGetMachine(g, n) }) {
		// Otherwise the scheduler might withdraw such a request, and so delete a machine that was hard to get.
		places = g.Target() - emptied - g.Count(func(n *group.Node) bool { return n.Active() && !n.Unneeded && !n.Pending() })
	}
	return dropPlaces(g, change, places)
}

// isSwapRequest is true for a request that the end of its swap gives back.
func isSwapRequest(n *group.Node) bool { return n.ForSwap && n.AwaitsMachine() }

// refusedPlaces names the nodes of a mixed group that are out of stock and have no fallback, but for successors and so many more.
func refusedPlaces(g *group.Group, now time.Time, kept int) (names []string) {
	for _, n := range rollout.NewExplainer(g, now).WithoutFallback() {
		switch {
		case n.Unneeded || mayStillGetMachine(g, n) || g.PredecessorOf(n) != nil:
		case kept > 0 && n.Tie != v1.NodeRequested_OFFERING:
			kept--
		default:
			names = append(names, n.Name)
		}
	}
	return names
}
