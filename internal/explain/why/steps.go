package why

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// tell adds the step of an event about the node itself, which g has just had.
func (s *story) tell(g *group.Group, ch change) {
	if key, text := s.repeatable(g, ch); text != "" {
		s.chain.add(ch.fact, group.TypeOf(ch.event())+" "+key, text)
	} else if text := cmp.Or(s.coming(g, ch), s.staying(g, ch), s.going(g, ch)); text != "" {
		s.chain.add(ch.fact, "", text)
	}
}

// repeatable is for the events that may come again and again. Those of one type and key are merged.
func (s *story) repeatable(g *group.Group, ch change) (key, text string) {
	n, now := ch.was, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.MachineFailed:
		return e.GetClass().String(), capital(group.Describe(ch.event()))
	case *v1.NodeStalled:
		return "", "Stalled: " + e.GetReason()
	case *v1.JoinFailureSeen:
		return "", capital(group.Describe(ch.event()))
	case *v1.NodeNotReady:
		if n.Ready || s.notReadyAt.IsZero() {
			s.notReadyAt = now
		}
		if !n.EverAvailable {
			return e.GetReason(), "Not ready yet: " + e.GetReason()
		}
		return "", "Not ready: " + e.GetReason()
	case *v1.NodeReady:
		if (g.OnHold() || n.Adopted()) && n.ReadySince.IsZero() {
			return "restored", "Seen to be ready"
		}
		if n.ReadySince.IsZero() {
			return "first", "Became ready"
		}
		return "", "Ready again"
	case *v1.NodeUnhealthy:
		return "", "Unhealthy: " + e.GetReason()
	case *v1.NodeHealthy:
		return "", "Healthy again"
	case *v1.RepairBraked:
		return "", "Held by the repair brake: " + e.GetReason()
	case *v1.BrakeLifted:
		return "", "The repair brake let go"
	case *v1.StrayMachineFound:
		if s.strayed = ch.fact; e.GetHasNode() {
			return "with", "Found as a stray machine that has a Node"
		}
		return "without", "Found as a stray machine without a Node"
	case *v1.DrainBlocked:
		if g.Node(s.name).Drain.NeedsUser() {
			s.blocker = e
			return e.GetKind().String() + e.GetBudget(), "Drain blocked: " + group.Describe(ch.event())
		}
		return e.GetKind().String(), "Drain waited: " + group.Describe(ch.event())
	default:
		return "", ""
	}
}

// coming is for the events of a node's start.
func (s *story) coming(g *group.Group, ch change) string {
	n, now := ch.was, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.NodeRequested:
		s.ending, s.strayed = fact{}, fact{}
		if e.GetReason() == v1.NodeRequested_SURGE {
			s.origin = s.whySurge(g, now)
			s.cite(s.origin.facts...)
			return fmt.Sprintf("Requested at revision %d, above the target of %d, so that another node could go", e.GetRevision(), ch.to)
		}
		s.origin = s.whyShort()
		s.cite(s.origin.facts...)
		return fmt.Sprintf("Requested at revision %d, to bring the group to its target of %d", e.GetRevision(), ch.to)
	case *v1.MachineAdopted:
		s.ending, s.strayed = fact{}, fact{}
		s.origin = reason{"Drover found its machine after a restore, and adopted it", []fact{s.causes.onHold}}
		s.cite(s.causes.onHold)
		return fmt.Sprintf("Adopted at revision %d: the log lacked its machine %s, which had joined at %s", e.GetRevision(), e.GetProviderId(), moment(e.GetJoinedAt().AsTime()))
	case *v1.NodeAdopted:
		s.ending, s.strayed = fact{}, fact{}
		s.origin = s.because(s.causes.selected)
		if g.OnHold() {
			s.origin = reason{"Drover found after a restore that the group had adopted it", []fact{s.causes.onHold}}
		}
		s.cite(s.origin.facts...)
		return fmt.Sprintf("Adopted as it was, at revision %d; it had joined at %s", e.GetRevision(), moment(e.GetJoinedAt().AsTime()))
	case *v1.MachineIdentified:
		return capital(group.Describe(ch.event()))
	case *v1.MachineCreated:
		return "Machine " + e.GetProviderId() + " created" + after(n.RequestedAt, now)
	case *v1.NodeJoined:
		return "Joined the cluster" + later(n.CreatedAt, now)
	case *v1.NodeAvailable:
		text := "Available"
		if s.chain.retract("NodeReady first", now) {
			text = "Ready and available"
		}
		if g.OnHold() || now.Sub(n.RequestedAt) < time.Second {
			return text
		}
		return text + ", " + lasting(now.Sub(n.RequestedAt)) + " after its request"
	case *v1.NodeFailed:
		return "Failed to start: " + tidy(e.GetReason())
	case *v1.StrayMachineCleared:
		s.strayed = ch.fact
		return capital(group.Describe(ch.event()))
	default:
		return ""
	}
}

