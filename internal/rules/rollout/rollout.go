// Package rollout decides which nodes a group adds and retires. It is pure: no I/O, no clock, no randomness.
package rollout

import (
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Decide returns what the scheduler has to say about g at this time, and when to ask again if nothing else happens
// (the zero time for never). Each event is safe on the state that the ones before it leave, so any prefix of them
// may be committed alone.
func (c Cluster) Decide(g *group.Group, now time.Time) (events []*v1.Event, wakeAt time.Time) {
	limit := g.DisruptionLimit(c.Nodes)
	return decideWithin(g, now, limit, limit-c.Taken-g.Count((*group.Node).Disrupted))
}

// decideWithin is for a cluster that has so many free places under its limit.
func decideWithin(g *group.Group, now time.Time, limit, free int) (events []*v1.Event, wakeAt time.Time) {
	if g.Deleted || g.OnHold() {
		return nil, time.Time{}
	}
	p := newPlanner(g, now)
	if g.AdoptionWait() != nil {
		p.claimPlaces(0, 0)
		return p.events, time.Time{}
	}
	wanted := 0
	if limit > 0 {
		unlimited := newPlanner(g, now)
		unlimited.decide()
		wanted, p.places = unlimited.disrupted, max(0, min(int(g.Claim.GetCount()), free))
	}
	p.decide()
	p.claimPlaces(max(0, wanted-p.disrupted), limit)
	p.recordIfDone()
	return p.events, p.Next
}

// Decide is Cluster.Decide for a group that has its cluster to itself.
func Decide(g *group.Group, now time.Time) (events []*v1.Event, wakeAt time.Time) {
	return Cluster{Nodes: g.SizeForLimit()}.Decide(g, now)
}

func newPlanner(g *group.Group, now time.Time) *planner {
	return &planner{
		Draft: g.Draft(now), Deadlines: group.Deadlines{Now: now}, windowOpen: g.Window.NextOpen(now).Equal(now), maintenanceAt: g.MaintenanceClock(), places: math.MaxInt,
	}
}

func (p *planner) decide() {
	p.releaseUnconfirmed()
	if p.Deletion.GetAbandon() {
		p.abandon()
		return
	}
	p.haltIfFailing()
	p.haltOnDrainTimeout()
	p.haltOnWorkloads()
	p.adoptImage()
	p.markOutdated()
	p.markExpired()
	p.watchWindow()
	p.followSchedules()
	p.keepProtected()
	p.endSwap()
	p.retireBroken()
	p.fallBack()
	p.fitLimits()
	p.retireUnneeded()
	p.cancelDrains()
	if stillOver := p.scaleIn(); stillOver {
		p.replaceRequestedIfDown()
	} else {
		p.replace()
		p.withdrawIdleSuccessors()
	}
	p.request()
	p.restart()
	p.keepSpares()
	p.replaceRequestedIfStuck()
	// The rules above may have called off the last of a swap's removals.
	if !p.Swap.Unconfirmed() {
		p.endSwap()
	}
}

// planner applies each event to its draft as it decides it, so that every rule sees what the earlier ones did.
type planner struct {
	*group.Draft

	group.Deadlines
	windowOpen    bool
	maintenanceAt func(*group.Node) time.Time

	events []*v1.Event
	// backingOff is set if a request has to wait because nodes failed to start.
	backingOff bool
	// places is how many nodes the cluster's limit lets this decision take out of service, and disrupted how many it has.
	places, disrupted int
}

func (p *planner) emit(node string, payload proto.Message) {
	if _, retires := payload.(*v1.NodeRetired); retires {
		panic("only retire may retire a node, because it checks the budget")
	}
	p.apply(node, payload)
}

func (p *planner) apply(node string, payload proto.Message) {
	event := group.NewEvent(node, payload)
	if err := p.Apply(event); err != nil {
		panic("the scheduler decided what can't be folded: " + err.Error())
	}
	p.events = append(p.events, event)
}

// replacementRequested reports whether a user's request to replace the node is to be acted on. A pause doesn't hold it.
func (p *planner) replacementRequested(n *group.Node) bool {
	return n.ReplacementRequested && (p.Target() > 0 || n.RemovalRequested && !p.Deleting()) && (!n.ReplacementDeferred || p.Halt == nil)
}

// due reports whether the node is to be replaced as soon as the budget allows.
func (p *planner) due(n *group.Node) bool {
	return p.replacementRequested(n) || p.dueWithinBudget(n) || p.KeepsBroken(n)
}

func (p *planner) dueWithinBudget(n *group.Node) bool {
	return p.Outdated(n) && !p.RolloutSuspended() || p.replacedForMaintenance(n) && p.maintenanceMayStart(n) || p.dueForAge(n)
}

// kept reports whether the node fills a place in the group for the time being.
func (p *planner) kept(n *group.Node) bool { return n.Active() && !p.due(n) }

// inProgress reports whether some service is still at work on the node.
func (p *planner) inProgress(n *group.Node) bool {
	return !n.Active() || n.Uncordoning || n.Starting() || n.Restarting() || n.Draining() || p.NeedsRelabel(n)
}

func (p *planner) markOutdated() {
	if p.Deleting() {
		return
	}
	for _, n := range p.Select(func(n *group.Node) bool { return n.OutdatedRecorded != p.Outdated(n) }) {
		if n.OutdatedRecorded {
			p.emit(n.Name, &v1.NodeKept{})
		} else {
			p.emit(n.Name, &v1.NodeOutdated{Revision: n.Revision, WantedRevision: p.WantedRevision()})
		}
	}
}

// recordIfDone says so when there is nothing left to do.
func (p *planner) recordIfDone() {
	if p.Deleting() {
		if len(p.Nodes) == 0 {
			p.emit("", &v1.NodeGroupDeleted{})
		}
		return
	}
	if !p.Reconciling && p.Halt == nil || len(p.Nodes) < p.Target() || p.Any(p.inProgress) || p.TenancyPending() || p.Swap != nil {
		return
	}
	unfinished := func(n *group.Node) bool {
		return !n.Available() && !n.SpareReady() || !p.IsCurrent(n) || p.Outdated(n) || n.ReplacementRequested || p.maintenanceMayStart(n) || p.dueForAge(n) ||
			n.Origin == group.Unidentified || p.Halt != nil && n.Expired && p.Stale(n)
	}
	// The pods recover once their nodes are back, and another swap would break them again.
	swapFailed := p.Halt.GetReason() == v1.Halt_WORKLOADS_UNHEALTHY && p.FailedSwaps.Count > 0
	switch {
	case len(p.Nodes) == p.Target() && !p.Any(unfinished) && p.Count((*group.Node).SpareReady) == p.WantedSpares() && !p.Watch.Waiting() && !swapFailed:
		p.emit("", &v1.NodeGroupConverged{})
	case p.Halt != nil && p.Reconciling && !p.Any(p.due) && !p.countNodes().overTarget():
		p.emit("", &v1.NodeGroupSettled{})
	}
}

// releaseUnconfirmed is for a group that is deleted while it has more adopted nodes than it asked for. Its selector was
// probably wrong, and deleting the group is how a user would take that back.
func (p *planner) releaseUnconfirmed() {
	for _, n := range p.Select(func(n *group.Node) bool { return n.Unconfirmed && n.Active() }) {
		p.emit(n.Name, &v1.NodeReleased{})
	}
}

// abandon releases every machine as it is, after Drover's own cordons are lifted.
func (p *planner) abandon() {
	leftRunning := func(n *group.Node) bool { return n.HasMachine() && n.DrainCancelable() }
	for _, n := range p.Select(func(n *group.Node) bool { return n.Retired() && leftRunning(n) || n.Restarting() }) {
		p.emit(n.Name, &v1.NodeReinstated{Reason: "the group is being abandoned"})
	}
	for _, n := range p.Select(func(n *group.Node) bool { return n.Spare }) {
		p.emit(n.Name, &v1.NodeOpened{})
	}
	b := p.budget()
	for _, n := range p.Select((*group.Node).Active) {
		switch {
		case !n.HasMachine():
			p.retire(b, n, v1.NodeRetired_GROUP_DELETED)
		case !n.Uncordoning:
			p.emit(n.Name, &v1.NodeReleased{})
		}
	}
}
