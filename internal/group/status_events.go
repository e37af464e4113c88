package group

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// notice adds to status.events what a user should know of an event that has just been applied.
func (d *Draft) notice(event *v1.Event) {
	add := func(level v1.ResourceEvent_Level, code, advice string) {
		message := Describe(event)
		if event.GetNode() != "" {
			message = event.GetNode() + ": " + message
		}
		d.addNotice(level, code, Join(message, "; ", advice))
	}
	warn := func(advice string) { add(v1.ResourceEvent_WARN, TypeOf(event), advice) }
	// An event that starts a wait has the advice of that wait. Its node may be a stray, or may have left the group.
	adviceOf := func(code WaitCode) string {
		return d.Wait(code, cmp.Or(d.Node(event.GetNode()), &Node{Name: event.GetNode()})).Advice
	}

	switch e := Payload(event).(type) {
	case interface{ GetWarnings() []string }:
		add(v1.ResourceEvent_INFO, TypeOf(event), "")
		for _, warning := range e.GetWarnings() {
			d.addNotice(v1.ResourceEvent_WARN, "SpecWarning", warning)
		}
	case *v1.DeletionRequested, *v1.RolloutPaused, *v1.RolloutResumed, *v1.NodeGroupConverged, *v1.StrayMachineCleared,
		*v1.MaintenanceRequested, *v1.MaintenanceScheduled, *v1.ImageAdopted, *v1.RemovalCalledOff, *v1.NodeRestarted, *v1.BrakeLifted,
		*v1.MachineAdopted, *v1.NodeForgotten, *v1.MachineFound, *v1.ClusterAccepted, *v1.ClusterFrozen, *v1.ClusterThawed,
		*v1.SwapStarted, *v1.SwapEnded, *v1.MinimumChanged, *v1.ObjectReleased:
		add(v1.ResourceEvent_INFO, TypeOf(event), "")
	case *v1.TargetChanged:
		if e.GetReason() == v1.TargetChanged_OUT_OF_STOCK && !d.Mixed() {
			add(v1.ResourceEvent_WARN, string(WaitOutOfStock), "other groups are tried until "+moment(d.OutOfStockUntil())+"; "+adviceOf(WaitOutOfStock))
		} else {
			add(v1.ResourceEvent_INFO, TypeOf(event), "")
		}
	case *v1.ScaleOutBackedOff:
		warn(adviceOf(WaitScaleOutBackoff))
	case *v1.ProvisioningEnded:
		if e.GetFailure() != "" {
			warn("`kubectl describe provisioningrequest` says whether it is tried again")
		}
	case *v1.NodeGroupRestored:
		warn(adviceOf(WaitRestored))
	case *v1.SelectorMatched:
		if e.GetNodeCount() == 0 && len(d.Selector()) > 0 {
			warn("check the selector with `kubectl get nodes -l`, and change it to match again")
		} else {
			add(v1.ResourceEvent_INFO, TypeOf(event), "")
		}
	case *v1.MatchingFailed:
		warn(adviceOf(WaitMatchingNodes))
	case *v1.NodeLeftToOwner:
		if !e.GetGone() {
			warn(adviceOf(WaitNodeLeftToOwner))
		}
	case *v1.JoinFailureSeen:
		warn(adviceOf(WaitJoinFailing))
	case *v1.RepairDue:
		warn("Drover repairs it; if that keeps happening, look at the image and the rules in auto_repair")
	case *v1.RepairBraked:
		add(v1.ResourceEvent_ERROR, TypeOf(event), adviceOf(WaitRepairBraked))
	case *v1.TenancyFailed:
		warn(adviceOf(WaitTenancyPending))
	case *v1.RolloutHalted:
		add(v1.ResourceEvent_ERROR, TypeOf(event), adviceOf(WaitRolloutHalted))
	case *v1.MachineFailed:
		code := providerFailures[e.GetClass()].Code
		add(v1.ResourceEvent_WARN, string(code), adviceOf(code))
	case *v1.MachineLost:
		warn("Drover replaces it; the provider can tell why")
	case *v1.PreemptionAnnounced:
		warn("Drover replaces and drains it now")
	case *v1.MachineMissing:
		warn(adviceOf(WaitMachineMissing))
	case *v1.NodeReady:
		if ahead := TimeOf(e.GetTransition()).Sub(d.now); ahead > TolerableSkew {
			d.addNotice(v1.ResourceEvent_WARN, "ClockSkew", event.GetNode()+": its clock is "+RoughDuration(ahead)+" ahead of the log's; check the time service of its image")
		}
	case *v1.NodeFailed:
		warn(adviceOf(WaitNodesFailing))
	case *v1.NodeNotReady:
		if n := d.Node(event.GetNode()); n.EverAvailable && n.Active() && !n.Rebooting() {
			warn(cmp.Or(adviceOf(WaitNodeNotReady), "Drover replaces or restarts it"))
		}
	case *v1.NodeStalled:
		warn(adviceOf(WaitNodeStalled))
	case *v1.DrainBlocked:
		if blocksEviction(e) && !e.GetPaces() {
			warn(adviceOf(WaitDrainBlocked))
		}
	case *v1.HookFinished:
		if !e.GetPassed() {
			warn("look at the hook's Job, or at whatever answers its annotation")
		}
	case *v1.BudgetsWaived:
		warn("look at why they aren't ready")
	case *v1.NodeDrained:
		if len(e.GetLocalVolumes()) > 0 && !d.Strategy.DeletesLocalVolumes {
			d.addNotice(v1.ResourceEvent_WARN, "LocalVolumesLost", event.GetNode()+": "+Describe(event)+"; delete the claim, so that its pod can start elsewhere")
		}
	case *v1.DrainTimedOut:
		warn("check the pods' budgets, or raise strategy.drain_timeout")
	case *v1.StrayMachineFound:
		if d.OnHold() {
			warn("Drover adopts it if it can, and deletes nothing while the group is on hold")
		} else {
			warn(adviceOf(WaitStrayMachine))
		}
	}
}

// blocksEviction is false for the blockers that come after the evictions, and go away by themselves.
func blocksEviction(blocker *v1.DrainBlocked) bool {
	kind := blocker.GetKind()
	return kind != v1.DrainBlocked_POD_TERMINATING && kind != v1.DrainBlocked_VOLUME_ATTACHED && kind != v1.DrainBlocked_LOAD_BALANCERS
}

// addNotice keeps one notice for each code, so the list stays short.
func (d *Draft) addNotice(level v1.ResourceEvent_Level, code, message string) {
	now := timestamppb.New(d.now)
	notice := &v1.RecurrentResourceEvent{
		FirstOccurredAt: now,
		OccurrenceCount: 1,
		LastOccurrence:  &v1.ResourceEvent{OccurredAt: now, Level: level, Code: code, Message: message},
	}
	i := slices.IndexFunc(d.StatusEvents, func(n *v1.RecurrentResourceEvent) bool { return n.GetLastOccurrence().GetCode() == code })
	if i >= 0 {
		notice.FirstOccurredAt = d.StatusEvents[i].GetFirstOccurredAt()
		notice.OccurrenceCount += d.StatusEvents[i].GetOccurrenceCount()
		d.StatusEvents = slices.Delete(d.StatusEvents, i, i+1)
	}
	d.StatusEvents = append(d.StatusEvents, notice)
}
