package group

import (
	"cmp"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (n *Node) phase() v1.Node_Phase {
	switch {
	case n.Released:
		return v1.Node_RELEASING
	case n.Draining():
		return v1.Node_DRAINING
	case n.Retired():
		return v1.Node_DELETING
	case n.Rebooting() && !n.MachineLost():
		return v1.Node_RESTARTING
	case n.Lost():
		return v1.Node_LOST
	case n.Uncordoning && n.EverAvailable:
		return v1.Node_RETURNING
	case n.Pending():
		return v1.Node_REQUESTED
	case !n.EverAvailable:
		return v1.Node_STARTING
	case !n.Ready:
		return v1.Node_NOT_READY
	case !n.Healthy():
		return v1.Node_UNHEALTHY
	case n.Spare:
		return v1.Node_HELD_BACK
	default:
		return v1.Node_READY
	}
}

// reason says why the node is in its phase.
func (g *Group) reason(n *Node) string {
	switch n.phase() {
	case v1.Node_RELEASING:
		return cmp.Or(n.Stall, "its tags are being removed")
	case v1.Node_DRAINING, v1.Node_DELETING:
		reason := n.DrainPurpose()
		if g.Braked(n) {
			return reason + "; " + describe(&v1.RepairBraked{Reason: n.Health.Brake})
		}
		if n.Hooks.Current != nil {
			return reason + "; " + n.hookStep()
		}
		if n.Drain.Blocker != nil {
			return reason + "; " + describe(n.Drain.Blocker)
		}
		return Join(reason, "; ", n.Stall)
	case v1.Node_RESTARTING:
		return n.DrainPurpose() + "; " + cmp.Or(n.Stall, "it has yet to be ready again")
	case v1.Node_LOST:
		return n.DescribeLoss()
	case v1.Node_RETURNING:
		if g.OnHold() {
			return "its drain is called off, and Drover's cordon is lifted when the hold ends"
		}
		return "it is to take pods again, and Drover's cordon is being lifted"
	case v1.Node_REQUESTED:
		if g.OnHold() {
			return cmp.Or(n.Stall, "the provisioner has yet to look for its machine")
		}
		if b := g.BackoffOf(n.Offering); b != nil {
			return providerFailures[b.Class].Cause
		}
		if g.TenancyPending() || g.TenancyError != "" {
			return "the cluster has yet to enforce the group's tenancy"
		}
		return cmp.Or(n.Stall, "its machine is being created")
	case v1.Node_STARTING:
		return n.startupStep()
	case v1.Node_NOT_READY, v1.Node_UNHEALTHY:
		if n.Origin == Unidentified && n.Stall != "" && !g.Braked(n) {
			return n.Stall
		}
		if reason := cmp.Or(n.NotReadyReason, n.Health.Reason); !g.Braked(n) {
			return reason
		}
		return n.Health.Reason + "; " + describe(&v1.RepairBraked{Reason: n.Health.Brake})
	default:
		return g.readyReason(n)
	}
}

// DescribeLoss says why a node is lost.
func (n *Node) DescribeLoss() string {
	if n.PreemptionAnnounced() && !n.MachineLost() {
		return describePreemption(n.PreemptAt)
	}
	if n.Health.Repair != nil {
		return describe(n.Health.Repair)
	}
	return cmp.Or(n.Failure, describe(&v1.MachineLost{Stopped: n.Machine == MachineStopped, Preempted: n.Preempted}))
}

func (n *Node) hookStep() string {
	if n.Hooks.Failed != nil {
		return describe(n.Hooks.Failed)
	}
	return "hook " + n.Hooks.Current.GetName() + " is pending"
}

// DrainPurpose says why the node is to be empty.
func (n *Node) DrainPurpose() string {
	switch {
	case n.RemovalRequested && n.Retired():
		return describe(&v1.NodeRetired{Reason: v1.NodeRetired_REPLACED})
	case n.Retired():
		return describe(&v1.NodeRetired{Reason: n.Retirement})
	case n.Restarting():
		return describe(&v1.RestartRequested{Repair: n.Restart.ForRepair})
	default:
		return describe(&v1.NodeHeldBack{})
	}
}

func (n *Node) startupStep() string {
	switch {
	case n.JoinFailure != "":
		return cmp.Or(n.NotReadyReason, "it has not joined the cluster") + "; " + describe(&v1.JoinFailureSeen{Output: n.JoinFailure})
	case !n.Joined:
		return "its machine has yet to join the cluster"
	case !n.Ready:
		return n.NotReadyReason
	case !n.Healthy():
		return "it matches the repair rule " + n.Health.Reason
	case n.Hooks.Current != nil:
		return n.hookStep()
	case n.Hooks.BeforeReady || n.Uncordoning:
		return "it is ready, and Drover has yet to open it to pods"
	default:
		return "it is ready, and has to stay so for min_ready"
	}
}

// readyReason says what is in store for a node that is ready or held back.
func (g *Group) readyReason(n *Node) string {
	switch {
	case n.Unconfirmed:
		return "adopted, and left as it is until the group has room for it"
	case n.Origin == Unidentified:
		return cmp.Or(n.Stall, "adopted, and the provider is looking for its machine")
	case g.Deleting():
		return "waits for its turn, because the group is being deleted"
	case g.KeepsForData(n) && g.wouldGo(n):
		return "kept for the " + DescribeVolumes(n.Findings.LocalVolume, n.Findings.LocalVolumeCount)
	case g.KeepsForAnnotation(n) && g.wouldGo(n):
		return "kept, because it is annotated " + AnnotationDoNotDisrupt
	case n.RemovalRequested:
		return "named for removal, and waits for its turn"
	case n.ReplacementRequested:
		return "named for replacement, and waits for its turn"
	case n.Unneeded:
		return "unneeded, and waits for its turn"
	case n.MaintenancePending():
		return n.maintenanceReason()
	case g.Outdated(n) && g.OutsideWindow():
		return "outdated, and waits for the maintenance window"
	case g.Outdated(n) && g.RolloutSuspended():
		return "outdated, and the rollout is paused or halted"
	case g.Outdated(n):
		return "outdated, and waits for its turn"
	case n.Expired:
		return "has reached its maximum age, and waits for its turn"
	case g.Swap.Takes(n.Name) && g.Swap.Unconfirmed():
		return "in service, until the nodes that it is swapped for are ready"
	case g.NeedsRelabel(n):
		return cmp.Or(n.Stall, "its labels and taints are being changed")
	case n.Spare:
		return "an empty spare for maintenance"
	case g.StaysBecause(n) != "":
		return "little used, and stays because " + n.StaysBecause
	case n.Closed():
		return "in service; " + n.describeScheduling()
	case n.Origin == Unmanaged:
		return "in service; adopted, and its machine is not Drover's"
	default:
		return "in service"
	}
}

func (n *Node) maintenanceReason() string {
	if n.MaintenanceNotice != nil {
		return describe(n.MaintenanceNotice)
	}
	return "to be maintained from " + moment(n.MaintainAt)
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
