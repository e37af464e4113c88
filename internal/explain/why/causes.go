package why

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// causes are the latest events that a decision about any node may go back to.
type causes struct {
	// wanted last changed the revision that the nodes are moving to.
	wanted logEvent
	// applied made the current revision current, and retried ended a roll-back from that revision.
	applied, retried logEvent

	relabeled, shrank, selectorChange, pause, freeze, halt, deleted, restore logEvent
	// swap started the last swap, and swapEnd ended one.
	swap, swapEnd logEvent

	byNode map[string]*nodeCauses

	// live counts the active nodes.
	live int
	// vacancies say why the group is below its target, oldest first. filled counts the places that the commit being
	// read has filled. They are removed only at its end, so that nodes which were requested together get the same causes.
	vacancies []vacancy
	filled    int
	// standbys were requested as surge, are available, and have yet to take over from another node.
	standbys []string
}

type nodeCauses struct {
	replacement, maintenance, unneeded, loss, outdated, expiry logEvent
	surge                                                      bool
}

type vacancy struct {
	logEvent

	places int
}

// change is what one event did to the group.
type change struct {
	logEvent

	// before is the node that the event names, as it was before the event.
	before *group.Node
	// These are the group's values before the event.
	wanted, current        int64
	metadata               *group.Metadata
	surplus, adoptionRound int
	swap                   *group.Swap
	// For NodeRetired, successor was requested to take over from the node, and noUse says why the explained node is withdrawn.
	successor *group.Node
	noUse     string
}

// noteRetirement takes what the retirement is about to remove from g.
func (ch *change) noteRetirement(g *group.Group, reason v1.NodeRetired_Reason, explained string) {
	n := ch.before
	ch.retired, ch.successor, ch.swapped = n, g.SuccessorOf(n), n.Unneeded && g.Swap.Takes(n.Name)
	if reason == v1.NodeRetired_WITHDRAWN {
		if ch.refused = g.Refused(n) && !superseded(g, n); n.Name == explained {
			ch.noUse = whyNoUse(g, n, *ch)
		}
	}
}

// handover pairs an old node with the one that replaces it.
type handover struct {
	from, to string
	// early is set for the request of a successor whose predecessor still serves.
	early bool
}

func (c *causes) of(node string) *nodeCauses {
	if c.byNode[node] == nil {
		c.byNode[node] = &nodeCauses{}
	}
	return c.byNode[node]
}

// record takes in an event that was just applied to g. Only a mixed group's log says which new node replaces which old one.
// Otherwise record pairs them in the order of the log. It returns the pair that this event completes.
func (c *causes) record(g *group.Group, ch change) (paired handover) {
	if ch.current != g.Current().Number {
		c.applied = ch.logEvent
	}
	switch {
	case ch.wanted == g.WantedRevision():
	case ch.current == g.Current().Number && !g.RollingBack():
		c.wanted, c.retried = c.applied, ch.logEvent
	default:
		c.wanted, c.retried = ch.logEvent, logEvent{}
	}
	if ch.adoptionRound != g.Adoption.Round {
		c.selectorChange = ch.logEvent
	}
	if ch.metadata != g.Metadata {
		c.relabeled = ch.logEvent
	}
	if ch.swap != nil && g.Swap == nil {
		c.swapEnd = ch.logEvent
	}
	namesNodes := len(ch.event().GetTargetChanged().GetNodes()) > 0 || ch.event().GetRemovalRequested() != nil || ch.event().GetSwapConfirmed() != nil
	if ch.newTarget < ch.oldTarget && !namesNodes {
		c.shrank = ch.logEvent
	}
	name := ch.event().GetNode()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.RolloutPaused:
		c.pause = ch.logEvent
	case *v1.ClusterFrozen:
		c.freeze = ch.logEvent
	case *v1.RolloutHalted:
		c.halt = ch.logEvent
	case *v1.DeletionRequested:
		c.deleted = ch.logEvent
	case *v1.NodeGroupRestored:
		c.restore, c.standbys = ch.logEvent, nil
		if c.halt.commit.GetVersion() > c.pause.commit.GetVersion() {
			// A restore turns a halt into a pause.
			c.pause = logEvent{}
		}
	case *v1.NodeGroupConverged:
		c.standbys = nil
	case *v1.TargetChanged:
		for _, unneeded := range e.GetNodes() {
			c.of(unneeded).unneeded = ch.logEvent
		}
	case *v1.SwapStarted:
		c.swap = ch.logEvent
	case *v1.SwapConfirmed:
		for _, unneeded := range ch.swap.GetNodes() {
			c.of(unneeded).unneeded = c.swap
		}
	case *v1.NodeOutdated:
		c.of(name).outdated = c.wanted
	case *v1.NodeExpired:
		c.of(name).expiry = ch.logEvent
	case *v1.ClusterAccepted:
		for _, lacking := range e.GetNodes() {
			c.of(lacking).replacement = ch.logEvent
		}
	case *v1.ReplacementRequested, *v1.RemovalRequested:
		c.of(name).replacement = ch.logEvent
	case *v1.RepairDue, *v1.NodeFailed:
		if n := g.Node(name); n == nil || !n.PreemptionAnnounced() {
			c.of(name).loss = ch.logEvent
		}
	case *v1.PreemptionAnnounced:
		c.of(name).loss = ch.logEvent
	case *v1.MaintenanceRequested, *v1.MaintenanceScheduled:
		c.of(name).maintenance = ch.logEvent
	case *v1.NodeRequested:
		c.of(name).surge = e.GetReason() == v1.NodeRequested_SURGE && e.GetReplaces() == ""
		if old := g.Node(e.GetReplaces()); e.GetReplaces() != "" {
			paired = handover{from: e.GetReplaces(), to: name, early: old != nil && old.Active()}
		} else if v := c.nextVacancy(); v.exists() && v.event().GetNodeRetired() != nil && e.GetOffering() == nil {
			paired = handover{from: v.event().GetNode(), to: name}
		}
	case *v1.NodeAvailable:
		if c.of(name).surge {
			c.standbys = append(c.standbys, name)
		}
	case *v1.NodeRetired:
		if paired = (handover{from: name}); ch.successor != nil {
			paired.to = ch.successor.Name
		} else {
			paired.to = c.standbyFor(g, e.GetReason())
		}
	}
	if ch.before != nil && g.Node(name) == nil {
		delete(c.byNode, name)
	}
	c.updateVacancies(g, ch)
	return paired
}

