package group

import (
	"errors"
	"slices"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Hold keeps Drover from acting on a log that lacks the end of the group's history. It ends once a user has answered,
// and the provisioner has then surveyed the machines.
type Hold struct {
	Restored *v1.NodeGroupRestored
	// WasPaused is whether the rollout is paused apart from the hold, and WasDeleting whether a deletion was called off.
	WasPaused, WasDeleting bool
	// Answered is set once a user has resumed or deleted the group.
	Answered bool
	// Surveyed is set once the group's nodes match the machines that exist. A change of the spec or the nodes clears it.
	Surveyed bool
}

// OnHold reports whether nothing may be done to the group's machines, Nodes and pods.
func (g *Group) OnHold() bool { return g.Hold != nil }

func (g *Group) awaitsUser() bool { return g.OnHold() && !g.Hold.Answered }

// restored puts the group on hold, and cancels all that was decided and not yet done. The lost part of the log may have
// cancelled it too, so even a drained node may have pods again.
func (d *Draft) restored(e *v1.NodeGroupRestored) {
	hold := &Hold{Restored: e, WasPaused: d.Paused || d.Halt != nil, WasDeleting: d.Deleting()}
	if d.awaitsUser() {
		hold.WasPaused, hold.WasDeleting = d.Hold.WasPaused, d.Hold.WasDeleting
	}
	d.Hold, d.Paused, d.HasHistory, d.Reconciling = hold, true, true, true
	// A halt becomes a pause, because it might roll back nodes that have since been made to work.
	d.Deletion, d.Halt, d.Backoffs, d.Strays, d.Surplus, d.Adoption.Surge = nil, nil, nil, nil, 0, 0
	d.Inspection, d.Watch, d.Claim, d.Swap, d.Vacancies, d.Shortages = Inspection{}, WorkloadWatch{}, nil, nil, nil, nil
	for i := range d.Revisions {
		d.Revisions[i].Failures = Failures{}
	}
	for _, n := range slices.Clone(d.Nodes) {
		if n.Machine == MachineGone || n.Machine == MachineDeleted {
			d.drop(n)
		} else {
			d.put(n.afterRestore(d.now))
		}
	}
	if e.GetBackupTime() != nil {
		d.startOperation(e, nil)
	}
}

// afterRestore returns the node with only what can't have changed, or is safe to go on believing. The observer and the
// provisioner report the rest again.
func (n *Node) afterRestore(now time.Time) *Node {
	kept := &Node{
		Name: n.Name, Revision: n.Revision, Offering: n.Offering, Metadata: n.Metadata, RequestedAt: n.RequestedAt,
		Machine: min(n.Machine, MachineRunning), ProviderID: n.ProviderID, CreatedAt: n.CreatedAt,
		Origin: n.Origin, AdoptedIdentity: n.AdoptedIdentity, KubeletVersion: n.KubeletVersion, Unconfirmed: n.Unconfirmed,
		JoinWarning: n.JoinWarning, TokenRemoved: n.TokenRemoved, Joined: n.Joined, EverAvailable: n.EverAvailable, RepairedAt: n.RepairedAt,
		HandledNotice: n.HandledNotice, Spare: n.Spare, OutdatedRecorded: n.OutdatedRecorded,
		Hooks:       Hooks{BeforeReady: n.Hooks.BeforeReady},
		Uncordoning: !n.Spare && (n.Uncordoning || n.Drain.Started() || n.Drain.Done),
	}
	if n.Joined {
		kept.NotReadyReason = "the observer has not looked at it since the restore"
	}
	if !n.Healthy() {
		kept.Health = Health{Reason: n.Health.Reason, Brake: n.Health.Brake, Since: now}
	}
	return kept
}

func (d *Draft) adopted(name string, e *v1.MachineAdopted) error {
	if d.Node(name) != nil || !d.OnHold() || d.Revision(e.GetRevision()) == nil {
		return errors.New("the node exists, the group is not on hold, or it has no such revision")
	}
	d.put(&Node{
		Name: name, Revision: e.GetRevision(), Metadata: d.Metadata, RequestedAt: e.GetJoinedAt().AsTime(),
		Machine: MachineRunning, ProviderID: e.GetProviderId(), CreatedAt: d.now,
		Offering: OfferingOrFirst(d.Revision(e.GetRevision()).Revision, e.GetOffering()),
	})
	d.Strays = slices.DeleteFunc(d.Strays, func(s Stray) bool { return s.Name == name })
	return nil
}

// followHold keeps the hold up to date with an event that has just been applied.
func (d *Draft) followHold(event *v1.Event) {
	if !d.OnHold() {
		return
	}
	hold := *d.Hold
	switch Payload(event).(type) {
	case *v1.RolloutResumed, *v1.DeletionRequested:
		hold.Answered = true
	case *v1.MachinesSurveyed:
		hold.Surveyed = true
	case *v1.NodeGroupUpdated, *v1.MachineAdopted, *v1.NodeAdopted, *v1.NodeForgotten:
		hold.Surveyed = false
	}
	d.Hold = &hold
	// The autoscaler's last target is lost, so the nodes that exist stand in for it.
	d.setTarget(len(d.Nodes))
}

func (d *Draft) surveyed() error {
	if !d.OnHold() {
		return errors.New("the group is not on hold")
	}
	if d.awaitsUser() {
		return nil
	}
	// The Nodes may have the labels of any lost spec, so none counts as up to date.
	d.Hold, d.Metadata = nil, new(*d.Metadata)
	for _, n := range d.Nodes {
		next := *n
		next.Stall = ""
		switch {
		case !n.Starting():
		case n.Joined:
			// It may have served, so it gets the protection of the budget and the brake.
			next.EverAvailable = true
			revision := d.Revision(n.Revision)
			revision.Proven = revision.Proven || n.Ready
		default:
			next.CreatedAt = d.now
		}
		d.put(&next)
	}
	return nil
}
