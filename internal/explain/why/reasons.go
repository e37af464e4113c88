package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *story) because(f fact) reason {
	if !f.exists() {
		return reason{text: "of something that the log does not show"}
	}
	return reason{f.clause(s.name), []fact{f}}
}

// becauseOfAll names the first of several causes, where the log doesn't say which of them a node answers.
func becauseOfAll(facts []fact, words func(fact) string) reason {
	shown := slices.Clone(facts[:min(len(facts), shownNames)])
	clauses := make([]string, len(shown))
	for i, f := range shown {
		clauses[i] = words(f)
	}
	text := strings.Join(clauses, ", and ")
	if more := len(facts) - len(shown); more > 0 {
		text += ", and " + fmt.Sprint(more) + " more like that"
	}
	return reason{text, shown}
}

// whyShort says what left the group below its target.
func (s *story) whyShort() reason {
	var facts []fact
	for _, v := range s.causes.vacancies {
		facts = append(facts, v.fact)
	}
	if len(facts) == 0 {
		return reason{text: "the group was below its target"}
	}
	short := becauseOfAll(facts, func(f fact) string { return f.sizeClause(s.name) })
	outdated := func(f fact) bool { return f.event().GetNodeRetired().GetReason() == v1.NodeRetired_OUTDATED }
	if wanted := s.causes.wanted; slices.ContainsFunc(short.facts, outdated) && wanted.commit.GetVersion() <= short.facts[0].commit.GetVersion() {
		short.text, short.facts = short.text+" after "+wanted.clause(s.name), append(short.facts, wanted)
	}
	return short
}

// whySurge says what made other nodes due for replacement.
func (s *story) whySurge(g *group.Group, now time.Time) reason {
	var facts []fact
	if !g.RolloutSuspended() && g.Any(func(n *group.Node) bool { return n.Active() && g.Outdated(n) }) {
		facts = append(facts, s.causes.wanted)
	}
	forcedAt := g.MaintenanceClock()
	for _, n := range g.Select((*group.Node).Active) {
		if namedNow(g, n) {
			facts = append(facts, s.causes.of(n.Name).named)
		} else if g.MaintainsByReplacing(n) && n.MaintenancePending() && mayBeMaintained(g, n, forcedAt(n), now) {
			facts = append(facts, s.causes.of(n.Name).maintained)
		}
	}
	if len(facts) == 0 {
		return reason{text: "another node was to be replaced"}
	}
	return becauseOfAll(facts, func(f fact) string { return f.clause(s.name) })
}

// namedNow reports whether a user's request to replace the node stands, and no halt has called it off.
func namedNow(g *group.Group, n *group.Node) bool {
	return n.ReplacementRequested && (!n.ReplacementDeferred || g.Halt == nil)
}

func mayBeMaintained(g *group.Group, n *group.Node, forcedAt, now time.Time) bool {
	return n.MaintenanceNotice != nil && g.Window.NextOpen(now).Equal(now) || !forcedAt.IsZero() && !now.Before(forcedAt)
}

func (s *story) whyRetired(g *group.Group, ch change) reason {
	n, own := ch.was, s.causes.of(s.name)
	switch ch.event().GetNodeRetired().GetReason() {
	case v1.NodeRetired_OUTDATED:
		outdated := s.whyOutdated(n)
		return reason{"it was outdated: " + outdated.text, outdated.facts}
	case v1.NodeRetired_SCALE_IN:
		return s.whySurplus(ch)
	case v1.NodeRetired_GROUP_DELETED:
		return s.because(s.causes.deleted)
	case v1.NodeRetired_REPLACED:
		return s.because(own.named)
	case v1.NodeRetired_MAINTENANCE:
		return s.because(own.maintained)
	case v1.NodeRetired_FAILED_TO_START:
		return reason{text: "it failed to start: " + tidy(n.Failure)}
	case v1.NodeRetired_MACHINE_LOST:
		return reason{text: howLost(n)}
	case v1.NodeRetired_REPAIR:
		text := "it needed repair: " + fault(n)
		if n.Health.Repair.GetAction() == v1.Repair_RESTART && !n.RepairedAt.IsZero() {
			text += ", " + lasting(n.Health.RepairAt.Sub(n.RepairedAt)) + " after it was last restarted for repair"
		}
		return reason{text: text}
	default:
		return s.whyWithdrawn(g, n)
	}
}

// whyOutdated also answers for a node that the scheduler has yet to mark.
func (s *story) whyOutdated(n *group.Node) reason {
	if n.OutdatedRecorded {
		return s.outdated
	}
	return s.whyWanted()
}

// whyWanted says why the nodes are moving to the revision that they are.
func (s *story) whyWanted() reason {
	wanted := s.because(s.causes.wanted)
	if retried := s.causes.retried; retried.exists() {
		return reason{wanted.text + ", and its roll-back ended when " + retried.clause(s.name), append(wanted.facts, retried)}
	}
	return wanted
}

func (s *story) whySurplus(ch change) reason {
	switch shrank := s.causes.shrank; {
	case ch.was.Unneeded:
		return s.because(s.causes.of(s.name).unneeded)
	case ch.surplus > 0 && shrank.exists():
		return reason{shrank.sizeClause(s.name), []fact{shrank}}
	default:
		return reason{text: fmt.Sprintf("the group had %s and a target of %d", group.Plural(s.causes.live, "node"), ch.to)}
	}
}

func (s *story) whyWithdrawn(g *group.Group, n *group.Node) reason {
	cause := cmp.Or(s.causes.retried, s.causes.wanted)
	switch building := g.RevisionForNewNodes().Number; {
	case n.Revision == building:
		cause = s.causes.relabeled
	case g.Halt != nil:
		cause = s.causes.halted
	case building != g.WantedRevision():
		return reason{text: fmt.Sprintf("it had no machine yet, and a rollout that is held makes nodes of revision %d", building)}
	}
	return reason{"it had no machine yet when " + cause.clause(s.name), []fact{cause}}
}

// fault says what made the node's repair due, and how long it was put up with.
func fault(n *group.Node) string { return tidy(n.Health.Repair.GetReason()) }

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
