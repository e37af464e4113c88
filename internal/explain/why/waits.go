package why

import (
	"slices"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
)

const shownOthers = 5

// blockedBy returns what keeps Drover from acting on the node, if anything, and the event that began that wait if
// there is one. Work that is under way on the node itself is Group.NodeWait.
func (s *story) blockedBy(n *group.Node, now time.Time) (group.Wait, logEvent) {
	g, scheduler := s.group, rollout.NewExplainer(s.group, now)
	var code group.WaitCode
	var cause logEvent
	// An expired node that something keeps is not stale, and waits for nothing.
	held := g.Outdated(n) || n.Expired && g.Stale(n)
	switch {
	case g.OnHold() && g.HasWait(group.WaitRestored):
		code, cause = group.WaitRestored, s.causes.restore
	case g.OnHold():
		code, cause = group.WaitSurvey, s.causes.restore
	case n.Active() && g.AdoptionWait() != nil:
		code, cause = group.WaitCode(g.AdoptionWait().GetCode()), s.causes.selectorChange
	case g.Braked(n):
		code = group.WaitRepairBraked
	case g.NodeWait(n).Code == group.WaitLocalVolume, g.NodeWait(n).Code == group.WaitDoNotDisrupt:
		return g.NodeWait(n), logEvent{}
	case n.AwaitsMachine() && g.BackoffOf(n.Offering) != nil:
		return providerWait(g, g.BackoffOf(n.Offering), n), logEvent{}
	case n.AwaitsMachine() && g.HasWait(group.WaitTenancyPending):
		code = group.WaitTenancyPending
	case n.Lost() && scheduler.AwaitsRestart(n):
		return g.RestartTurn(n), logEvent{}
	case !n.Active() || n.Restarting() || n.Uncordoning || !n.EverAvailable || n.Lost():
		// Some service is at work on it, or is about to be.
	case g.Halt == nil && scheduler.AwaitsWorkloads(n):
		code = group.WaitWorkloads
	case g.Claim != nil && (g.Target() == 0 || n.Unneeded || scheduler.Due(n) || scheduler.AwaitsRestart(n)):
		code = group.WaitDisruptionLimit
	case g.Target() == 0 || n.Unneeded:
		return g.DrainTurn(n), logEvent{}
	case scheduler.Due(n) && backoffAhead(g, n) != nil:
		return providerWait(g, backoffAhead(g, n), n), logEvent{}
	case scheduler.Due(n):
		code = group.WaitTurn
	case scheduler.AwaitsRestart(n):
		return g.RestartTurn(n), logEvent{}
	case n.ReplacementRequested || g.Halt != nil && (g.Outdated(n) && !g.RollingBack() || held && !g.Outdated(n)):
		code, cause = group.WaitRolloutHalted, s.causes.halt
	case held && g.Paused:
		w, pause := g.Wait(group.WaitRolloutPaused, n), s.causes.pause
		if pause.exists() {
			w.Detail = pause.who() + " paused the rollout at " + pause.formatTime(pause.at())
		} else if s.causes.restore.exists() {
			w.Detail = "the restore turned a halt into a pause"
		}
		return w, pause
	case g.Frozen && (held || n.MaintenanceNotice != nil):
		code, cause = group.WaitClusterFrozen, s.causes.freeze
	case held:
		code = group.WaitMaintenanceWindow
	case g.Swap.Takes(n.Name) && g.Swap.Unconfirmed():
		code, cause = group.WaitSwap, s.causes.swap
	case n.MaintenancePending():
		code = group.WaitMaintenanceScheduled
	}
	return g.Wait(code, n), cause
}

// waitsOf returns what the node waits for, starting with the wait that best answers the question.
func (s *story) waitsOf(n *group.Node, now time.Time) []group.Wait {
	blocker, _ := s.blockedBy(n, now)
	waits := []group.Wait{s.group.NodeWait(n), blocker}
	if n.Pending() || n.Lost() || s.group.OnHold() || waits[0].Code == group.WaitMaintenanceScheduled {
		slices.Reverse(waits)
	}
	waits = slices.CompactFunc(waits, func(a, b group.Wait) bool { return a.Code == b.Code })
	return slices.DeleteFunc(waits, func(w group.Wait) bool { return w.Code == "" })
}

// waitsAhead returns the waits of the other nodes and the failures that use up the budget, the most pressing first.
func (s *story) waitsAhead() []group.Wait {
	waits := slices.DeleteFunc(s.group.ListWaits(), func(w group.Wait) bool {
		usesNoBudget := w.Code == group.WaitMaintenanceScheduled || w.Code == group.WaitNodeRelabeling || w.Code == group.WaitNodeLeftToOwner ||
			w.Code == group.WaitNodeFinalizer || w.Code == group.WaitLocalVolume || w.Code == group.WaitDoNotDisrupt
		return w.Code != group.WaitNodesFailing && w.Code != group.WaitWorkloads && (w.Node == "" || w.Node == s.name || usesNoBudget)
	})
	return waits[:min(len(waits), shownOthers)]
}

func waitsFor(w group.Wait) string { return "waits for " + w.Subject + inParens(w.Detail) }
