package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *story) explanation(now time.Time) *v1.Explanation {
	if s.waiting != nil {
		s.waiting.waited, s.waiting.ongoing = s.waiting.waited+now.Sub(s.waitingSince), true
	}
	e := &v1.Explanation{Node: s.lastState, Gone: true}
	var sentences []string
	var waits []group.Wait
	switch n := s.group.Node(s.name); {
	case n != nil:
		e.Node, e.Gone = s.group.NodeResource(n), false
		sentences, waits = s.currentSummary(n, now)
	case s.strayEvent.exists():
		sentences, waits = s.straySummary(e)
	default:
		sentences = s.goneSummary()
		if slices.ContainsFunc(s.group.Adoption.AwaitingOwner, func(left group.LeftNode) bool { return left.Name == s.name }) {
			waits = append(waits, s.group.Wait(group.WaitNodeLeftToOwner, &group.Node{Name: s.name}))
		}
		if s.group.FindFinalizing(s.name) >= 0 {
			waits = append(waits, s.group.Wait(group.WaitNodeFinalizer, &group.Node{Name: s.name}))
			sentences = append(sentences, "It "+waitsFor(waits[0]))
		}
		if s.group.Watch.MoveOf(s.name).Drained() {
			w := s.group.Wait(group.WaitWorkloads, nil)
			waits, sentences = append(waits, w), append(sentences, "Its replacement still "+waitsFor(w))
		}
	}
	for _, w := range waits {
		e.WaitingFor = append(e.WaitingFor, w.Proto())
	}
	AddToSummary(e, sentences...)
	e.Steps = s.steps.toProto()
	return e
}

// AddToSummary appends the sentences that are not empty, each with a full stop.
func AddToSummary(e *v1.Explanation, sentences ...string) {
	for _, sentence := range sentences {
		if sentence != "" {
			e.SummarySentences = append(e.SummarySentences, sentence+".")
		}
	}
	e.Summary = strings.Join(e.GetSummarySentences(), " ")
}

// citeReason returns a reason's text, and adds back the steps of its events if a long story has left them out.
func (s *story) citeReason(r reason) string {
	s.cite(r.events...)
	return r.text
}

func (s *story) goneSummary() []string {
	when := "It left the group at " + s.last.formatTime(s.leftGroup.at())
	switch e := group.Payload(s.leftGroup.event()).(type) {
	case *v1.NodeDeleted:
		return []string{s.name + " was deleted because " + s.citeReason(s.retired), s.drainTrouble(), s.dataLoss(), when, s.successor}
	case *v1.NodeAbandoned:
		return []string{s.name + " runs on without a group because " + s.citeReason(s.because(s.released)), when}
	case *v1.NodeLeftToOwner:
		return []string{s.name + " was drained and left to its owner because " + s.citeReason(s.retired), s.drainTrouble(), when, s.successor}
	case *v1.NodeForgotten:
		return []string{s.name + " is forgotten: " + howForgotten(e), "The part of the log that said why is lost"}
	default:
		return []string{s.name + " had no machine left when " + s.leftGroup.clause(s.name), when}
	}
}

func (s *story) dataLoss() string {
	if len(s.lostVolumes) == 0 {
		return ""
	}
	return "Its machine took with it the " + group.DescribeVolumes(s.lostVolumes[0], len(s.lostVolumes))
}

func (s *story) drainTrouble() string {
	blocker := inParens(group.DescribeBlocker(s.blocker, "was"))
	switch {
	case s.timedOut.GetDeletesPods():
		return "Its drain timed out, and Drover deleted " + group.Plural(s.timedOut.GetRemainingPods(), "pod") + blocker
	case s.blocker != nil && s.drainTook >= time.Minute:
		return "Its drain took " + group.RoughDuration(s.drainTook) + blocker
	default:
		return ""
	}
}

func (s *story) straySummary(e *v1.Explanation) (sentences []string, waits []group.Wait) {
	g := s.group
	if e.Node == nil {
		e.Node = &v1.Node{Name: s.name, GroupId: g.ID, GroupName: g.Name}
	}
	e.Node.Reason = group.Describe(s.strayEvent.event())
	sentences = []string{s.name + " was a stray machine with the tags of group " + g.Name}
	switch cleared := s.strayEvent.event().GetStrayMachineCleared(); {
	case slices.ContainsFunc(g.Strays, func(stray group.Stray) bool { return stray.Name == s.name }):
		machine := &group.Node{Name: s.name}
		w := g.Wait(group.WaitStrayMachine, machine)
		if g.OnHold() {
			w, _ = s.blockedBy(machine, s.last.at())
		}
		e.Gone, waits = false, []group.Wait{w}
		sentences = []string{fmt.Sprintf("%s is a stray: a machine with the tags of group %s, and none of its nodes", s.name, g.Name), "It " + waitsFor(w)}
	case cleared.GetSwept():
		sentences[0] = fmt.Sprintf("%s was deleted by the sweep because it had the tags of group %s, was none of its nodes, and had no Node", s.name, g.Name)
	case cleared != nil:
		sentences[0] += ", and went away by other means than Drover's"
	default:
		sentences[0] += ", and has not been seen since the restore"
	}
	if s.leftGroup.exists() {
		sentences = append(sentences, "Before that, "+s.goneSummary()[0])
	}
	return sentences, waits
}

