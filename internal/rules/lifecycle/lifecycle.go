// Package lifecycle says what a node needs next, from its state in the log alone. The provisioner and the drainer carry
// these steps out, and a plan gives each a duration, so a plan can't take another path than the services do.
package lifecycle

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// MachineStep is what the provisioner does next about a node's machine.
type MachineStep int

// The steps of a machine.
const (
	// LeaveMachine means that there is no running machine of Drover's to look after.
	LeaveMachine MachineStep = iota
	Create
	// Identify asks the provider which machine an adopted node has.
	Identify
	// Watch looks out for the machine's loss, and for notices of maintenance.
	Watch
	Restart
	Delete
	// LeaveToOwner ends a drained node whose machine is not Drover's.
	LeaveToOwner
	// Release takes the group's tags off a machine that is to run on.
	Release
)

// ForMachine returns the next step for a node's machine.
func ForMachine(n *group.Node) MachineStep {
	switch {
	case n.Pending():
		return Create
	case n.Released:
		return Release
	case n.Unconfirmed:
		return LeaveMachine
	case n.Origin == group.Unidentified:
		return Identify
	case n.ReadyToDelete() && n.Origin == group.Unmanaged:
		return LeaveToOwner
	case n.ReadyToDelete():
		return Delete
	case n.Machine != group.MachineRunning, n.Origin == group.Unmanaged:
		return LeaveMachine
	case n.Rebooting() && n.Restart.At.IsZero():
		return Restart
	default:
		return Watch
	}
}

// DrainStep is what the drainer does next about a node's pods.
type DrainStep int

// The steps of a drain.
const (
	// Uncordon lifts Drover's cordon, if the Node has one.
	Uncordon DrainStep = iota
	// WaitForBrake leaves the pods alone. They may well be serving, and their successors could start nowhere.
	WaitForBrake
	// SkipDrain is for a machine that is stopped or gone.
	SkipDrain
	// LeavePods is for a node that has turned out to be protected, until its drain is called off or the protection ends.
	LeavePods
	// StartDrain comes after the BEFORE_DRAIN hooks, and Evict ends with the BEFORE_DELETE ones.
	StartDrain
	Evict
	KeepCordoned
	RunReadyHooks
	// CleanUp sees to the leftovers of a deleted machine.
	CleanUp
)

// ForDrain returns the next step for a node's pods.
func ForDrain(g *group.Group, n *group.Node) DrainStep {
	switch {
	case n.HasLeftovers():
		return CleanUp
	case n.Hooks.BeforeReady:
		return RunReadyHooks
	case !n.MustBeEmpty():
		return Uncordon
	case !n.Draining():
		return KeepCordoned
	case g.Braked(n):
		return WaitForBrake
	case n.MachineLost():
		return SkipDrain
	case g.DrainForbidden(n):
		return LeavePods
	case !n.Drain.Started():
		return StartDrain
	default:
		return Evict
	}
}

// DeletesPods reports whether the node's drain deletes its pods, whatever their budgets say.
func DeletesPods(g *group.Group, n *group.Node) bool {
	return n.Drain.DeletesPods || g.Deletion.GetForce()
}

// MakesItsOwnRoom reports whether the room for the node's pods comes only after its drain, with its restart or its successor.
// Its other pods then stay for as long as one holds it, unless a timeout would delete them without an eviction.
func MakesItsOwnRoom(g *group.Group, n *group.Node) bool {
	deadline, _ := g.DrainDeadline(n)
	return deadline.IsZero() && !DeletesPods(g, n) &&
		(n.Restarting() && n.Active() && !n.Lost() || n.Replaced() && g.Count((*group.Node).Active) < g.Target())
}

// NextDrainTimeout returns when DrainTimedOut is next due for the node, and whether its pods are deleted then. A drain
// that has timed out under HALT does so again if a user changes the policy to DELETE_PODS.
func NextDrainTimeout(g *group.Group, n *group.Node) (at time.Time, deletesPods bool) {
	at, deletesPods = g.DrainDeadline(n)
	if DeletesPods(g, n) || n.Drain.TimedOut && !deletesPods {
		return time.Time{}, false
	}
	return at, deletesPods
}

// NextHook returns the hook that the node has to start at this moment of its life, or nil.
func NextHook(g *group.Group, n *group.Node, when v1.Hook_When) *v1.Hook {
	if when == v1.Hook_BEFORE_DRAIN && !n.EverAvailable || when == v1.Hook_BEFORE_DELETE && (!n.Retired() || !n.Joined) {
		return nil
	}
	return g.NextHook(n, when)
}

// WaitsForLoadBalancers reports whether load balancers may be sending the node traffic as its drain starts.
func WaitsForLoadBalancers(g *group.Group, n *group.Node) bool {
	return n.EverAvailable && n.Ready && !g.Deletion.GetForce()
}

// LoadBalancerWait returns drain.load_balancer_wait, whose default depends on whether the cluster has a Service of that type.
func LoadBalancerWait(configured *durationpb.Duration, hasLoadBalancer bool) time.Duration {
	if hasLoadBalancer {
		return group.OrDefault(configured, time.Minute)
	}
	return configured.AsDuration()
}
