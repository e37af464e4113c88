package group

import (
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	adviceForNode  = "look at its machine, or run `drover replace` on it"
	adviceForHalt  = "correct the spec, or run `drover rollout undo` or `drover rollout resume`"
	adviceForDrain = "let the pod go, or set strategy.drain_timeout"
)

// notice adds to status.events what a user should know of an event that has just been applied.
func (d *Draft) notice(event *v1.Event) {
	add := func(level v1.ResourceEvent_Level, code, advice string) {
		message := Describe(event)
		if event.GetNode() != "" {
			message = event.GetNode() + ": " + message
		}
		if advice != "" {
			message += "; " + advice
		}
		d.addNotice(level, code, message)
	}
	warn := func(advice string) { add(v1.ResourceEvent_WARN, TypeOf(event), advice) }

	switch e := Payload(event).(type) {
	case interface{ GetWarnings() []string }:
		add(v1.ResourceEvent_INFO, TypeOf(event), "")
		for _, warning := range e.GetWarnings() {
			d.addNotice(v1.ResourceEvent_WARN, "SpecWarning", warning)
		}
	case *v1.DeletionRequested, *v1.RolloutPaused, *v1.RolloutResumed, *v1.NodeGroupConverged, *v1.StrayMachineCleared,
		*v1.MaintenanceRequested, *v1.MaintenanceScheduled, *v1.ImageAdopted, *v1.RemovalCalledOff, *v1.NodeRestarted, *v1.BrakeLifted:
		add(v1.ResourceEvent_INFO, TypeOf(event), "")
	case *v1.TargetChanged:
		if e.GetReason() == v1.TargetChanged_OUT_OF_STOCK {
			add(v1.ResourceEvent_WARN, "OutOfStock", "other groups are tried until "+moment(d.OutOfStockUntil())+"; raise the quota, or add a group of another preset or zone")
		} else {
			add(v1.ResourceEvent_INFO, TypeOf(event), "")
		}
	case *v1.NodeGroupRestored:
		warn(adviceForHold)
	case *v1.MachineAdopted, *v1.NodeForgotten:
		add(v1.ResourceEvent_INFO, TypeOf(event), "")
	case *v1.SelectorMatched:
		if e.GetNodeCount() == 0 && len(d.Selector()) > 0 {
			warn("check the selector with `kubectl get nodes -l`, and change it to match again")
		} else {
			add(v1.ResourceEvent_INFO, TypeOf(event), "")
		}
	case *v1.MatchingFailed:
		warn("Drover keeps trying; check the cluster and the provisioner's permissions")
	case *v1.NodeLeftToOwner:
		if !e.GetGone() {
			warn(AdviceForOwner)
		}
	case *v1.JoinFailureSeen:
		warn("correct the image, the user data or the kubelet's settings")
	case *v1.RepairDue:
		warn("Drover repairs it; if that keeps happening, look at the image and the rules in auto_repair")
	case *v1.RepairBraked:
		add(v1.ResourceEvent_ERROR, TypeOf(event), "look at the network and the control plane; `drover replace` overrides the brake for one node")
	case *v1.TenancyFailed:
		warn("Drover keeps trying, and makes no machine meanwhile; check the provisioner's permissions")
	case *v1.RolloutHalted:
		add(v1.ResourceEvent_ERROR, TypeOf(event), adviceForHalt)
	case *v1.MachineFailed:
		trouble := providerTroubles[e.GetClass()]
		add(v1.ResourceEvent_WARN, trouble.code, trouble.advice)
	case *v1.MachineLost:
		warn("Drover replaces it; the provider can tell why")
	case *v1.NodeFailed:
		warn("check the image and the user data, or raise strategy.startup_timeout")
	case *v1.NodeNotReady:
		if n := d.Node(event.GetNode()); n.EverAvailable && n.Active() && !n.Rebooting() {
			warn(adviceForNode)
		}
	case *v1.NodeStalled:
		warn("Drover keeps trying; if it lasts, check the provider and the cluster")
	case *v1.DrainBlocked:
		if needsUser(e) {
			warn(adviceForDrain)
		}
	case *v1.DrainTimedOut:
		warn("check the pods' budgets, or raise strategy.drain_timeout")
	case *v1.StrayMachineFound:
		if d.OnHold() {
			warn("Drover adopts it if it can, and deletes nothing while the group is on hold")
		} else if e.GetHasNode() {
			warn("Drover leaves it alone; drain and delete it by hand if it is not wanted")
		} else {
			warn("the sweep deletes it after its grace period; remove its tags to keep it")
		}
	}
}

func needsUser(blocker *v1.DrainBlocked) bool {
	return blocker.GetKind() != v1.DrainBlocked_POD_TERMINATING && blocker.GetKind() != v1.DrainBlocked_VOLUME_ATTACHED
}

// addNotice merges by code, so the number of codes bounds the list.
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
