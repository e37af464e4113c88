package why

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// story follows one node through its group's commits.
type story struct {
	name string
	zone *time.Location
	// group is the state after the last commit, and last is that commit's last event.
	group  *group.Group
	last   logEvent
	causes causes
	steps  stepList

	// These say why the node was made, is outdated, was retired and was last restarted.
	origin, outdated, retired, restarted reason
	restartedAt, notReadyAt              time.Time
	predecessor, successor               string
	// choice is a sentence on why it has its offering, if that was not the obvious one.
	choice string
	// blocker last held its drain, and timedOut is set if that drain ran out of time.
	blocker   *v1.DrainBlocked
	timedOut  *v1.DrainTimedOut
	drainTook time.Duration
	// lostVolumes are the local volumes that its last drain gave up.
	lostVolumes []*v1.LocalVolume

	// waiting is the step of the current wait, which began at waitingSince.
	waiting      *step
	waitingSince time.Time
	// otherProgress is the last progress of another node since the scheduler's last decision.
	otherProgress logEvent

	// leftGroup is the event with which the node left the group, and lastState is the node just before it.
	leftGroup logEvent
	lastState *v1.Node
	// released is the change that made the group release the node.
	released logEvent
	// strayEvent is the last event about a stray machine of this name.
	strayEvent logEvent

	similar []string
}

// reason is a cause in words that follow "because", and the events that show it.
type reason struct {
	text   string
	events []logEvent
}

// goOnFrom takes a state in place of the commits that lead to it.
func (s *story) goOnFrom(record replay.Record) {
	g := record.State
	s.group, s.last = g, logEvent{commit: record.Commit, zone: s.zone}
	s.causes.live, s.causes.vacancies, s.causes.standbys = g.Count((*group.Node).Active), nil, nil
	if !s.steps.empty() {
		return
	}
	for _, n := range g.Nodes {
		s.noteIfSimilar(n.Name)
	}
	if n := g.Node(s.name); n != nil {
		unknown := s.because(logEvent{})
		s.origin, s.outdated, s.retired, s.restarted, s.lastState = unknown, unknown, unknown, unknown, g.NodeResource(n)
		s.steps.add(s.last, "", "In the group where its history starts; it was requested at "+s.last.formatTime(n.RequestedAt), "")
		s.followWait()
	} else if i := slices.IndexFunc(g.Strays, func(stray group.Stray) bool { return stray.Name == s.name }); i >= 0 {
		found := proto.CloneOf(record.Commit)
		found.Events = []*v1.Event{group.NewEvent(s.name, &v1.StrayMachineFound{HasNode: g.Strays[i].HasNode})}
		s.strayEvent = logEvent{commit: found, zone: s.zone}
		s.steps.add(s.last, "", "A stray machine where the group's history starts", "")
	}
}

func (s *story) read(record replay.Record) error {
	if record.State != nil {
		s.goOnFrom(record)
		return nil
	}
	commit := record.Commit
	draft, err := group.Begin(s.group, commit)
	if err != nil {
		return err
	}
	g := &draft.Group
	for i, event := range commit.GetEvents() {
		ch := change{logEvent: logEvent{commit: commit, index: i, zone: s.zone}, before: g.Node(event.GetNode())}
		if g.Spec != nil {
			ch.oldTarget, ch.wanted, ch.current = g.Target(), g.WantedRevision(), g.Current().Number
			ch.metadata, ch.surplus, ch.adoptionRound = g.Metadata, g.Surplus, g.Adoption.Round
			ch.swap = g.Swap
		}
		if retired := event.GetNodeRetired(); retired != nil && ch.before != nil {
			ch.noteRetirement(g, retired.GetReason(), s.name)
		}
		own := g.Node(s.name)
		if own != nil && (event.GetNode() == s.name || event.GetNode() == "") {
			s.lastState = g.NodeResource(own)
		}
		if err := draft.Apply(event); err != nil {
			return err
		}
		ch.newTarget = g.Target()
		s.last = ch.logEvent
		s.follow(g, ch, own)
	}
	s.causes.endCommit()
	// The scheduler acts on the progress only once it has its inspection, and its place under the cluster's limit.
	if commit.GetService() == "scheduler" && !draft.Inspection.Requested && draft.Claim == nil || commit.GetUser() != "" {
		s.otherProgress = logEvent{}
	}
	s.group = draft.Finish()
	s.followWait()
	return nil
}

// follow adds the steps for an event that was just applied to g. Own is the explained node before the event.
func (s *story) follow(g *group.Group, ch change, own *group.Node) {
	name := ch.event().GetNode()
	if name == s.name {
		s.addOwnStep(g, ch)
	}
	paired := s.causes.record(g, ch)
	if own != nil && g.Node(s.name) == nil {
		s.leftGroup = ch.logEvent
	}
	switch {
	case name == "" && own != nil && affects(own, g, ch):
		s.cite(ch.logEvent)
	case name != "" && name != s.name:
		s.followOther(g, ch)
	}
	s.addHandover(ch.logEvent, paired)
}