func (c *causes) standbyFor(g *group.Group, reason v1.NodeRetired_Reason) string {
	if reason != v1.NodeRetired_OUTDATED && reason != v1.NodeRetired_REPLACED && reason != v1.NodeRetired_MAINTENANCE && reason != v1.NodeRetired_EXPIRED {
		return ""
	}
	// If the group is not above its target, no node takes over, and the retired one leaves a vacancy.
	for len(c.standbys) > 0 && c.live > g.Target() {
		n := g.Node(c.standbys[0])
		if c.standbys = c.standbys[1:]; n != nil && n.Active() {
			return n.Name
		}
	}
	return ""
}

func (c *causes) nextVacancy() logEvent {
	skip := c.filled
	for _, v := range c.vacancies {
		if skip -= v.places; skip < 0 {
			return v.logEvent
		}
	}
	return logEvent{}
}

// vacancyOf returns the retirement by which the node left a place open, if it did.
func (c *causes) vacancyOf(node string) logEvent {
	if i := slices.IndexFunc(c.vacancies, func(v vacancy) bool { return node != "" && v.event().GetNode() == node }); i >= 0 {
		return c.vacancies[i].logEvent
	}
	return logEvent{}
}

func (c *causes) updateVacancies(g *group.Group, ch change) {
	name, lacked := ch.event().GetNode(), max(0, ch.oldTarget-c.live)
	if name == "" {
		c.live = g.Count((*group.Node).Active)
	} else {
		c.live += liveCount(g.Node(name)) - liveCount(ch.before)
	}
	switch more := max(0, ch.newTarget-c.live) - lacked; {
	case more > 0:
		c.vacancies = append(c.vacancies, vacancy{ch.logEvent, more})
	case more < 0 && ch.event().GetNodeRequested() != nil:
		if replaced := ch.event().GetNodeRequested().GetReplaces(); replaced == "" {
			c.filled++
		} else {
			c.filled += c.removeVacancies(1, func(v vacancy) bool { return v.event().GetNode() == replaced })
		}
	case more < 0:
		// A reinstated node fills the vacancy that it left. A lower target cancels the latest vacancies.
		left := c.removeVacancies(-more, func(v vacancy) bool { return v.event().GetNode() == name })
		c.removeVacancies(left, func(vacancy) bool { return true })
	}
}

func liveCount(n *group.Node) int {
	if n != nil && n.Active() {
		return 1
	}
	return 0
}

// removeVacancies removes up to this many places from the latest vacancies that match, and returns how many are left to remove.
func (c *causes) removeVacancies(places int, match func(vacancy) bool) int {
	for i, v := range slices.Backward(c.vacancies) {
		if match(v) {
			taken := min(places, v.places)
			c.vacancies[i].places, places = v.places-taken, places-taken
		}
	}
	c.vacancies = slices.DeleteFunc(c.vacancies, func(v vacancy) bool { return v.places == 0 })
	return places
}

func (c *causes) endCommit() {
	for ; c.filled > 0 && len(c.vacancies) > 0; c.filled-- {
		if c.vacancies[0].places--; c.vacancies[0].places == 0 {
			c.vacancies = c.vacancies[1:]
		}
	}
	c.filled = 0
}
