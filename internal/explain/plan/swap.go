package plan

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// mayConfirmSwap reports whether the autoscaler would confirm the group's swap now, if the pods turn out to fit.
func (r *run) mayConfirmSwap() bool {
	s := r.g.Swap
	return s.Unconfirmed() && (s.GetDeletesFirst() || r.g.SwapHasItsNodes()) && rollout.NewExplainer(r.g, r.now).WhySwapYields() == ""
}

// actionOn takes a swap's old nodes to be replaced, as far as it adds new ones.
func (r *run) actionOn(node string, reason v1.NodeRetired_Reason) v1.PlannedNode_Action {
	if s := r.After.Swap; s.Takes(node) && slices.Index(s.GetNodes(), node) < len(s.GetOfferings()) {
		return v1.PlannedNode_REPLACE
	}
	if reason == v1.NodeRetired_SCALE_IN || reason == v1.NodeRetired_GROUP_DELETED {
		return v1.PlannedNode_REMOVE
	}
	return v1.PlannedNode_REPLACE
}

func (r *run) swapNotes() []string {
	switch {
	case r.After.Swap.Unconfirmed():
		return []string{"The autoscaler swaps " + group.DescribeSwap(r.After.Swap.SwapStarted) + ". The plan assumes that it goes through with that."}
	case r.Before != nil && r.Before.Swap.Unconfirmed():
		return []string{"The change calls off the swap of " + group.DescribeSwap(r.Before.Swap.SwapStarted) + "."}
	default:
		return nil
	}
}
