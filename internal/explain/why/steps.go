package why

import (
	"cmp"
	"fmt"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// addOwnStep adds the step for an event about the node itself, which was just applied to g.
func (s *story) addOwnStep(g *group.Group, ch change) {
	if key, text, detail := s.repeatableStep(g, ch); text != "" {
		s.steps.add(ch.logEvent, group.TypeOf(ch.event())+" "+key, text, detail)
	} else if text := cmp.Or(s.startupStep(g, ch), s.inServiceStep(g, ch), s.removalStep(g, ch), s.safeguardStep(ch)); text != "" {
		s.steps.add(ch.logEvent, "", text, "")
	}
}

// repeatableStep is for the events that may come again and again. Those of one type and key are merged.
func (s *story) repeatableStep(g *group.Group, ch change) (key, text, detail string) {
	n, now := ch.before, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.MachineFailed:
		return e.GetClass().String(), capitalize(group.ProviderFailure(e.GetClass()).Cause), e.GetMessage()
	case *v1.NodeStalled:
		return "", "Stalled", e.GetReason()
	case *v1.JoinFailureSeen:
		return "", "Its machine reported", e.GetOutput()
	case *v1.NodeNotReady:
		if n.Ready || s.notReadyAt.IsZero() {
			s.notReadyAt = now
		}
		if !n.EverAvailable {
			return e.GetReason(), "Not ready yet", e.GetReason()
		}
		return "", "Not ready", e.GetReason()
	case *v1.NodeReady:
		if (g.OnHold() || n.Adopted()) && n.ReadySince.IsZero() {
			return "restored", "Seen to be ready", ""
		}
		if n.ReadySince.IsZero() {
			return "first", "Became ready", ""
		}
		return "", "Ready again", ""
	case *v1.MachineMissing, *v1.MachineFound:
		return "", capitalize(group.Describe(ch.event())), ""
	case *v1.NodeUnhealthy:
		return "", "Unhealthy", e.GetReason()
	case *v1.NodeHealthy:
		return "", "Healthy again", ""
	case *v1.RepairBraked:
		return "", "Held by the repair brake", e.GetReason()
	case *v1.BrakeLifted:
		return "", "The repair brake let go", ""
	case *v1.RemovalBlocked:
		if e.GetReason() != "" {
			return "", "Little used, and kept", e.GetReason()
		}
		return "", "", ""
	case *v1.SchedulingChanged, *v1.HookStalled:
		return "", capitalize(group.Describe(ch.event())), ""
	case *v1.NodeInspected:
		if found := group.FindingsOf(e); found.Protects() || found.Held || n.Findings.Protects() {
			return fmt.Sprint(found.Protects()), "Inspected", "it " + group.Describe(ch.event())
		}
		return "", "", ""
	case *v1.StrayMachineFound:
		if s.strayEvent = ch.logEvent; e.GetHasNode() {
			return "with", "Found as a stray machine that has a Node", ""
		}
		return "without", "Found as a stray machine without a Node", ""
	case *v1.DrainBlocked:
		if g.Node(s.name).Drain.EvictionBlocked() {
			s.blocker = e
			return e.GetKind().String() + e.GetBudget(), "Drain blocked", group.Describe(ch.event())
		}
		return e.GetKind().String(), "Drain waited", group.Describe(ch.event())
	default:
		return "", "", ""
	}
}

// startupStep is for the events of a node's start.
func (s *story) startupStep(g *group.Group, ch change) string {
	n, now := ch.before, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.NodeRequested:
		return s.requestStep(g, ch, e)
	case *v1.MachineAdopted:
		s.setOrigin(reason{"Drover found its machine after a restore, and adopted it", []logEvent{s.causes.restore}})
		return fmt.Sprintf("Adopted at revision %d: the log lacked its machine %s, which had joined at %s", e.GetRevision(), e.GetProviderId(), ch.formatTime(e.GetJoinedAt().AsTime()))
	case *v1.NodeAdopted:
		origin := s.because(s.causes.selectorChange)
		if g.OnHold() {
			origin = reason{"Drover found after a restore that the group had adopted it", []logEvent{s.causes.restore}}
		}
		s.setOrigin(origin)
		return fmt.Sprintf("Adopted as it was, at revision %d; it had joined at %s", e.GetRevision(), ch.formatTime(e.GetJoinedAt().AsTime()))
	case *v1.MachineCreated:
		return "Machine " + e.GetProviderId() + " created" + elapsed(" after %s", n.RequestedAt, now)
	case *v1.NodeJoined:
		return "Joined the cluster" + elapsed(" %s later", n.CreatedAt, now)
	case *v1.NodeAvailable:
		text := "Available"
		if s.steps.removeLast("NodeReady first", now) {
			text = "Ready and available"
		}
		if g.OnHold() {
			return text
		}
		return text + elapsed(", %s after its request", n.RequestedAt, now)
	case *v1.NodeFailed:
		return "Failed to start: " + e.GetReason()
	case *v1.StrayMachineCleared:
		s.strayEvent = ch.logEvent
		return capitalize(group.Describe(ch.event()))
	default:
		return ""
	}
}

func (s *story) setOrigin(origin reason) {
	s.origin, s.leftGroup, s.strayEvent = origin, logEvent{}, logEvent{}
	s.cite(origin.events...)
}

