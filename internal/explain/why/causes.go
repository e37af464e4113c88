package why

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// causes are the latest events that a decision about any node may go back to.
type causes struct {
	// wanted last changed the revision that the nodes move to, relabeled their labels or taints, and shrank the target.
	wanted, relabeled, shrank fact
	// applied made the present revision current, and retried ended a roll-back from it.
	applied, retried                fact
	paused, halted, deleted, onHold fact
	// selected last changed which Nodes the group adopts.
	selected fact

	byNode map[string]*nodeCauses

	live int
	// vacancies are the places below the target that no node fills, oldest first. Those that the present commit has
	// filled stay until its end, so that nodes which were requested together have the same causes.
	vacancies []vacancy
	filled    int
	// standbys were requested as surge, are available, and have yet to take over from another node.
	standbys []string
}

type nodeCauses struct {
	named, maintained, unneeded fact
	surge                       bool
}

type vacancy struct {
	fact

	places int
}

// change is what one event did to the group.
type change struct {
	fact

	// was is the node that the event names, as it was before.
	was *group.Node
	// These are from before the event.
	wanted, current        int64
	metadata               *group.Metadata
	surplus, adoptionRound int
}

// handover is one node's taking of another's place.
type handover struct{ from, to string }

func (c *causes) of(node string) *nodeCauses {
	if c.byNode[node] == nil {
		c.byNode[node] = &nodeCauses{}
	}
	return c.byNode[node]
}

// note takes in an event that g has just had. Drover doesn't pair old nodes with new ones, so this does, in their order.
func (c *causes) note(g *group.Group, ch change) (paired handover) {
	if ch.current != g.Current().Number {
		c.applied = ch.fact
	}
	switch {
	case ch.wanted == g.WantedRevision():
	case ch.current == g.Current().Number && !g.RollingBack():
		c.wanted, c.retried = c.applied, ch.fact
	default:
		c.wanted, c.retried = ch.fact, fact{}
	}
	if ch.adoptionRound != g.Adoption.Round {
		c.selected = ch.fact
	}
	if ch.metadata != g.Metadata {
		c.relabeled = ch.fact
	}
	if ch.to < ch.from && len(ch.event().GetTargetChanged().GetNodes()) == 0 {
		c.shrank = ch.fact
	}
	name := ch.event().GetNode()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.RolloutPaused:
		c.paused = ch.fact
	case *v1.RolloutHalted:
		c.halted = ch.fact
	case *v1.DeletionRequested:
		c.deleted = ch.fact
	case *v1.NodeGroupRestored:
		c.onHold, c.standbys = ch.fact, nil
		if c.halted.commit.GetVersion() > c.paused.commit.GetVersion() {
			// A restore turns a halt into a pause.
			c.paused = fact{}
		}
	case *v1.NodeGroupConverged:
		c.standbys = nil
	case *v1.TargetChanged:
		for _, unneeded := range e.GetNodes() {
			c.of(unneeded).unneeded = ch.fact
		}
	case *v1.ReplacementRequested:
		c.of(name).named = ch.fact
	case *v1.MaintenanceRequested, *v1.MaintenanceScheduled:
		c.of(name).maintained = ch.fact
	case *v1.NodeRequested:
		c.of(name).surge = e.GetReason() == v1.NodeRequested_SURGE
		if v := c.nextVacancy(); v.exists() && v.event().GetNodeRetired() != nil {
			paired = handover{from: v.event().GetNode(), to: name}
		}
	case *v1.NodeAvailable:
		if c.of(name).surge {
			c.standbys = append(c.standbys, name)
		}
	case *v1.NodeRetired:
		paired = handover{from: name, to: c.standbyFor(g, e.GetReason())}
	}
	if ch.was != nil && g.Node(name) == nil {
		delete(c.byNode, name)
	}
	c.countPlaces(g, ch)
	return paired
}

func (c *causes) standbyFor(g *group.Group, reason v1.NodeRetired_Reason) string {
	if reason != v1.NodeRetired_OUTDATED && reason != v1.NodeRetired_REPLACED && reason != v1.NodeRetired_MAINTENANCE {
		return ""
	}
	// Where the group has no node to spare, this one leaves a vacancy instead.
	for len(c.standbys) > 0 && c.live > g.Target() {
		n := g.Node(c.standbys[0])
		if c.standbys = c.standbys[1:]; n != nil && n.Active() {
			return n.Name
		}
	}
	return ""
}

func (c *causes) nextVacancy() fact {
	skip := c.filled
	for _, v := range c.vacancies {
		if skip -= v.places; skip < 0 {
			return v.fact
		}
	}
	return fact{}
}

func (c *causes) countPlaces(g *group.Group, ch change) {
	name, lacked := ch.event().GetNode(), max(0, ch.from-c.live)
	if name == "" {
		c.live = g.Count((*group.Node).Active)
	} else {
		c.live += liveCount(g.Node(name)) - liveCount(ch.was)
	}
	switch more := max(0, ch.to-c.live) - lacked; {
	case more > 0:
		c.vacancies = append(c.vacancies, vacancy{ch.fact, more})
	case more < 0 && ch.event().GetNodeRequested() != nil:
		c.filled++
	case more < 0:
		// A node that is back takes its own place, and a lower target first undoes a higher one.
		left := c.giveUp(-more, func(v vacancy) bool { return v.event().GetNode() == name })
		c.giveUp(left, func(vacancy) bool { return true })
	}
}

func liveCount(n *group.Node) int {
	if n != nil && n.Active() {
		return 1
	}
	return 0
}

// giveUp removes the latest places that match, and returns how many of them there were not.
func (c *causes) giveUp(places int, match func(vacancy) bool) int {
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