// staying is for what happens to a node that remains in its group.
func (s *story) staying(g *group.Group, ch change) string {
	n, now := ch.was, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.ReplacementRequested, *v1.MaintenanceRequested, *v1.MaintenanceScheduled:
		return ch.sentence(s.name)
	case *v1.MaintenanceCancelled:
		return "The provider withdrew its notice of maintenance"
	case *v1.NodeOutdated:
		s.outdated = s.whyWanted()
		s.cite(s.outdated.facts...)
		return fmt.Sprintf("Marked outdated: it has revision %d, and the group wants %d", e.GetRevision(), e.GetWantedRevision())
	case *v1.NodeKept:
		s.cite(s.causes.wanted, s.causes.retried)
		return fmt.Sprintf("No longer outdated: the group is back at its revision %d", n.Revision)
	case *v1.NodeRelabeled:
		s.cite(s.causes.relabeled)
		return "Got the group's labels and taints, in place"
	case *v1.MachineLost:
		return capital(howLost(g.Node(s.name)))
	case *v1.RepairDue:
		return "Due for repair: " + fault(g.Node(s.name))
	case *v1.RestartRequested:
		s.restarted, s.restartedAt, s.blocker, s.timedOut = s.because(s.causes.of(s.name).maintained), time.Time{}, nil, nil
		if e.GetRepair() {
			s.restarted = reason{text: "it needed repair: " + fault(n)}
			return "To be drained and restarted, for repair"
		}
		return "To be drained and restarted, for maintenance" + s.turn()
	case *v1.MachineRestarted:
		s.restartedAt = now
		return "Machine restarted"
	case *v1.NodeRestarted:
		return "Back from its restart" + after(n.Restart.At, now)
	case *v1.NodeHeldBack:
		return "Held back as an empty spare, under maintenance.policy MIGRATE_WITHIN_NODE_GROUP"
	case *v1.NodeOpened:
		return "No longer held back, so that it takes pods"
	case *v1.NodeReinstated:
		if s.successor = ""; n.Retired() {
			return "Retirement called off, because " + e.GetReason()
		}
		return "Restart called off, because " + e.GetReason()
	case *v1.RemovalCalledOff:
		return "Removal called off, because " + e.GetReason()
	case *v1.NodeUncordoned:
		return "Uncordoned"
	default:
		return ""
	}
}

// going is for the events of a node's drain and its end.
func (s *story) going(g *group.Group, ch change) string {
	n, now := ch.was, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.NodeRetired:
		s.retired, s.successor, s.blocker, s.timedOut = s.whyRetired(g, ch), "", nil, nil
		s.cite(s.retired.facts...)
		return "Retired (" + retirements[e.GetReason()] + ")" + s.turn()
	case *v1.DrainStarted:
		if n.Drain.Done {
			return "Drain started again, because its cordon was gone"
		}
		return "Cordoned, and its drain started"
	case *v1.RemovalConfirmed:
		return "Checked again under the cordon: none of its pods had to stay"
	case *v1.DrainTimedOut:
		if s.timedOut = e; e.GetDeletesPods() {
			return fmt.Sprintf("Drain timed out%s, so Drover deleted the %s that remained", after(n.Drain.StartedAt, now), group.Plural(e.GetRemainingPods(), "pod"))
		}
		return fmt.Sprintf("Drain timed out%s with %s left, and none was deleted", after(n.Drain.StartedAt, now), group.Plural(e.GetRemainingPods(), "pod"))
	case *v1.NodeDrained:
		if n.Drain.Started() {
			s.drainFor = now.Sub(n.Drain.StartedAt)
		}
		return strings.TrimSuffix("Drained"+after(n.Drain.StartedAt, now)+": "+e.GetNote(), ": ")
	case *v1.MachineDeleted:
		return "Machine deleted"
	case *v1.NodeDeleted:
		if n.Pending() {
			return "Left the group, without ever having had a machine"
		}
		if n.Adopted() {
			return "Left the group and the cluster"
		}
		return "Left the group and the cluster, " + lasting(now.Sub(n.RequestedAt)) + " after its request"
	case *v1.NodeLeftToOwner:
		return "Left the group; Drover deleted neither its machine nor its Node"
	case *v1.OwnerTookOver:
		return capital(group.Describe(ch.event()))
	case *v1.NodeReleased:
		if s.released = s.causes.deleted; !g.Deleting() {
			s.released = s.causes.selected
		}
		s.cite(s.released)
		return "Released, to run on without a group"
	case *v1.NodeAbandoned:
		return "Left the group; its machine runs on, without Drover's tags"
	case *v1.NodeForgotten:
		return "Forgotten: " + howForgotten(e)
	default:
		return ""
	}
}

// turn names the node whose progress ended the wait for a turn.
func (s *story) turn() string {
	if s.waiting == nil || s.waiting.key != codeTurn || !s.enabler.exists() || s.enabler.at().Sub(s.waitingSince) < time.Second {
		return ""
	}
	progress := "was back in service"
	switch group.Payload(s.enabler.event()).(type) {
	case *v1.NodeAvailable:
		progress = "had become available"
	case *v1.NodeDrained:
		progress = "was drained"
	}
	return ", once " + s.enabler.event().GetNode() + " " + progress
}

func howForgotten(e *v1.NodeForgotten) string {
	if e.GetAbandoned() {
		return "after a restore, its machine turned out to run on without the group's tags"
	}
	return "after a restore, it turned out to have no machine"
}
