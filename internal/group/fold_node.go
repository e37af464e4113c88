package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (d *Draft) applyToNode(name string, payload proto.Message) error {
	n := d.Node(name)
	if e, ok := payload.(*v1.NodeRequested); ok {
		if n != nil || d.Revision(e.GetRevision()) == nil {
			return errors.New("the node exists, or its revision does not")
		}
		d.nodeRequested(name, e)
		return nil
	}
	switch e := payload.(type) {
	case *v1.MachineAdopted:
		return d.adopted(name, e)
	case *v1.NodeAdopted:
		return d.nodeAdopted(name, e)
	case *v1.WorkloadsRecovered:
		return d.workloadsRecovered(name)
	case *v1.NodeFinalized:
		return d.nodeFinalized(name)
	case *v1.OwnerTookOver:
		if d.forgetLeftNode(name) {
			return nil
		}
	}
	if n == nil {
		return errors.New("the group has no such node")
	}
	if _, ok := payload.(*v1.NodeForgotten); ok && d.OnHold() {
		d.drop(n)
		return nil
	}
	if !validTransition(n, payload) {
		return fmt.Errorf("that can't happen to a node in phase %s", n.phase())
	}
	switch e := payload.(type) {
	case *v1.NodeDeleted:
		d.nodeDeleted(n, e)
	case *v1.WorkloadsMoving:
		d.workloadsMoving(name, e)
	case *v1.NodeAbandoned:
		d.drop(n)
	case *v1.NodeLeftToOwner:
		d.leftToOwner(n, e)
	default:
		d.edit(n, func(changed *Node) {
			d.change(changed, payload)
			d.followDisruption(n, changed, payload)
		})
		d.followMove(n, payload)
	}
	return nil
}

