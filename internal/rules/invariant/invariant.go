// Package invariant checks what a log can show of Drover's promises. It shares no counting with the scheduler,
// so that one mistake can't hide in both.
package invariant

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Fold is group.Fold, but fails also if the commit breaks an invariant. The fold itself guards ownership:
// it refuses a second machine for a request, and the end of a group that still has nodes.
func Fold(g *group.Group, commit *v1.Commit) (*group.Group, error) {
	next, broken, err := Check(g, commit)
	if len(broken) > 0 {
		return nil, fmt.Errorf("commit %s (version %d): %w", commit.GetId(), commit.GetVersion(), broken[0])
	}
	return next, err
}

// Check is group.Fold, and also returns an error for each event that breaks an invariant. It goes on after one, and
// stops at an event that can't be folded.
func Check(g *group.Group, commit *v1.Commit) (next *group.Group, broken []error, err error) {
	draft, err := group.Begin(g, commit)
	if err != nil {
		return nil, nil, err
	}
	for _, event := range commit.GetEvents() {
		breach := check(&draft.Group, commit, event)
		if err := draft.Apply(event); err != nil {
			return nil, broken, err
		}
		if breach != nil {
			broken = append(broken, fmt.Errorf("%s %s: %w", group.TypeOf(event), event.GetNode(), breach))
		}
	}
	return draft.Finish(), broken, nil
}

func check(g *group.Group, commit *v1.Commit, event *v1.Event) error {
	n := g.Node(event.GetNode())
	switch {
	case event.GetNodeRequested() != nil:
		return surge(g)
	case event.GetNodeRetired() != nil && n != nil:
		return cmp.Or(availability(g, n), localData(g, n), replacement(g, n, event.GetNodeRetired().GetReason()))
	case event.GetRestartRequested() != nil && n != nil:
		return restarts(g, n)
	case event.GetNodeHeldBack() != nil && n != nil && n.Available():
		return leavesEnough(g, n, 0)
	case event.GetDrainTimedOut().GetDeadline() != nil && n != nil:
		deadline, deletesPods := g.DrainDeadline(n)
		if deadline.IsZero() || commit.GetTime().AsTime().Before(deadline) {
			return errors.New("budgets: the drain's timeout has not expired")
		}
		if event.GetDrainTimedOut().GetDeletesPods() && !deletesPods {
			return errors.New("budgets: on_drain_timeout is HALT, which deletes no pod")
		}
	case event.GetNodeDrained() != nil && n != nil && g.Braked(n):
		return errors.New("brake: the node is held because " + n.Health.Brake)
	case event.GetNodeDrained() != nil && n != nil && n.Retired():
		return localData(g, n)
	case event.GetBudgetsWaived() != nil && n != nil && n.Health.Repair == nil && !g.Revision(n.Revision).HurtWorkloads:
		return errors.New("budgets: the node is neither due for repair nor of a revision that hurt workloads")
	}
	return nil
}

func localData(g *group.Group, n *group.Node) error {
	if volume := n.Findings.LocalVolume; volume != nil && n.Machine == group.MachineRunning && !g.Strategy.DeletesLocalVolumes && !n.Forced && !g.Deleting() {
		return errors.New("data: the node has the local volume " + volume.GetName())
	}
	return nil
}

// replacement checks what a rollout owes to the workloads.
func replacement(g *group.Group, retired *group.Node, reason v1.NodeRetired_Reason) error {
	if reason != v1.NodeRetired_OUTDATED && reason != v1.NodeRetired_EXPIRED || !retired.EverAvailable || retired.Lost() {
		return nil
	}
	maxSurge, maxUnavailable := g.Strategy.Limits(g.Target())
	if unfinished := len(g.Watch.Drained()); (unfinished >= maxSurge+maxUnavailable || g.Watch.Relapsed()) && !retired.MaintenancePending() {
		return fmt.Errorf("workloads: %d replacements wait for theirs, and %d are unhealthy", unfinished, len(g.Watch.Unhealthy))
	}
	cordoned := g.Count(func(n *group.Node) bool { return n.Cordoned && n.Available() && !g.Stale(n) })
	if leavesEnough(g, retired, maxUnavailable) == nil && leavesEnough(g, retired, maxUnavailable-cordoned) != nil {
		return fmt.Errorf("availability: %d of the nodes that stand in for it are cordoned", cordoned)
	}
	return nil
}

func surge(g *group.Group) error {
	maxSurge, _ := g.Strategy.Limits(g.Target())
	machines := g.Count(func(n *group.Node) bool {
		switch {
		case n.Machine == group.MachineGone, n.Machine == group.MachineDeleted, n.Preempted, n.PreemptionAnnounced():
			return false
		case n.Retirement == v1.NodeRetired_SCALE_IN && !n.Excess, n.Retirement == v1.NodeRetired_MACHINE_LOST, n.Retirement == v1.NodeRetired_REPAIR, g.KeepsBroken(n):
			return maxSurge == 0
		default:
			return true
		}
	})
	if machines >= g.Target()+maxSurge {
		return fmt.Errorf("surge: the group has %d machines already, with a target of %d and a max_surge of %d", machines, g.Target(), maxSurge)
	}
	return nil
}

func availability(g *group.Group, retired *group.Node) error {
	switch {
	case retired.ReplacementRequested, retired.PreemptionAnnounced():
		return nil
	case retired.Health.Brake != "" && !g.Deletion.GetForce():
		return errors.New("brake: the node is held because " + retired.Health.Brake)
	case retired.Lost() || !retired.EverAvailable:
		return nil
	}
	_, maxUnavailable := g.Strategy.Limits(g.Target())
	return leavesEnough(g, retired, maxUnavailable)
}

func restarts(g *group.Group, n *group.Node) error {
	_, maxUnavailable := g.Strategy.Limits(g.Target())
	limit := max(1, maxUnavailable)
	switch restarting := g.Count((*group.Node).Restarting); {
	case restarting >= limit:
		return fmt.Errorf("restarts: %d nodes are restarting already, and the limit is %d", restarting, limit)
	case n.Health.Brake != "":
		return errors.New("brake: the node is held because " + n.Health.Brake)
	case n.Lost() || !n.EverAvailable || n.Spare:
		return nil
	default:
		return leavesEnough(g, n, limit)
	}
}

func leavesEnough(g *group.Group, taken *group.Node, maxUnavailable int) error {
	left, target := g.Count((*group.Node).Available), g.Target()-g.WantedSpares()
	if taken.Available() {
		left--
	}
	if left < target-maxUnavailable {
		return fmt.Errorf("availability: %d nodes are left available, with a target of %d and a max_unavailable of %d", left, target, maxUnavailable)
	}
	return nil
}