func (s *story) followOther(g *group.Group, ch change) {
	switch group.Payload(ch.event()).(type) {
	case *v1.NodeAvailable, *v1.NodeRestarted, *v1.NodeUncordoned, *v1.NodeHealthy:
		s.otherProgress = ch.logEvent
	case *v1.NodeDrained:
		// Only a scale-in waits for another drain to end.
		if n := g.Node(s.name); n != nil && (n.Unneeded || g.Deleting()) {
			s.otherProgress = ch.logEvent
		}
	case *v1.NodeRequested, *v1.MachineAdopted, *v1.NodeAdopted, *v1.StrayMachineFound:
		if s.steps.empty() {
			s.noteIfSimilar(ch.event().GetNode())
		}
	}
}

// affects reports whether an event of the whole group changes what happens to n, the node as it was before the event.
func affects(n *group.Node, g *group.Group, ch change) bool {
	inRollout := (n.OutdatedRecorded || n.ReplacementRequested || n.Expired) && !n.ReadyToDelete()
	inSwap := n.ForSwap || ch.swap.Takes(n.Name)
	if inSwap && ch.swap.Unconfirmed() && g.Swap == nil {
		return true
	}
	switch e := group.Payload(ch.event()).(type) {
	case *v1.DeletionRequested, *v1.NodeGroupRestored:
		return true
	case *v1.ClusterAccepted:
		return slices.Contains(e.GetNodes(), n.Name)
	case *v1.RolloutPaused, *v1.ClusterFrozen, *v1.ClusterThawed:
		return (n.OutdatedRecorded || n.Expired) && n.Active()
	case *v1.RolloutResumed:
		return inRollout && n.Active() || g.OnHold() || n.Unconfirmed
	case *v1.RolloutHalted:
		return inRollout || !n.EverAvailable && g.IsCurrent(n)
	case interface{ GetUnusedNodes() []string }:
		return slices.Contains(e.GetUnusedNodes(), n.Name)
	case *v1.SwapStarted:
		return slices.Contains(e.GetNodes(), n.Name)
	case *v1.SwapConfirmed:
		return inSwap
	case *v1.MinimumChanged:
		return n.Retirement == v1.NodeRetired_SCALE_IN && ch.newTarget > ch.oldTarget
	case *v1.TargetChanged:
		return slices.Contains(e.GetNodes(), n.Name) || n.Retirement == v1.NodeRetired_SCALE_IN && ch.newTarget > ch.oldTarget
	case *v1.NodeGroupUpdated:
		touches := func(part string) bool {
			return slices.ContainsFunc(e.GetChanges(), func(c *v1.FieldChange) bool { return strings.HasPrefix(c.GetField(), part) })
		}
		return inRollout && ch.wanted != g.WantedRevision() ||
			n.Retirement == v1.NodeRetired_SCALE_IN && ch.newTarget > ch.oldTarget ||
			(inRollout || n.Draining() || n.Starting()) && touches("spec.strategy") ||
			(inRollout || n.MaintenancePending() || n.Spare) && touches("spec.maintenance") ||
			!n.Healthy() && touches("spec.auto_repair")
	default:
		return false
	}
}

// cite adds a step for each of these events that has none yet.
func (s *story) cite(events ...logEvent) {
	for _, f := range events {
		if f.exists() && !s.steps.has(f) {
			s.steps.add(f, "", f.sentence(s.name), "")
		}
	}
}

func (s *story) addHandover(f logEvent, paired handover) {
	retiring := f.event().GetNodeRetired() != nil
	switch {
	case paired.to == "":
	case paired.from == s.name && retiring:
		s.successor = paired.to + " took over from it"
	case paired.from == s.name && paired.early:
		s.steps.add(f, "", paired.to+" was requested to take over from it", "")
	case paired.from == s.name:
		s.successor = paired.to + " was requested in its place"
		s.steps.add(f, "", s.successor, "")
	case paired.to == s.name && retiring:
		s.predecessor = paired.from
		s.steps.add(f, "", "Took over from "+paired.from+", which was retired", "")
	}
}

// followWait ends the step of a wait that is over, and starts that of the next.
func (s *story) followWait() {
	var next group.Wait
	var cause logEvent
	if n := s.group.Node(s.name); n != nil {
		next, cause = s.blockedBy(n, s.last.at())
		if s.waiting == nil && !n.OutdatedRecorded && s.group.Outdated(n) && !s.group.OnHold() && !s.group.Deleting() {
			// The scheduler is about to record NodeOutdated, and the wait's step belongs after that.
			return
		}
	}
	if s.waiting != nil && s.waiting.key == string(next.Code) {
		return
	}
	if s.waiting != nil {
		s.waiting.waited += s.last.at().Sub(s.waitingSince)
		s.waiting = nil
	}
	if next.Code == "" {
		return
	}
	text := next.Subject
	// The step of the cause, or that of the brake, already has the detail.
	if s.cite(cause); !cause.exists() && next.Code != group.WaitRepairBraked {
		text += inParens(next.Detail)
	}
	s.waiting, s.waitingSince = s.steps.add(s.last, string(next.Code), text, ""), s.last.at()
	s.waiting.isWait = true
}