// currentSummary explains a node that is still in its group.
func (s *story) currentSummary(n *group.Node, now time.Time) (sentences []string, waits []group.Wait) {
	state, cause := s.state(n, now)
	if waits = s.waitsOf(n, now); len(waits) == 0 {
		return []string{s.name + " " + state + ", and waits for nothing", whyNotScaledIn(s.group, n), cause, s.lastRestart(), s.ageLimit(n)}, nil
	}
	answer := s.name + " " + state + ", and " + waitsFor(waits[0])
	if ahead := s.waitsAhead(); waits[0].Code == group.WaitTurn && len(ahead) > 0 {
		if waits = append(waits, ahead...); ahead[0].Node == "" {
			answer += ", while " + ahead[0].Cause
		} else {
			answer += ", behind " + ahead[0].Node + ", which " + waitsFor(ahead[0])
		}
	}
	return []string{answer, cause}, waits
}

// whyNotScaledIn is for a node that waits for nothing. It is empty unless the group is autoscaled.
func whyNotScaledIn(g *group.Group, n *group.Node) string {
	switch mode := g.Spec.GetAutoscaling().GetMode(); {
	case !g.Autoscaled() || !n.Available():
		return ""
	case mode != v1.NodeGroupAutoscalingSpec_ON:
		return "The autoscaler removes no node, because autoscaling.mode is " + mode.String()
	case !g.ScalesIn() && int64(g.MinNodeCount()) > g.Spec.GetAutoscaling().GetMinNodeCount():
		return fmt.Sprint("The autoscaler removes no node, because one of autoscaling.schedules holds the minimum at ", g.MinNodeCount())
	case !g.ScalesIn():
		return "The autoscaler removes no node, because the group is at min_node_count"
	case n.StaysBecause != "":
		return "It is little used, and stays because " + n.StaysBecause
	default:
		return "The autoscaler keeps it until it has been " + g.DescribeScaleIn()
	}
}

// ageLimit is for a node that waits for nothing. It is empty unless the group has a max_node_age.
func (s *story) ageLimit(n *group.Node) string {
	switch at := s.group.ExpiresAt(n); {
	case at.IsZero() || !n.Active():
		return ""
	case n.Expired:
		return "It has " + reachedAge(s.group) + ", and stays for its local volumes or its do-not-disrupt"
	default:
		return "It reaches its share of maintenance.max_node_age at " + s.last.formatTime(at)
	}
}

// state returns the node's state, to follow its name, and a sentence about how it got there.
func (s *story) state(n *group.Node, now time.Time) (state, cause string) {
	g, own := s.group, s.causes.of(s.name)
	made := group.Join("It was made because "+s.citeReason(s.origin), ". ", s.choice)
	if n.Adopted() {
		made = "It was adopted because " + s.origin.text
	}
	if len(s.origin.events) > 0 && s.origin.events[0].event().GetNodeGroupRestored() != nil {
		made = capitalize(s.origin.text)
	}
	switch {
	case n.Released:
		return "is to run on without a group", "It is released because " + s.citeReason(s.because(s.released))
	case n.Retired():
		return drainingOr("is on its way out", n, now), "It was retired because " + s.citeReason(s.retired)
	case n.Restarting():
		return drainingOr("is being restarted", n, now), "It has to restart because " + s.citeReason(s.restarted)
	case n.MachineLost():
		return "is lost", capitalize(howLost(n))
	case n.PreemptionAnnounced():
		return "is about to be preempted", capitalize(s.citeReason(s.because(s.causes.of(s.name).loss)))
	case n.Health.Repair != nil:
		return "is due for repair (" + repairReason(n) + ")", ""
	case n.Failure != "":
		return "failed to start (" + n.Failure + ")", made
	case n.Pending():
		return "has no machine yet", made
	case n.Draining():
		return drainingOr("is being emptied", n, now), "It is to be held back as a spare for maintenance"
	case !n.EverAvailable:
		return "has been starting" + elapsed(" for %s", n.CreatedAt, now), made
	case !n.Healthy():
		return "has been unhealthy" + elapsed(" for %s", n.Health.Since, now) + " (" + n.Health.Reason + ")", ""
	case !n.Ready && !g.OnHold():
		return "has not been ready" + elapsed(" for %s", s.notReadyAt, now) + inParens(n.NotReadyReason), ""
	case g.Deleting():
		return "is to be deleted", "It has to go because " + s.citeReason(s.because(s.causes.deleted))
	case n.Unneeded:
		return "is to be removed", "It has to go because " + s.citeReason(s.because(own.unneeded))
	case n.RemovalRequested:
		return "is to be removed", "It has to go because " + s.citeReason(s.because(own.replacement))
	case n.ReplacementRequested:
		return "is to be replaced", "It has to go because " + s.citeReason(s.because(own.replacement))
	case g.Outdated(n):
		return "is to be replaced", "It is outdated because " + s.citeReason(s.whyOutdated(n))
	case n.Expired && g.Stale(n):
		return "is to be replaced", "It has " + reachedAge(g)
	case g.Swap.Takes(n.Name) && g.Swap.Unconfirmed():
		return "is to be swapped", made
	case n.MaintenancePending():
		return "is to be maintained", "It needs that because " + s.citeReason(s.because(own.maintenance))
	case n.Spare:
		return "is held back as an empty spare for maintenance", made
	case n.Uncordoning:
		return "stays after all", made
	case !n.Ready:
		return "is not known to be ready", made
	case s.predecessor != "":
		return "is in service", made + ". It took over from " + s.predecessor
	default:
		return "is in service", made
	}
}

func drainingOr(otherwise string, n *group.Node, now time.Time) string {
	if !n.Draining() || !n.Drain.Started() || now.Sub(n.Drain.StartedAt) < time.Second {
		return otherwise
	}
	return "has been draining for " + group.RoughDuration(now.Sub(n.Drain.StartedAt))
}

func (s *story) lastRestart() string {
	if s.restartedAt.IsZero() {
		return ""
	}
	return "It was last restarted at " + s.last.formatTime(s.restartedAt) + " because " + s.citeReason(s.restarted)
}