// inServiceStep is for what happens to a node that remains in its group.
func (s *story) inServiceStep(g *group.Group, ch change) string {
	n, now := ch.before, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.ReplacementRequested, *v1.RemovalRequested, *v1.MaintenanceRequested, *v1.MaintenanceScheduled, *v1.PreemptionAnnounced:
		return ch.sentence(s.name)
	case *v1.MachineIdentified, *v1.OwnerTookOver:
		return capitalize(group.Describe(ch.event()))
	case *v1.MaintenanceCancelled:
		return "The provider withdrew its notice of maintenance"
	case *v1.NodeOutdated:
		s.outdated = s.whyWanted()
		s.cite(s.outdated.events...)
		return outdatedStep(g, n, e)
	case *v1.NodeExpired:
		return capitalize(reachedAge(g)) + elapsed(", %s after its request", n.RequestedAt, now)
	case *v1.NodeKept:
		s.cite(s.causes.wanted, s.causes.retried)
		return keptStep(g, n)
	case *v1.NodeRelabeled:
		s.cite(s.causes.relabeled)
		return "Got the group's labels and taints, in place"
	case *v1.MachineLost:
		return capitalize(howLost(g.Node(s.name)))
	case *v1.RepairDue:
		return "Due for repair: " + repairReason(g.Node(s.name))
	case *v1.RestartRequested:
		s.restarted, s.restartedAt, s.blocker, s.timedOut = s.because(s.causes.of(s.name).maintenance), time.Time{}, nil, nil
		if e.GetRepair() {
			s.restarted = reason{text: "it needed repair: " + repairReason(n)}
			return "To be drained and restarted, for repair"
		}
		return "To be drained and restarted, for maintenance" + s.afterTurn()
	case *v1.MachineRestarted:
		s.restartedAt = now
		return "Machine restarted"
	case *v1.NodeRestarted:
		return "Back from its restart" + elapsed(" after %s", n.Restart.At, now)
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

// removalStep is for the events of a node's drain and its end.
func (s *story) removalStep(g *group.Group, ch change) string {
	n, now := ch.before, ch.at()
	switch e := group.Payload(ch.event()).(type) {
	case *v1.NodeRetired:
		s.retired, s.successor, s.blocker, s.timedOut = s.whyRetired(g, ch), "", nil, nil
		s.cite(s.retired.events...)
		return "Retired (" + ch.retirementLabel() + ")" + s.afterTurn()
	case *v1.DrainStarted:
		if n.Drain.Done {
			return "Drain started again, because its cordon was gone"
		}
		return "Cordoned, and its drain started"
	case *v1.RemovalConfirmed:
		return "Checked again under the cordon: none of its pods had to stay"
	case *v1.DrainTimedOut:
		if s.timedOut = e; e.GetDeletesPods() {
			return fmt.Sprintf("Drain timed out%s, so Drover deleted the %s that remained", elapsed(" after %s", n.Drain.StartedAt, now), group.Plural(e.GetRemainingPods(), "pod"))
		}
		return fmt.Sprintf("Drain timed out%s with %s left, and none was deleted", elapsed(" after %s", n.Drain.StartedAt, now), group.Plural(e.GetRemainingPods(), "pod"))
	case *v1.NodeDrained:
		if n.Drain.Started() {
			s.drainTook = now.Sub(n.Drain.StartedAt)
		}
		s.lostVolumes = e.GetLocalVolumes()
		return group.Join("Drained"+elapsed(" after %s", n.Drain.StartedAt, now), ": ", group.DrainNote(e))
	case *v1.MachineDeleted:
		return "Machine deleted"
	case *v1.NodeDeleted:
		if n.Pending() {
			return "Left the group, without ever having had a machine"
		}
		if len(e.GetFinalizers()) > 0 {
			return "It " + group.Describe(ch.event())
		}
		if n.Adopted() {
			return "Left the group and the cluster"
		}
		return "Left the group and the cluster, " + group.RoughDuration(now.Sub(n.RequestedAt)) + " after its request"
	case *v1.NodeLeftToOwner:
		return "Left the group; Drover deleted neither its machine nor its Node"
	case *v1.NodeReleased:
		if s.released = s.causes.deleted; !g.Deleting() {
			s.released = s.causes.selectorChange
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

// safeguardStep is for the events by which Drover keeps the node's workloads safe.
func (s *story) safeguardStep(ch change) string {
	switch text := group.Describe(ch.event()); group.Payload(ch.event()).(type) {
	case *v1.WorkloadsMoving, *v1.WorkloadsRecovered, *v1.BudgetsWaived, *v1.HookStarted, *v1.HookFinished, *v1.VolumesDetached, *v1.LeftoversDeleted, *v1.NodeFinalized:
		return capitalize(text)
	case *v1.ReadyHooksPassed, *v1.LoadBalancersNotified:
		return "It " + text
	default:
		return ""
	}
}

// afterTurn names the other node whose progress ended this node's wait for its turn, if it had to wait.
func (s *story) afterTurn() string {
	if s.waiting == nil || s.waiting.key != string(group.WaitTurn) || !s.otherProgress.exists() || s.otherProgress.at().Sub(s.waitingSince) < time.Second {
		return ""
	}
	progress := "was back in service"
	switch group.Payload(s.otherProgress.event()).(type) {
	case *v1.NodeAvailable:
		progress = "had become available"
	case *v1.NodeDrained:
		progress = "was drained"
	}
	return ", once " + s.otherProgress.event().GetNode() + " " + progress
}

func howForgotten(e *v1.NodeForgotten) string {
	if e.GetAbandoned() {
		return "after a restore, its machine turned out to run on without the group's tags"
	}
	return "after a restore, it turned out to have no machine"
}
