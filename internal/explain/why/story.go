package why

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// story follows one node through its group's commits.
type story struct {
	name string
	// group is the state after the last commit, and last is that commit's last event.
	group  *group.Group
	last   fact
	causes causes
	chain  chain

	// These say why the node was made, is outdated, was retired and was last restarted.
	origin, outdated, retired, restarted reason
	restartedAt, notReadyAt              time.Time
	predecessor, successor               string
	// blocker last held its drain, and timedOut is set if that drain ran out of time.
	blocker  *v1.DrainBlocked
	timedOut *v1.DrainTimedOut
	drainFor time.Duration

	// waiting is the step of the wait that goes on since waitingSince.
	waiting      *step
	waitingSince time.Time
	// enabler is the last sign of progress in another node that the scheduler has yet to act on.
	enabler fact

	// ending is the event with which it left the group, and lastState how it was then.
	ending    fact
	lastState *v1.Node
	// released is the change for which it was let go.
	released fact
	// strayed is the last event about it as a stray machine.
	strayed fact

	similar []string
}

// reason is a cause in words that follow "because", and the events that show it.
type reason struct {
	text  string
	facts []fact
}

func (s *story) read(commit *v1.Commit) error {
	draft, err := group.Begin(s.group, commit)
	if err != nil {
		return err
	}
	g := &draft.Group
	for i, event := range commit.GetEvents() {
		ch := change{fact: fact{commit: commit, index: i}, was: g.Node(event.GetNode())}
		if g.Spec != nil {
			ch.from, ch.wanted, ch.current = g.Target(), g.WantedRevision(), g.Current().Number
			ch.metadata, ch.surplus, ch.adoptionRound = g.Metadata, g.Surplus, g.Adoption.Round
		}
		if event.GetNodeRetired() != nil {
			ch.retired = ch.was
		}
		own := g.Node(s.name)
		if own != nil && (event.GetNode() == s.name || event.GetNode() == "") {
			s.lastState = g.NodeResource(own)
		}
		if err := draft.Apply(event); err != nil {
			return err
		}
		ch.to = g.Target()
		s.last = ch.fact
		s.follow(g, ch, own)
	}
	s.causes.endCommit()
	if commit.GetService() == "scheduler" || commit.GetUser() != "" {
		s.enabler = fact{}
	}
	s.group = draft.Finish()
	s.followWait()
	return nil
}

// follow tells an event that g has just had, if it matters to the node. Own is the node before it.
func (s *story) follow(g *group.Group, ch change, own *group.Node) {
	name := ch.event().GetNode()
	if name == s.name {
		s.tell(g, ch)
	}
	paired := s.causes.note(g, ch)
	if own != nil && g.Node(s.name) == nil {
		s.ending = ch.fact
	}
	switch {
	case name == "" && own != nil && bearsOn(own, g, ch):
		s.cite(ch.fact)
	case name != "" && name != s.name:
		s.followOther(g, ch)
	}
	s.tellHandover(ch.fact, paired)
}

func (s *story) followOther(g *group.Group, ch change) {
	switch group.Payload(ch.event()).(type) {
	case *v1.NodeAvailable, *v1.NodeRestarted, *v1.NodeUncordoned, *v1.NodeHealthy:
		s.enabler = ch.fact
	case *v1.NodeDrained:
		// Only a scale-in waits for another drain to end.
		if n := g.Node(s.name); n != nil && (n.Unneeded || g.Deleting()) {
			s.enabler = ch.fact
		}
	case *v1.NodeRequested, *v1.MachineAdopted, *v1.NodeAdopted, *v1.StrayMachineFound:
		if s.chain.empty() {
			s.noteIfSimilar(ch.event().GetNode())
		}
	}
}

// bearsOn reports whether an event of the whole group changes what happens to the node, which it had before it.
func bearsOn(n *group.Node, g *group.Group, ch change) bool {
	inRollout := (n.OutdatedRecorded || n.ReplacementRequested) && !n.ReadyToDelete()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.DeletionRequested, *v1.NodeGroupRestored:
		return true
	case *v1.RolloutPaused:
		return n.OutdatedRecorded && n.Active()
	case *v1.RolloutResumed:
		return inRollout && n.Active() || g.OnHold() || n.Unconfirmed
	case *v1.RolloutHalted:
		return inRollout || !n.EverAvailable && n.Revision == g.Current().Number
	case *v1.TargetChanged:
		return slices.Contains(e.GetNodes(), n.Name) || n.Retirement == v1.NodeRetired_SCALE_IN && ch.to > ch.from
	case *v1.NodeGroupUpdated:
		touches := func(part string) bool {
			return slices.ContainsFunc(e.GetChanges(), func(c *v1.FieldChange) bool { return strings.HasPrefix(c.GetField(), part) })
		}
		return inRollout && ch.wanted != g.WantedRevision() ||
			n.Retirement == v1.NodeRetired_SCALE_IN && ch.to > ch.from ||
			(inRollout || n.Draining() || n.Starting()) && touches("spec.strategy") ||
			(inRollout || n.MaintenancePending() || n.Spare) && touches("spec.maintenance") ||
			!n.Healthy() && touches("spec.auto_repair")
	default:
		return false
	}
}

// cite adds the events that a step goes back to, each once.
func (s *story) cite(facts ...fact) {
	for _, f := range facts {
		if f.exists() && !s.chain.has(f) {
			s.chain.add(f, "", f.sentence(s.name))
		}
	}
}

func (s *story) tellHandover(f fact, paired handover) {
	retiring := f.event().GetNodeRetired() != nil
	switch {
	case paired.to == "":
	case paired.from == s.name && retiring:
		s.successor = paired.to + " took over from it"
	case paired.from == s.name:
		s.successor = paired.to + " was requested in its place"
		s.chain.add(f, "", s.successor)
	case paired.to == s.name && retiring:
		s.predecessor = paired.from
		s.chain.add(f, "", "Took over from "+paired.from+", which was retired")
	}
}

// followWait ends the step of a wait that is over, and starts that of the next.
func (s *story) followWait() {
	var next wait
	if n := s.group.Node(s.name); n != nil {
		next = s.heldBy(n, s.last.at())
		if s.waiting == nil && !n.OutdatedRecorded && s.group.Outdated(n) && !s.group.OnHold() && !s.group.Deleting() {
			// The wait is told after the scheduler's mark, which is about to come.
			return
		}
	}
	if s.waiting != nil && s.waiting.key == next.code {
		return
	}
	if s.waiting != nil {
		s.waiting.waited += s.last.at().Sub(s.waitingSince)
		s.waiting = nil
	}
	if next.code != "" {
		s.cite(next.cause)
		s.waiting, s.waitingSince = s.chain.add(s.last, next.code, cmp.Or(next.brief, next.what)), s.last.at()
		s.waiting.isWait = true
	}
}