func (d *Draft) change(n *Node, payload proto.Message) {
	switch e := payload.(type) {
	case *v1.ReplacementRequested:
		d.requestReplacement(n)
		n.Forced = n.Forced || e.GetForce()
		d.startOperation(NewEvent(n.Name, e), nil)
	case *v1.RemovalRequested:
		d.requestRemoval(n)
		n.Forced = n.Forced || e.GetForce()
		d.startOperation(NewEvent(n.Name, e), nil)
	case *v1.NodeOutdated:
		n.OutdatedRecorded = true
	case *v1.NodeKept:
		n.OutdatedRecorded = false
	case *v1.NodeRetired:
		d.retired(n, e.GetReason())
	case *v1.NodeReinstated:
		d.reinstated(n)
	case *v1.RemovalCalledOff:
		d.removalCalledOff(n, e.GetReason())
	case *v1.NodeExpired:
		n.Expired, d.Inspection.At = true, time.Time{}
	case *v1.RemovalBlocked:
		n.StaysBecause = e.GetReason()
	case *v1.RestartRequested:
		n.Restart, d.Reconciling = Restart{Requested: true, ForRepair: e.GetRepair()}, true
		if n.Drain.Done {
			// A spare may have got pods that tolerate its cordon.
			n.Drain = Drain{StartedAt: d.now}
		}
	case *v1.NodeHeldBack:
		n.Spare, d.Reconciling = true, true
	case *v1.NodeOpened:
		n.Spare, d.Reconciling = false, true
		n.cancelDrain()
	case *v1.MaintenanceRequested:
		n.MaintainAt = e.GetStartAt().AsTime()
		if n.MaintainAt.After(d.now) {
			d.finishedOperation(NewEvent(n.Name, e), nil)
		} else {
			d.startOperation(NewEvent(n.Name, e), nil)
		}
	case *v1.NodeReleased:
		n.Released = true

	case *v1.MachineCreated:
		n.Machine, n.ProviderID, n.CreatedAt, n.Stall = MachineRunning, e.GetProviderId(), d.now, ""
		n.JoinWarning, d.HasHistory = e.GetJoinWarning(), true
		d.offeringCreated(n.Offering)
	case *v1.JoinFailureSeen:
		n.JoinFailure = e.GetOutput()
	case *v1.MachineIdentified:
		n.Origin, n.ProviderID, n.Stall = Identified, e.GetProviderId(), ""
		if n.ProviderID == "" {
			n.Origin = Unmanaged
		}
	case *v1.MachineFailed:
		d.machineFailed(n, e)
	case *v1.MachineLost:
		d.machineLost(n, e)
	case *v1.PreemptionAnnounced:
		d.overrideBrake(n)
		n.PreemptAt, d.Inspection.At, n.Drain.NextSuccessorAt = e.GetAt().AsTime(), time.Time{}, time.Time{}
	case *v1.MachineMissing:
		n.Missing = e
	case *v1.MachineFound:
		n.machineFound()
	case *v1.MachineDeleted:
		n.Machine, n.Ready, n.Stall, n.Health.Brake, n.Missing = MachineDeleted, false, "", "", nil
		n.Leftovers.Since = d.now
		d.retryAtOnce()
	case *v1.MachineRestarted:
		d.machineRestarted(n, e)
	case *v1.MaintenanceScheduled:
		n.MaintenanceNotice = e
	case *v1.MaintenanceCancelled:
		n.MaintenanceNotice = nil
	case *v1.TokenRemoved:
		n.TokenRemoved, n.Stall = true, ""
	case *v1.NodeRelabeled:
		n.Metadata, n.Stall = d.Metadata, ""
	case *v1.NodeStalled:
		n.Stall, n.StalledAt = e.GetReason(), d.now
		if n.Rebooting() && n.Restart.StalledAt.IsZero() {
			n.Restart.StalledAt = d.now
		}

	case *v1.NodeJoined:
		n.Joined = true
	case *v1.NodeReady:
		n.Ready, n.ReadySince, n.NotReadyReason, n.JoinFailure = true, d.now, "", ""
		n.ReadyTransition = TimeOf(e.GetTransition())
	case *v1.NodeNotReady:
		if n.Ready {
			n.NotReadySince = d.now
		}
		n.Ready, n.NotReadyReason = false, e.GetReason()
	case *v1.NodeAvailable:
		n.EverAvailable, n.Tie, d.Scaling.FailingAt = true, v1.NodeRequested_TIE_UNSPECIFIED, time.Time{}
		d.offeringStarted(n.Offering)
		revision := d.Revision(n.Revision)
		revision.Proven, revision.LeftFailing = true, false
		revision.Failures = Failures{Invalid: revision.Failures.Invalid, Last: revision.Failures.Last}
	case *v1.NodeFailed:
		n.Failure, d.Inspection.At = cmp.Or(e.GetReason(), "it failed to start"), time.Time{}
		d.countFailure(n, n.Failure)
		d.noteShortage(n, NodesFail, n.Failure)
	case *v1.NodeUnhealthy, *v1.NodeHealthy, *v1.RepairDue, *v1.RepairBraked, *v1.BrakeLifted:
		d.changeHealth(n, e)
	case *v1.NodeRestarted:
		d.restarted(n)
	case *v1.SchedulingChanged:
		n.Cordoned, n.ForeignTaints = e.GetCordoned(), strings.Join(e.GetTaints(), " ")

	case *v1.NodeInspected:
		n.Findings = FindingsOf(e)
	case *v1.HookStarted, *v1.HookStalled, *v1.HookFinished, *v1.ReadyHooksPassed:
		d.changeHooks(n, e)
	default:
		d.changeDrain(n, e)
	}
}

func (d *Draft) changeDrain(n *Node, payload proto.Message) {
	switch e := payload.(type) {
	case *v1.DrainStarted:
		if n.Drain.Done {
			n.Drain, n.Unneeded, d.Reconciling = Drain{Again: true}, false, true
		}
		n.Drain.StartedAt = d.now
	case *v1.DrainBlocked:
		n.Drain.Blocker, n.Drain.ReportedAt = e, d.now
		n.Drain.Reports++
		if e.GetKind() == v1.DrainBlocked_VOLUME_ATTACHED && n.Drain.VolumesSince.IsZero() {
			n.Drain.VolumesSince = d.now
		}
		if e.GetKind() == v1.DrainBlocked_NO_SUCCESSOR {
			n.Drain.NextSuccessorAt = TimeOf(e.GetUntil())
		}
	case *v1.BudgetsWaived:
		n.Drain.DeletesUnready = true
	case *v1.LoadBalancersNotified:
		n.Drain.LoadBalancersUntil = e.GetUntil().AsTime()
	case *v1.VolumesDetached:
		n.Leftovers.Detached, n.Drain.Blocker = true, nil
	case *v1.LeftoversDeleted:
		n.Leftovers.Drained, n.Drain.Blocker = nil, nil
	case *v1.DrainTimedOut:
		n.Drain.TimedOut, n.Drain.DeletesPods = true, e.GetDeletesPods()
	case *v1.NodeDrained:
		n.Drain.Done, n.Drain.Blocker, n.Stall = true, nil, ""
		n.Hooks.Current, n.Hooks.Failed, n.Leftovers = nil, nil, Leftovers{}
		if e.GetLeftovers() {
			n.Leftovers.Drained = e
		}
	case *v1.NodeUncordoned:
		n.Uncordoning = false
	case *v1.RemovalConfirmed:
		if n.Drain.Confirmed = true; len(e.GetWorkloads()) > 0 {
			n.Drain.Confirmation = e
		}
	}
}

