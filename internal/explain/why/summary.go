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

func (s *story) explanation(now time.Time) *v1.Explanation {
	if s.waiting != nil {
		s.waiting.waited, s.waiting.goesOn = s.waiting.waited+now.Sub(s.waitingSince), true
	}
	e := &v1.Explanation{Node: s.lastState, Gone: true}
	var sentences []string
	switch n := s.group.Node(s.name); {
	case n != nil:
		e.Node, e.Gone = s.group.NodeResource(n), false
		sentences, e.WaitingFor = s.present(n, now)
	case s.strayed.exists():
		sentences = s.stray(e)
	default:
		sentences = s.departure()
		if slices.ContainsFunc(s.group.Adoption.AwaitingOwner, func(left group.LeftNode) bool { return left.Name == s.name }) {
			e.WaitingFor = []*v1.Wait{wait{code: group.WaitNodeLeftToOwner, what: "its owner", advice: group.AdviceForOwner}.proto(s.name)}
		}
	}
	e.Summary = strings.Join(slices.DeleteFunc(sentences, func(text string) bool { return text == "" }), ". ") + "."
	e.Steps = s.chain.told()
	return e
}

// relied returns a reason's words, and sees to it that a long story has not left out its events.
func (s *story) relied(r reason) string {
	s.cite(r.facts...)
	return r.text
}

func (s *story) departure() []string {
	when := "It left the group at " + moment(s.ending.at())
	switch e := group.Payload(s.ending.event()).(type) {
	case *v1.NodeDeleted:
		return []string{s.name + " was deleted because " + s.relied(s.retired), s.drainTrouble(), when, s.successor}
	case *v1.NodeAbandoned:
		return []string{s.name + " runs on without a group because " + s.relied(s.because(s.released)), when}
	case *v1.NodeLeftToOwner:
		return []string{s.name + " was drained and left to its owner because " + s.relied(s.retired), s.drainTrouble(), when, s.successor}
	case *v1.NodeForgotten:
		return []string{s.name + " is forgotten: " + howForgotten(e), "The part of the log that said why is lost"}
	default:
		return []string{s.name + " had no machine left when " + s.ending.clause(s.name), when}
	}
}

func (s *story) drainTrouble() string {
	switch {
	case s.timedOut.GetDeletesPods() && s.blocker != nil:
		return fmt.Sprintf("Its drain timed out, and Drover deleted %s (%s)", group.Plural(s.timedOut.GetRemainingPods(), "pod"), heldPod(s.blocker))
	case s.timedOut.GetDeletesPods():
		return "Its drain timed out, and Drover deleted " + group.Plural(s.timedOut.GetRemainingPods(), "pod")
	case s.blocker != nil && s.drainFor >= time.Minute:
		return fmt.Sprintf("Its drain took %s (%s)", lasting(s.drainFor), heldPod(s.blocker))
	default:
		return ""
	}
}

func heldPod(blocker *v1.DrainBlocked) string {
	if blocker.GetKind() == v1.DrainBlocked_KUBERNETES_ERROR {
		return describe(blocker)
	}
	return strings.Replace(describe(blocker), " is ", " was ", 1)
}

func (s *story) stray(e *v1.Explanation) []string {
	g := s.group
	if e.Node == nil {
		e.Node = &v1.Node{Name: s.name, GroupId: g.ID, GroupName: g.Name}
	}
	e.Node.Reason = group.Describe(s.strayed.event())
	sentences := []string{s.name + " was a stray machine with the tags of group " + g.Name}
	i := slices.IndexFunc(g.Strays, func(stray group.Stray) bool { return stray.Name == s.name })
	switch cleared := s.strayed.event().GetStrayMachineCleared(); {
	case i >= 0:
		w := wait{code: "StrayMachine", what: "the sweep, which deletes it after a grace period, as it has no Node", advice: "remove its tags to keep it"}
		if g.OnHold() {
			w = s.hold()
		} else if g.Strays[i].HasNode {
			w.what, w.advice = "you, as Drover never deletes a stray that has a Node", "drain and delete it by hand if it is not wanted"
		}
		e.Gone, e.WaitingFor = false, []*v1.Wait{w.proto(s.name)}
		sentences = []string{fmt.Sprintf("%s is a stray: a machine with the tags of group %s, and none of its nodes", s.name, g.Name), "It waits for " + w.what}
	case cleared.GetSwept():
		sentences[0] = fmt.Sprintf("%s was deleted by the sweep because it had the tags of group %s, was none of its nodes, and had no Node", s.name, g.Name)
	case cleared != nil:
		sentences[0] += ", and went away by other means than Drover's"
	default:
		sentences[0] += ", and has not been seen since the restore"
	}
	if s.ending.exists() {
		sentences = append(sentences, "Before that, "+s.departure()[0])
	}
	return sentences
}

