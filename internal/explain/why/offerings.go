package why

import (
	"fmt"
	"slices"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// requestStep sets the node's origin, and returns the step of its request.
func (s *story) requestStep(g *group.Group, ch change, e *v1.NodeRequested) string {
	text := fmt.Sprint("Requested at revision ", e.GetRevision())
	if s.choice = ""; e.GetOffering() != nil {
		text += " as " + group.OfferingOf(e.GetOffering()).String()
		s.choice = whyOffering(e)
	}
	old, vacated := g.Node(e.GetReplaces()), s.causes.vacancyOf(e.GetReplaces())
	switch {
	case e.GetReason() == v1.NodeRequested_SWAP:
		s.setOrigin(s.because(s.causes.swap))
		text += ", for a swap"
	case old != nil && old.Active():
		s.setOrigin(s.whyDue(g, []*group.Node{old}, ch.at()))
		text += ", so that " + old.Name + " could go"
	case vacated.exists():
		s.setOrigin(s.whyVacant([]logEvent{vacated}))
		text += ", in place of " + e.GetReplaces()
	case e.GetReason() == v1.NodeRequested_SURGE:
		s.setOrigin(s.whySurge(g, ch.at()))
		text += fmt.Sprintf(", above the target of %d, so that another node could go", ch.newTarget)
	default:
		s.setOrigin(s.whyBelowTarget())
		text += fmt.Sprintf(", to bring the group to its target of %d", ch.newTarget)
	}
	return group.Join(text, ". ", s.choice)
}

// whyOffering returns a sentence, or "" for an offering that was simply the next in turn.
func whyOffering(e *v1.NodeRequested) string {
	switch {
	case e.GetChoice() != "":
		return "It is " + e.GetChoice()
	case e.GetTie() == v1.NodeRequested_ZONE:
		return "It is in zone " + e.GetOffering().GetZone() + " because the volumes of its predecessor's pods are there"
	case e.GetTie() == v1.NodeRequested_OFFERING:
		return "The autoscaler chose that machine for the pods"
	default:
		return ""
	}
}

// outdatedStep names what the group no longer has, if the revisions differ in nothing else.
func outdatedStep(g *group.Group, n *group.Node, e *v1.NodeOutdated) string {
	own, wanted := g.Revision(e.GetRevision()), g.Revision(e.GetWantedRevision())
	switch {
	case own == nil || wanted == nil || group.FamilyOf(own.Revision) != group.FamilyOf(wanted.Revision):
	case group.TypeIndex(wanted.Revision, n.Offering) < 0:
		return fmt.Sprintf("Marked outdated: it is a %s machine, and revision %d has none of that type", n.Offering.In(""), wanted.Number)
	case n.Offering.Zone != "" && !slices.Contains(group.ZonesOf(wanted.Revision), n.Offering.Zone):
		return fmt.Sprintf("Marked outdated: it is in zone %s, which revision %d doesn't have", n.Offering.Zone, wanted.Number)
	}
	return fmt.Sprintf("Marked outdated: it has revision %d, and the group wants %d", e.GetRevision(), e.GetWantedRevision())
}

func keptStep(g *group.Group, n *group.Node) string {
	if wanted := g.WantedRevision(); wanted != n.Revision && g.Makes(g.Revision(wanted).Revision, n) {
		return fmt.Sprintf("No longer outdated: revision %d makes nodes like it", wanted)
	}
	return fmt.Sprintf("No longer outdated: the group is back at its revision %d", n.Revision)
}

// superseded reports whether a request is for a machine that the group no longer builds.
func superseded(g *group.Group, n *group.Node) bool {
	return n.Pending() && (!g.Makes(g.RevisionForNewNodes().Revision, n) || n.CreateFailures > 0 && n.Metadata != g.Metadata)
}

// whyNoUse says why a mixed group withdraws a node, from the state before it does. It returns "" for a superseded one.
func whyNoUse(g *group.Group, n *group.Node, ch change) string {
	if superseded(g, n) {
		return ""
	}
	scheduler, old := rollout.NewExplainer(g, ch.at()), g.PredecessorOf(n)
	var refusal string
	if g.Refused(n) {
		refusal = "the provider had refused " + n.Offering.String() + inParens(g.BackoffOf(n.Offering).Message)
		if old == nil || !slices.Contains(scheduler.WithoutFallback(), n) {
			return refusal + ", and the group had another zone or type to try"
		}
	}
	if old == nil {
		return ""
	}
	const surge = ", and another node needed the surge"
	switch meant := "it was meant to take over from " + old.Name; {
	case g.Keeps(old):
		return meant + ", which had to stay" + surge
	case !scheduler.Due(old) || g.Braked(old):
		return meant + ", whose replacement was held" + surge
	case refusal != "":
		return refusal + surge
	default:
		return meant + ", whose pods have volumes in zone " + old.Offering.Zone
	}
}

// whyGivenBack is for a swap's new node that goes again.
func (s *story) whyGivenBack(g *group.Group) reason {
	if g.Swap != nil && g.Swap.CalledOff != "" {
		return reason{text: "the swap that it was made for was called off: " + g.Swap.CalledOff}
	}
	end := s.causes.swapEnd
	if failure := end.event().GetSwapEnded().GetFailure(); failure != "" {
		return reason{"the swap that it was made for was given up: " + failure, []logEvent{end}}
	}
	return reason{"the swap that it was made for was called off when " + end.clause(s.name), []logEvent{end}}
}

// providerWait words the wait for one offering. The group's own is about the first that has failed in that way.
func providerWait(g *group.Group, backoff *group.Backoff, n *group.Node) group.Wait {
	only := *g
	only.Backoffs = []group.Backoff{*backoff}
	return only.Wait(group.ProviderFailure(backoff.Class).Code, n)
}

// backoffAhead returns the backoff that keeps a due node from its turn, or nil. In a mixed group, that of another place may not.
func backoffAhead(g *group.Group, n *group.Node) *group.Backoff {
	switch successor := g.SuccessorOf(n); {
	case successor != nil && !successor.AwaitsMachine(), len(g.Backoffs) == 0:
		return nil
	case successor != nil:
		return g.BackoffOf(successor.Offering)
	default:
		return &g.Backoffs[0]
	}
}
