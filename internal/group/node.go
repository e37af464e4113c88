package group

import (
	"strings"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// MachineState is what the log knows of a node's machine.
type MachineState int

// The states of a machine, in the order of its life. Stopped and gone are not Drover's doing.
// Checkpoints hold their numbers.
const (
	MachinePending MachineState = iota
	MachineRunning
	MachineStopped
	MachineGone
	MachineDeleted
)

// Node is one member of a group, from its request to its deletion.
type Node struct {
	Name        string
	Revision    int64
	Metadata    *Metadata `checkpoint:"derived"`
	RequestedAt time.Time
	// Offering is its zone and type of machine. Until it has been available, Tie says what a substitute has to share with it.
	Offering Offering
	Tie      v1.NodeRequested_Tie

	Origin Origin
	// AdoptedIdentity and KubeletVersion are those that an adopted node's Node had.
	AdoptedIdentity, KubeletVersion string
	// Unconfirmed is set for an adopted node until the group has room for it. Only its group's labels are put on it meanwhile.
	Unconfirmed bool

	Machine        MachineState
	ProviderID     string
	CreatedAt      time.Time
	Preempted      bool
	CreateFailures int
	// PreemptAt is when the provider has said that it will take the machine back.
	PreemptAt time.Time
	// CreateUnknownAt is when a create last failed in a way that leaves open whether it happened.
	CreateUnknownAt time.Time
	// Missing is set while the provider doesn't find the machine, and is not believed. LossAccepted is set once a user has
	// said that the brake needn't hold it.
	Missing      *v1.MachineMissing
	LossAccepted bool

	// JoinWarning says what its join lacks, and JoinFailure what its machine last reported before it was ready.
	JoinWarning, JoinFailure string

	TokenRemoved bool
	Joined       bool
	Ready        bool
	ReadySince   time.Time
	// NotReadySince is when it last stopped being ready.
	NotReadySince  time.Time
	NotReadyReason string
	EverAvailable  bool
	// ReadyTransition is by the node's own clock, so it is only ever compared with what the Node says now.
	ReadyTransition time.Time
	// Cordoned and ForeignTaints are the doing of others than Drover. The taints' keys are between spaces.
	Cordoned      bool
	ForeignTaints string

	// Failure says why the node failed to start.
	Failure string
	Health  Health
	Restart Restart
	// RepairedAt is when it last came back from a restart for repair.
	RepairedAt time.Time
	// BrakeLiftedAt is when the brake last let go of it. The timers of its drain and its restart start again then.
	BrakeLiftedAt time.Time

	// MaintenanceNotice is the provider's notice of host maintenance. HandledNotice is the id of the last one that a restart
	// dealt with.
	MaintenanceNotice *v1.MaintenanceScheduled
	HandledNotice     string
	// MaintainAt is when a user wants it maintained.
	MaintainAt time.Time
	// Spare is set for a node that is held back for maintenance: it is kept empty and cordoned.
	Spare bool
	// Unneeded is set once the autoscaler has named it for removal.
	Unneeded bool
	// StaysBecause says why the autoscaler keeps it although it is little used.
	StaysBecause string
	// UnusedAt is when it turned out to be of no use for what it was added for.
	UnusedAt time.Time

	// OutdatedRecorded is true while the log says that this node's revision is outdated.
	OutdatedRecorded bool
	// Expired is set once it has reached its share of max_node_age.
	Expired bool
	// Successor names the last node that was requested to take its place, until the group is at rest.
	Successor string
	// ForSwap is set for a swap's new node until that is done. After one that has failed, it marks the nodes to give back.
	ForSwap bool
	// ReplacementRequested is set once a user has asked for its replacement.
	ReplacementRequested bool
	// ReplacementDeferred is set if that replacement was called off by a halt. It is tried again once the halt ends.
	ReplacementDeferred bool
	// RemovalRequested is set beside ReplacementRequested if the user has lowered the group's size with it, so that no node takes its place.
	RemovalRequested bool
	// Forced is set if the user has given up its local volumes.
	Forced     bool
	Retirement v1.NodeRetired_Reason
	// StandsIn is set for a node that was requested while others were to be replaced, until the group is at rest.
	StandsIn bool
	// Excess is set if it was retired for a scale-in although no lower target called for one. It then still counts as surge.
	Excess    bool
	Drain     Drain
	Findings  Findings
	Hooks     Hooks
	Leftovers Leftovers
	// Uncordoning is set while the cordon of its hooks, or of a drain that was called off, may still be on.
	Uncordoning bool
	Released    bool
	// Stall says why the provisioner can't finish its work on the node, and StalledAt when it last said so.
	Stall     string
	StalledAt time.Time
}

// Drain is the progress of emptying a node that is retired, restarting or held back.
type Drain struct {
	StartedAt time.Time

	Blocker    *v1.DrainBlocked
	ReportedAt time.Time
	Reports    int
	// VolumesSince is when only volumes were left to wait for.
	VolumesSince time.Time

	// Confirmed is set once an unneeded node's pods have been looked at again after the cordon.
	Confirmed bool
	// Confirmation is the event that said so, if it names workloads.
	Confirmation *v1.RemovalConfirmed
	TimedOut     bool
	DeletesPods  bool
	Done         bool
	// Again is set if the node was drained before, and then turned out to have no cordon.
	Again bool
	// DeletesUnready is set once budgets no longer hold the pods that aren't ready.
	DeletesUnready bool
	// LoadBalancersUntil is the earliest end of the drain, if load balancers have to drop the node.
	LoadBalancersUntil time.Time
	// NextSuccessorAt is when successors are started again, after one did not get ready.
	NextSuccessorAt time.Time
}

// EvictionBlocked reports whether the drain waits for a pod that it can't evict now.
func (d Drain) EvictionBlocked() bool { return d.Blocker != nil && blocksEviction(d.Blocker) }

// Started reports whether the log has DrainStarted.
func (d Drain) Started() bool { return !d.StartedAt.IsZero() }

// Retired reports whether the node is on its way to deletion.
func (n *Node) Retired() bool { return n.Retirement != v1.NodeRetired_REASON_UNSPECIFIED }

// Active reports whether the group means to keep the node, for now.
func (n *Node) Active() bool { return !n.Retired() && !n.Released }

// Pending reports whether the node's machine has yet to be created.
func (n *Node) Pending() bool { return n.Machine == MachinePending }

// AwaitsMachine reports whether the provisioner should create the node's machine.
func (n *Node) AwaitsMachine() bool { return n.Pending() && n.Active() && !n.Lost() }

// HasMachine reports whether the node's machine exists.
func (n *Node) HasMachine() bool { return n.Machine == MachineRunning || n.Machine == MachineStopped }

// MachineLost reports whether the machine is stopped or gone without Drover's doing.
func (n *Node) MachineLost() bool { return n.Machine == MachineStopped || n.Machine == MachineGone }

// PreemptionAnnounced reports whether the provider has warned that it will take the machine back.
func (n *Node) PreemptionAnnounced() bool { return !n.PreemptAt.IsZero() }

// Broken reports whether the node failed to start, is due for repair, or its machine is stopped or gone.
func (n *Node) Broken() bool { return n.Failure != "" || n.Health.Repair != nil || n.MachineLost() }

// Lost reports whether the node is broken, or about to be preempted.
func (n *Node) Lost() bool { return n.Broken() || n.PreemptionAnnounced() }

// Healthy reports whether the node matches no repair rule.
func (n *Node) Healthy() bool { return n.Health.Reason == "" }

// MaintenancePending reports whether the node is to be maintained, now or later.
func (n *Node) MaintenancePending() bool { return n.MaintenanceNotice != nil || !n.MaintainAt.IsZero() }

// Restarting reports whether the node is anywhere between RestartRequested and NodeRestarted.
func (n *Node) Restarting() bool { return n.Restart.Requested }

// Rebooting reports whether the node is drained for a restart, so that being stopped or NotReady is expected of it.
func (n *Node) Rebooting() bool { return n.Restarting() && n.Drain.Done }

// ReadyToDelete reports whether the node is retired and drained, which nothing calls off.
func (n *Node) ReadyToDelete() bool { return n.Retired() && n.Drain.Done }

// MustBeEmpty reports whether the node is to have Drover's cordon and no pods.
func (n *Node) MustBeEmpty() bool { return n.Retired() || n.Restarting() || n.Spare && n.Joined }

// SpareReady reports whether the node is an empty spare that could take pods at once.
func (n *Node) SpareReady() bool {
	return n.Spare && n.Drain.Done && n.EverAvailable && n.Ready && n.Healthy() && !n.Restarting() && !n.Lost()
}

// Serving reports whether the node can take workloads.
func (n *Node) Serving() bool {
	return n.Ready && n.Active() && !n.Uncordoning && !n.Lost() && !n.Restarting() && !n.Spare && !n.Hooks.BeforeReady
}

// Available reports whether the node counts towards the availability that the strategy promises.
func (n *Node) Available() bool { return n.EverAvailable && n.Serving() && n.Healthy() }

// Starting reports whether the node is on its way to being available for the first time.
func (n *Node) Starting() bool { return !n.EverAvailable && n.Active() && !n.Lost() }

// Draining reports whether the node has a machine that is yet to be emptied.
func (n *Node) Draining() bool { return n.MustBeEmpty() && !n.Pending() && !n.Drain.Done }

// DrainCancelable reports whether the node's drain can be called off. After NodeDrained, its machine may be stopping.
func (n *Node) DrainCancelable() bool { return n.Draining() && !n.Drain.Again && !n.Hooks.BeforeDelete }

// RemovalOptional reports whether the node is being drained only because the autoscaler thought that it could go.
func (n *Node) RemovalOptional() bool {
	return n.Unneeded && n.Retirement == v1.NodeRetired_SCALE_IN && !n.Drain.Done && !n.Lost() && !n.Hooks.BeforeDelete
}

// ReliesOnCordon reports whether the node is drained and its machine runs on, so that only a cordon keeps it empty.
func (n *Node) ReliesOnCordon() bool {
	return n.MustBeEmpty() && n.Drain.Done && n.Machine == MachineRunning && n.Restart.At.IsZero()
}

// ByAge orders nodes oldest first.
func ByAge(a, b *Node) int {
	if order := a.RequestedAt.Compare(b.RequestedAt); order != 0 {
		return order
	}
	return strings.Compare(a.Name, b.Name)
}