// present explains a node that is still in its group.
func (s *story) present(n *group.Node, now time.Time) (sentences []string, waits []*v1.Wait) {
	held, busy := s.heldBy(n, now), s.busyWith(n)
	if held.code != "" && (n.Pending() || n.Lost() || held.code == busy.code || s.group.OnHold()) {
		busy = wait{}
	}
	for _, w := range []wait{busy, held} {
		if w.code != "" {
			waits = append(waits, w.proto(s.name))
		}
	}
	state, cause := s.state(n, now)
	if len(waits) == 0 {
		return []string{s.name + " " + state + ", and waits for nothing", cause, s.lastRestart()}, nil
	}
	first := cmp.Or(busy, held)
	answer := s.name + " " + state + ", and waits for " + first.what
	if first.blocker != "" {
		answer = s.name + " " + state + ", and is blocked: " + first.blocker
	}
	if first.code == codeTurn {
		ahead := s.ahead()
		answer, waits = answer+aheadOf(ahead), append(waits, ahead...)
	}
	return []string{answer, cause}, waits
}

func aheadOf(waits []*v1.Wait) string {
	if len(waits) == 0 {
		return ""
	}
	w := waits[0]
	if w.GetNode() == "" {
		return ", while " + tidy(w.GetMessage())
	}
	doing := map[string]string{
		"DrainBlocked": "whose drain is blocked: " + w.GetMessage(), "NodeDraining": "which is being drained", "NodeStarting": "which is starting",
		"NodeRestarting": "which is restarting", "NodeLeaving": "which is being deleted", "NodeReturning": "which is being uncordoned",
		"JoinFailing": "which fails to join", "NodeStalled": "on which the provisioner is stalled",
	}
	return ", behind " + w.GetNode() + ", " + cmp.Or(doing[w.GetCode()], "which is not available")
}

// state says what the node is now, to follow its name, and in a sentence of its own how that came about.
func (s *story) state(n *group.Node, now time.Time) (state, cause string) {
	g, own := s.group, s.causes.of(s.name)
	made := "It was made because " + s.relied(s.origin)
	if n.Adopted() {
		made = "It was adopted because " + s.origin.text
	}
	if len(s.origin.facts) > 0 && s.origin.facts[0].event().GetNodeGroupRestored() != nil {
		made = capital(s.origin.text)
	}
	switch {
	case n.Released:
		return "is to run on without a group", "It is released because " + s.relied(s.because(s.released))
	case n.Retired():
		return drainingOr("is on its way out", n, now), "It was retired because " + s.relied(s.retired)
	case n.Restarting():
		return drainingOr("is being restarted", n, now), "It has to restart because " + s.relied(s.restarted)
	case n.MachineLost():
		return "is lost", capital(howLost(n))
	case n.Health.Repair != nil:
		return "is due for repair (" + fault(n) + ")", ""
	case n.Failure != "":
		return "failed to start (" + tidy(n.Failure) + ")", made
	case n.Pending():
		return "has no machine yet", made
	case n.Draining():
		return drainingOr("is being emptied", n, now), "It is to be held back as a spare for maintenance"
	case !n.EverAvailable:
		return "has been starting" + since(n.CreatedAt, now), made
	case !n.Healthy():
		return "has been unhealthy" + since(n.Health.Since, now) + " (" + n.Health.Reason + ")", ""
	case !n.Ready && !g.OnHold():
		return "has not been ready" + since(s.notReadyAt, now) + aside(n.NotReadyReason), ""
	case g.Deleting():
		return "is to be deleted", "It has to go because " + s.relied(s.because(s.causes.deleted))
	case n.Unneeded:
		return "is to be removed", "It has to go because " + s.relied(s.because(own.unneeded))
	case n.ReplacementRequested:
		return "is to be replaced", "It has to go because " + s.relied(s.because(own.named))
	case g.Outdated(n):
		return "is to be replaced", "It is outdated because " + s.relied(s.whyOutdated(n))
	case n.MaintenancePending():
		return "is to be maintained", "It needs that because " + s.relied(s.because(own.maintained))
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
	return "has been draining for " + lasting(now.Sub(n.Drain.StartedAt))
}

func (s *story) lastRestart() string {
	if s.restartedAt.IsZero() {
		return ""
	}
	return "It was last restarted at " + moment(s.restartedAt) + " because " + s.relied(s.restarted)
}
