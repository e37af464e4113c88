package group

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	shownWaits        = 20
	shownWaitsPerCode = 5
)

type nodeWait struct {
	code    string
	applies func(*Group, *Node) bool
}

// nodeWaits are the ways in which one node can hold its group, the most pressing first.
// A node appears under the first that applies.
var nodeWaits = []nodeWait{
	{"RepairBraked", (*Group).Braked},
	{"DrainBlocked", func(_ *Group, n *Node) bool { return n.Drain.NeedsUser() }},
	{"NodeStalled", func(g *Group, n *Node) bool {
		return n.Stall != "" && (!n.Active() || n.Pending() || n.Rebooting() || g.NeedsRelabel(n) || n.Origin == Unidentified)
	}},
	{"JoinFailing", func(_ *Group, n *Node) bool { return n.Starting() && n.JoinFailure != "" }},
	{"NodeRestarting", func(_ *Group, n *Node) bool { return n.Rebooting() }},
	{"NodeNotReady", func(_ *Group, n *Node) bool {
		return n.Active() && !n.Restarting() && (n.Lost() || n.EverAvailable && !n.Ready)
	}},
	{"NodeUnhealthy", func(_ *Group, n *Node) bool { return n.Active() && !n.Restarting() && n.EverAvailable && !n.Healthy() }},
	{"NodeDraining", func(_ *Group, n *Node) bool { return n.Draining() }},
	{"NodeStarting", func(g *Group, n *Node) bool { return n.Starting() && (!n.Pending() || g.Backoff == nil) }},
	{"NodeReturning", func(_ *Group, n *Node) bool { return n.Active() && n.Uncordoning }},
	{"NodeLeaving", func(_ *Group, n *Node) bool { return !n.Active() }},
	{WaitNodeIdentifying, func(_ *Group, n *Node) bool { return n.Origin == Unidentified && !n.Unconfirmed }},
	{"NodeRelabeling", (*Group).NeedsRelabel},
	{"MaintenanceScheduled", func(_ *Group, n *Node) bool { return n.MaintenancePending() }},
}

// Waits says what holds the group, the most pressing first. It is never empty while the group is reconciling.
func (g *Group) Waits() []*v1.Wait {
	if g.OnHold() {
		return g.holdWaits()
	}
	waits := append(g.groupWaits(), g.waitsOfNodes()...)
	if len(waits) == 0 && g.Reconciling {
		waits = append(waits, &v1.Wait{Code: "Scheduler", Message: "the scheduler's next decision"})
	}
	waits = append(append(waits, g.joinWaits()...), g.ownerWaits()...)
	if offered := g.Images.Offered; offered != nil {
		waits = append(waits, &v1.Wait{Code: "ImageOffered", Message: describe(&v1.ImageOffered{Image: offered}), Until: orNever(g.NextImageAt())})
	}
	return waits[:min(len(waits), shownWaits)]
}

func (g *Group) groupWaits() []*v1.Wait {
	var waits []*v1.Wait
	if wait := g.AdoptionWait(); wait != nil {
		waits = append(waits, wait)
	}
	if g.Halt != nil {
		waits = append(waits, &v1.Wait{Code: "RolloutHalted", Message: g.Halt.GetMessage() + "; " + adviceForHalt})
	}
	if g.Paused && g.Any(g.Outdated) {
		waits = append(waits, &v1.Wait{Code: "RolloutPaused", Message: "the rollout is paused; run `drover rollout resume`"})
	}
	if g.TenancyPending() && !g.Deleting() || g.TenancyError != "" {
		waits = append(waits, &v1.Wait{Code: "TenancyPending", Message: describe(&v1.TenancyFailed{Message: g.TenancyError})})
	}
	if !g.WindowOpensAt.IsZero() {
		message := "the maintenance window is closed"
		if g.OutsideWindow() {
			message += "; `drover rollout resume --now` lets this rollout go on"
		}
		waits = append(waits, &v1.Wait{Code: "MaintenanceWindow", Message: message, Until: timestamppb.New(g.WindowOpensAt)})
	}
	if g.Backoff != nil {
		trouble := providerTroubles[g.Backoff.Class]
		message := fmt.Sprintf("%s: %s; %s", trouble.cause, g.Backoff.Message, trouble.advice)
		waits = append(waits, &v1.Wait{Code: trouble.code, Message: message, Until: timestamppb.New(g.Backoff.RetryAt)})
	}
	if failures := g.RevisionForNewNodes().Failures; failures.Count > 0 && g.Reconciling && !g.Deleting() {
		message := fmt.Sprintf("%s failed to start; the last: %s", Plural(failures.Count, "node"), failures.Last)
		waits = append(waits, &v1.Wait{Code: "NodesFailing", Message: message, Until: timestamppb.New(g.RequestBackoffUntil())})
	}
	return waits
}

// joinWaits last for as long as the nodes do, since a kubelet keeps the settings that it joined with.
func (g *Group) joinWaits() []*v1.Wait {
	lacking := g.Select(func(n *Node) bool { return n.Active() && n.JoinWarning != "" })
	if len(lacking) == 0 {
		return nil
	}
	return []*v1.Wait{{Code: "NoClusterDNS", Message: fmt.Sprintf("when %s joined, %s; then run `drover rollout restart`",
		Plural(len(lacking), "node"), slices.MaxFunc(lacking, ByAge).JoinWarning)}}
}

func (g *Group) waitsOfNodes() []*v1.Wait {
	kindOf := func(n *Node) int {
		return slices.IndexFunc(nodeWaits, func(kind nodeWait) bool { return kind.applies(g, n) })
	}
	byKind := make([][]*Node, len(nodeWaits))
	for _, n := range g.Select(func(n *Node) bool { return kindOf(n) >= 0 }) {
		i := kindOf(n)
		byKind[i] = append(byKind[i], n)
	}
	var waits []*v1.Wait
	for i, nodes := range byKind {
		code := nodeWaits[i].code
		for _, n := range nodes[:min(len(nodes), shownWaitsPerCode)] {
			wait := &v1.Wait{Code: code, Node: n.Name, Message: g.reason(n), Until: orNever(g.nextDeadline(n))}
			if n.Drain.Blocker != nil && !g.Braked(n) {
				wait.Message = describeBlocker(n.Drain.Blocker)
			}
			waits = append(waits, wait)
		}
		if more := len(nodes) - shownWaitsPerCode; more > 0 {
			waits = append(waits, &v1.Wait{Code: code, Message: Plural(more, "more node")})
		}
	}
	return waits
}

func (g *Group) nextDeadline(n *Node) time.Time {
	switch {
	case g.Braked(n):
		return time.Time{}
	case n.Draining():
		if deadline, deletesPods := g.DrainDeadline(n); !n.Drain.TimedOut || deletesPods && !n.Drain.DeletesPods {
			return deadline
		}
		return time.Time{}
	case n.Restarting():
		return g.RestartDeadline(n)
	case n.Active() && n.EverAvailable && !n.Healthy() && !n.Lost():
		return n.Health.DueAt
	case n.Starting() && n.Ready && n.Healthy():
		return n.ReadySince.Add(g.Strategy.MinReady)
	case n.Starting() && !n.Pending():
		return g.StartupDeadline(n)
	case n.Active() && n.MaintenanceNotice != nil:
		return Earlier(g.MaintenanceClock()(n), g.WindowOpensAt)
	case n.Active():
		return n.MaintainAt
	default:
		return time.Time{}
	}
}

func orNever(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
