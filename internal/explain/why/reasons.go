package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *story) because(f logEvent) reason {
	if !f.exists() {
		return reason{text: "of something that the log does not show"}
	}
	return reason{f.clause(s.name), []logEvent{f}}
}

// becauseOfAll lists the first few causes, for when the log doesn't say which of them led to this node.
func becauseOfAll(events []logEvent, words func(logEvent) string) reason {
	shown := slices.Clone(events[:min(len(events), shownNames)])
	clauses := make([]string, len(shown))
	for i, f := range shown {
		clauses[i] = words(f)
	}
	text := strings.Join(clauses, ", and ")
	if more := len(events) - len(shown); more > 0 {
		text += ", and " + fmt.Sprint(more) + " more like that"
	}
	return reason{text, shown}
}

// whyBelowTarget says what left the group below its target.
func (s *story) whyBelowTarget() reason {
	var events []logEvent
	for _, v := range s.causes.vacancies {
		events = append(events, v.logEvent)
	}
	if len(events) == 0 {
		return reason{text: "the group was below its target"}
	}
	return s.whyVacant(events)
}

func (s *story) whyVacant(events []logEvent) reason {
	short := becauseOfAll(events, func(f logEvent) string { return f.sizeClause(s.name) })
	outdated := func(f logEvent) bool { return f.event().GetNodeRetired().GetReason() == v1.NodeRetired_OUTDATED }
	if wanted := s.causes.wanted; slices.ContainsFunc(short.events, outdated) && wanted.commit.GetVersion() <= short.events[0].commit.GetVersion() {
		short.text, short.events = short.text+" after "+wanted.clause(s.name), append(short.events, wanted)
	}
	return short
}

// whySurge says what made other nodes due for replacement.
func (s *story) whySurge(g *group.Group, now time.Time) reason {
	scheduler := rollout.NewExplainer(g, now)
	return s.whyDue(g, g.Select(func(n *group.Node) bool { return n.Active() && scheduler.Due(n) }), now)
}

// whyDue says what made these nodes due for replacement.
func (s *story) whyDue(g *group.Group, due []*group.Node, now time.Time) reason {
	var events []logEvent
	scheduler := rollout.NewExplainer(g, now)
	if i := slices.IndexFunc(due, g.Outdated); i >= 0 && !g.RolloutSuspended() {
		cause := s.causes.wanted
		// A later change that only adds a zone or an alternative is not what has outdated the node.
		if own := s.causes.of(due[i].Name).outdated; own.exists() && g.Mixed() {
			cause = own
		}
		events = append(events, cause)
	}
	for _, n := range due {
		if g.KeepsBroken(n) {
			broken := s.because(s.causes.of(n.Name).loss)
			if broken.text = n.Name + " was broken, and was kept for its local volumes"; n.PreemptionAnnounced() {
				broken.text = n.Name + " was about to be preempted, and was kept for its local volumes"
			}
			return broken
		}
		if scheduler.DueByRequest(n) {
			events = append(events, s.causes.of(n.Name).replacement)
		} else if scheduler.DueForMaintenance(n) {
			events = append(events, s.causes.of(n.Name).maintenance)
		} else if scheduler.DueForAge(n) {
			events = append(events, s.causes.of(n.Name).expiry)
		}
	}
	if len(events) == 0 {
		return reason{text: "another node was to be replaced"}
	}
	return becauseOfAll(events, func(f logEvent) string { return f.clause(s.name) })
}

