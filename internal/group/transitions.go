package group

import (
	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// validTransition reports whether an event may happen to a node in its present state. Above all, no machine is deleted
// unless its node was retired and drained.
func validTransition(n *Node, payload proto.Message) bool {
	switch e := payload.(type) {
	case *v1.ReplacementRequested:
		return n.Active() || n.Health.Brake != "" || e.GetForce() && n.Draining()
	case *v1.RemovalRequested:
		return n.Active() && !n.Unneeded && !n.Unconfirmed || n.RemovalRequested
	case *v1.HookStarted, *v1.HookStalled, *v1.HookFinished, *v1.ReadyHooksPassed:
		return validHookTransition(n, e)
	case *v1.VolumesDetached:
		return n.AwaitsDetach()
	case *v1.LeftoversDeleted:
		return n.HasLeftovers() && !n.AwaitsDetach()
	case *v1.MaintenanceRequested, *v1.MaintenanceScheduled:
		return n.Machine == MachineRunning && n.Active()
	case *v1.TokenRemoved:
		return n.Joined || !n.Active()
	case *v1.MaintenanceCancelled:
		return n.MaintenanceNotice != nil
	case *v1.RestartRequested:
		return n.Active() && n.Machine == MachineRunning && n.Joined && !n.Restarting() && !n.Uncordoning && n.Restartable() && !n.Unconfirmed
	case *v1.MachineRestarted:
		return n.Rebooting() && n.Machine == MachineRunning && n.Restart.At.IsZero()
	case *v1.NodeRestarted:
		return n.Machine == MachineRunning && !n.Restart.At.IsZero()
	case *v1.NodeHeldBack:
		return n.Active() && !n.Spare && !n.Uncordoning && !n.Unconfirmed
	case *v1.NodeOpened:
		return n.Spare && !n.Restarting()
	case *v1.NodeUnhealthy, *v1.NodeHealthy:
		return n.Machine == MachineRunning
	case *v1.RepairDue:
		return n.Machine == MachineRunning && n.Health.Brake == ""
	case *v1.RepairBraked:
		return !n.Healthy() && n.EverAvailable
	case *v1.BrakeLifted:
		return n.Health.Brake != ""
	case *v1.RemovalConfirmed:
		return n.Unneeded && n.Draining() && n.Drain.Started()
	case *v1.RemovalCalledOff:
		return n.Unneeded && (n.Active() || n.Retirement == v1.NodeRetired_SCALE_IN && !n.Drain.Done)
	case *v1.NodeOutdated, *v1.NodeKept, *v1.NodeRelabeled, *v1.NodeStalled, *v1.NodeInspected, *v1.RemovalBlocked:
		return true
	case *v1.NodeExpired:
		return n.Active() && !n.Expired
	case *v1.NodeRetired:
		return n.Active() && !n.Unconfirmed && e.GetReason() != v1.NodeRetired_REASON_UNSPECIFIED
	case *v1.NodeReinstated:
		return n.Retired() && n.DrainCancelable() || n.Restarting()
	case *v1.NodeReleased:
		return n.Active() && !n.Pending() && !n.Uncordoning && !n.MustBeEmpty()
	case *v1.MachineCreated, *v1.MachineFailed:
		return n.Pending()
	case *v1.MachineLost, *v1.MachineMissing, *v1.NodeJoined, *v1.NodeNotReady, *v1.SchedulingChanged:
		return n.Machine == MachineRunning
	case *v1.PreemptionAnnounced:
		return n.Machine == MachineRunning && !n.PreemptionAnnounced()
	case *v1.MachineFound:
		return n.Missing != nil || n.MachineLost() && n.ReadyToDelete()
	case *v1.NodeReady:
		return n.Machine == MachineRunning && n.Joined
	case *v1.NodeAvailable:
		return n.Starting() && n.Ready && n.Healthy() && !n.Hooks.BeforeReady
	case *v1.NodeFailed:
		return n.Starting() && !n.Pending()
	case *v1.DrainStarted:
		return n.Draining() && !n.Drain.Started() || n.ReliesOnCordon()
	case *v1.DrainBlocked:
		return n.Draining() && n.Drain.Started() || n.HasLeftovers()
	case *v1.DrainTimedOut, *v1.BudgetsWaived, *v1.LoadBalancersNotified:
		return n.Draining() && n.Drain.Started()
	case *v1.NodeDrained, *v1.WorkloadsMoving:
		return n.Draining()
	case *v1.NodeUncordoned:
		return n.Uncordoning
	case *v1.MachineDeleted:
		return n.ReadyToDelete() && n.Machine != MachineDeleted && n.Restartable()
	case *v1.MachineIdentified:
		return n.Origin == Unidentified && !n.Unconfirmed
	case *v1.NodeLeftToOwner:
		return n.ReadyToDelete() && n.Adopted()
	case *v1.JoinFailureSeen:
		return n.Starting() && !n.Pending() && !n.Ready
	case *v1.NodeDeleted:
		return n.Retired() && (n.Machine == MachineDeleted && !n.HasLeftovers() || n.Pending())
	case *v1.NodeAbandoned:
		return n.Released
	default:
		return false
	}
}