// overrideBrake starts the node's timers again. Call it before the change that ends Braked.
func (d *Draft) overrideBrake(n *Node) {
	if d.Braked(n) {
		n.BrakeLiftedAt = d.now
	}
}

func (d *Draft) requestReplacement(n *Node) {
	d.overrideBrake(n)
	n.ReplacementRequested, n.ReplacementDeferred, d.Inspection.At = true, false, time.Time{}
}

// requestRemoval lowers the size only once, however often the node is named.
func (d *Draft) requestRemoval(n *Node) {
	switch {
	case n.RemovalRequested:
	case d.Surplus > 0:
		// The user has lowered the size already, and now chooses which node goes for it.
		d.Surplus--
	default:
		size := max(0, d.Target()-1)
		if d.Spec.GetAutoscaling() == nil {
			d.Spec = proto.CloneOf(d.Spec)
			d.Spec.Size = &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: int64(size)}
		}
		d.setTarget(size)
	}
	d.requestReplacement(n)
	n.RemovalRequested = true
}

// cancelDrain ends the node's drain and any restart. A spare keeps its drain, because it has to stay empty.
func (n *Node) cancelDrain() {
	n.Restart = Restart{}
	if !n.Hooks.BeforeReady {
		n.Hooks = Hooks{}
	}
	if !n.Spare {
		n.Uncordoning, n.Drain = n.Uncordoning || n.Drain.Started() || n.Drain.Done, Drain{}
	}
}

func (d *Draft) retired(n *Node, reason v1.NodeRetired_Reason) {
	d.vacate(n, reason)
	d.noteOutage(n)
	// An earlier drain doesn't count for the retirement, because pods that tolerate the cordon may have arrived since.
	n.Spare, n.Hooks = false, Hooks{}
	n.cancelDrain()
	n.Retirement, n.Stall = reason, ""
	d.Reconciling = true
	if reason == v1.NodeRetired_SCALE_IN && !n.Unneeded && !n.RemovalRequested {
		n.Excess, d.Surplus = d.Surplus == 0 || n.ForSwap, max(0, d.Surplus-1)
	} else if reason == v1.NodeRetired_SCALE_IN && d.Swap.Takes(n.Name) {
		n.Excess = slices.Index(d.Swap.GetNodes(), n.Name) < int(d.Swap.GetSurge())
	}
}

func (d *Draft) reinstated(n *Node) {
	d.fillVacancy(func(v Vacancy) bool { return v.Node == n.Name })
	protected := d.DrainForbidden(n)
	if protected && n.Retirement == v1.NodeRetired_SCALE_IN && !n.RemovalRequested && !n.Excess {
		// Another node has to go in its place.
		d.Surplus++
	}
	if protected && n.Healthy() {
		n.Health = Health{}
	}
	// A request that a protection holds is acted on once that ends, even during a halt.
	n.ReplacementDeferred = n.ReplacementRequested && !protected
	n.Retirement, n.Unneeded, n.Excess = v1.NodeRetired_REASON_UNSPECIFIED, false, false
	if n.cancelDrain(); !n.EverAvailable && !d.Deleting() {
		// Its retirement has cut its hooks short.
		n.Hooks.BeforeReady = d.NextHook(n, v1.Hook_BEFORE_READY) != nil
	}
}

func (d *Draft) machineLost(n *Node, e *v1.MachineLost) {
	if n.Starting() && !e.GetPreempted() {
		d.countFailure(n, describe(e))
		d.noteShortage(n, NodesFail, describe(e))
	}
	n.Machine, n.Ready, n.Preempted, n.Health, n.Missing = MachineGone, false, e.GetPreempted(), Health{}, nil
	if e.GetStopped() {
		n.Machine = MachineStopped
	}
}

func (d *Draft) countFailure(n *Node, reason string) {
	failures := &d.Revision(n.Revision).Failures
	if failures.Rounds == 0 || !n.RequestedAt.Before(failures.LastAt) {
		failures.Rounds++
	}
	failures.Count++
	failures.LastAt, failures.Last = d.now, reason
}