func (s *story) whyRetired(g *group.Group, ch change) reason {
	n, own := ch.before, s.causes.of(s.name)
	switch ch.event().GetNodeRetired().GetReason() {
	case v1.NodeRetired_OUTDATED:
		outdated := s.whyOutdated(n)
		if len(outdated.events) == 0 {
			return reason{text: "it was outdated"}
		}
		return reason{"it was outdated: " + outdated.text, outdated.events}
	case v1.NodeRetired_SCALE_IN:
		return s.whySurplus(g, ch)
	case v1.NodeRetired_EXPIRED:
		return reason{text: "it had " + reachedAge(g)}
	case v1.NodeRetired_GROUP_DELETED:
		return s.because(s.causes.deleted)
	case v1.NodeRetired_REPLACED:
		return s.because(own.replacement)
	case v1.NodeRetired_MAINTENANCE:
		return s.because(own.maintenance)
	case v1.NodeRetired_FAILED_TO_START:
		return reason{text: "it failed to start: " + n.Failure}
	case v1.NodeRetired_MACHINE_LOST:
		return reason{text: howLost(n)}
	case v1.NodeRetired_PREEMPTION:
		return s.because(own.loss)
	case v1.NodeRetired_REPAIR:
		text := "it needed repair: " + repairReason(n)
		if n.Health.Repair.GetAction() == v1.Repair_RESTART && !n.RepairedAt.IsZero() {
			text += ", " + group.RoughDuration(n.Health.RepairAt.Sub(n.RepairedAt)) + " after it was last restarted for repair"
		}
		return reason{text: text}
	default:
		if ch.noUse != "" {
			return reason{text: ch.noUse}
		}
		return s.whyWithdrawn(g, n)
	}
}

func reachedAge(g *group.Group) string {
	return "reached its share of maintenance.max_node_age" + inParens(group.RoughDuration(g.Spec.GetMaintenance().GetMaxNodeAge().AsDuration()))
}

// whyOutdated also works before the scheduler has recorded NodeOutdated.
func (s *story) whyOutdated(n *group.Node) reason {
	if n.OutdatedRecorded {
		return s.outdated
	}
	return s.whyWanted()
}

// whyWanted says why the group wants its nodes at the revision that they are moving to.
func (s *story) whyWanted() reason {
	wanted := s.because(s.causes.wanted)
	if retried := s.causes.retried; retried.exists() {
		return reason{wanted.text + ", and its roll-back ended when " + retried.clause(s.name), append(wanted.events, retried)}
	}
	return wanted
}

func (s *story) whySurplus(g *group.Group, ch change) reason {
	switch shrank := s.causes.shrank; {
	case ch.before.RemovalRequested:
		return s.because(s.causes.of(s.name).replacement)
	case ch.before.Unneeded:
		return s.because(s.causes.of(s.name).unneeded)
	case ch.before.ForSwap && (g.Swap == nil || g.Swap.CalledOff != ""):
		return s.whyGivenBack(g)
	case ch.surplus > 0 && shrank.exists():
		return reason{shrank.sizeClause(s.name), []logEvent{shrank}}
	default:
		return reason{text: fmt.Sprintf("the group had %s and a target of %d", group.Plural(s.causes.live, "node"), ch.newTarget)}
	}
}

func (s *story) whyWithdrawn(g *group.Group, n *group.Node) reason {
	cause := cmp.Or(s.causes.retried, s.causes.wanted)
	switch building := g.RevisionForNewNodes().Number; {
	case g.Makes(g.RevisionForNewNodes().Revision, n):
		cause = s.causes.relabeled
	case g.Halt != nil:
		cause = s.causes.halt
	case building != g.WantedRevision():
		return reason{text: fmt.Sprintf("it had no machine yet, and a rollout that is held makes nodes of revision %d", building)}
	}
	return reason{"it had no machine yet when " + cause.clause(s.name), []logEvent{cause}}
}

// repairReason names the condition that made the node's repair due, and how long it lasted.
func repairReason(n *group.Node) string { return n.Health.Repair.GetReason() }

func howLost(n *group.Node) string {
	switch {
	case n.Preempted:
		return "the provider preempted its machine"
	case n.Machine == group.MachineStopped:
		return "its machine was stopped, and not by Drover"
	default:
		return "its machine vanished at the provider, and Drover had not deleted it"
	}
}
