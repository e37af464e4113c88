package why

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	codeTurn    = "Turn"
	shownOthers = 5
)

// wait is one thing that holds the node. Its code is that of status.waiting_for, where status has one for it.
type wait struct {
	code string
	// what follows "waits for".
	what, advice string
	// brief stands for what in a step, where the step before it has told the rest.
	brief string
	// blocker is what it runs into, if that says more than what.
	blocker string
	until   time.Time
	cause   fact
}

func (w wait) proto(node string) *v1.Wait {
	message := &v1.Wait{Code: w.code, Node: node, Message: cmp.Or(w.blocker, w.what)}
	if w.advice != "" {
		message.Message += "; " + w.advice
	}
	if !w.until.IsZero() {
		message.Until = timestamppb.New(w.until)
	}
	return message
}

// heldBy returns what the node waits for that none of its own events tell, or the zero wait.
func (s *story) heldBy(n *group.Node, now time.Time) wait {
	g := s.group
	switch {
	case g.OnHold():
		return s.hold()
	case n.Active() && g.AdoptionWait() != nil:
		open := g.AdoptionWait()
		return wait{code: open.GetCode(), what: "the adoption (" + open.GetMessage() + ")", brief: "the end of the adoption", cause: s.causes.selected}
	case g.Braked(n):
		advice := "look at the network and the control plane, or override the brake with `drover replace " + n.Name + "`"
		return wait{code: "RepairBraked", what: "the repair brake to let go (" + n.Health.Brake + ")", brief: "the repair brake", advice: advice}
	case n.AwaitsMachine() && g.Backoff != nil:
		return provider(g.Backoff, "its machine")
	case n.AwaitsMachine() && (g.TenancyPending() || g.TenancyError != ""):
		return wait{code: "TenancyPending", what: "the cluster to enforce the group's tenancy" + aside(g.TenancyError), advice: "if it lasts, check the provisioner's permissions"}
	case !n.Active() || n.Restarting() || n.Uncordoning || !n.EverAvailable && !n.Lost():
		return wait{}
	case n.Lost() && g.RestartMayRepair(n):
		return restartTurn(g)
	case n.Lost():
		return wait{}
	case g.Deleting() || n.Unneeded:
		return wait{code: codeTurn, what: "its turn to be drained"}
	default:
		return s.beforeReplacement(n, now)
	}
}

func (s *story) hold() wait {
	w := wait{code: "Restored", what: "the end of the hold after a restore", cause: s.causes.onHold}
	if w.advice = "it ends once Drover has looked at every machine"; !s.group.Hold.Answered {
		w.advice = fmt.Sprintf("apply the group's current file, look at `drover describe %s`, and run `drover rollout resume %[1]s`", s.group.Name)
	}
	return w
}

func (s *story) beforeReplacement(n *group.Node, now time.Time) wait {
	g, outdated := s.group, s.group.Outdated(n)
	var forcedAt time.Time
	if n.MaintenancePending() {
		forcedAt = g.MaintenanceClock()(n)
	}
	maintained := n.MaintenancePending() && mayBeMaintained(g, n, forcedAt, now)
	resume := "`drover rollout resume " + g.Name
	switch {
	case namedNow(g, n) || outdated && !g.RolloutSuspended() || maintained && g.MaintainsByReplacing(n):
		return budget(g)
	case maintained:
		return restartTurn(g)
	case n.ReplacementRequested || outdated && g.Halt != nil && !g.RollingBack():
		advice := fmt.Sprintf("correct the spec, or run `drover rollout undo %s` or %s`", g.Name, resume)
		what := "the rollout, which halted because " + tidy(g.Halt.GetMessage())
		return wait{code: "RolloutHalted", what: what, brief: "the end of the halt", advice: advice, cause: s.causes.halted}
	case outdated && g.Paused && s.causes.paused.exists():
		what := "the rollout, which " + s.causes.paused.who() + " paused at " + moment(s.causes.paused.at())
		return wait{code: "RolloutPaused", what: what, brief: "the end of the pause", advice: "run " + resume + "`", cause: s.causes.paused}
	case outdated && g.Paused:
		return wait{code: "RolloutPaused", what: "the rollout, whose halt the restore turned into a pause", advice: "run " + resume + "`"}
	case outdated:
		return wait{code: "MaintenanceWindow", what: "the maintenance window", advice: resume + " --now` goes ahead outside it", until: g.WindowOpensAt}
	case n.MaintenanceNotice != nil:
		until := group.Earlier(forcedAt, g.Window.NextOpen(now))
		return wait{code: "MaintenanceScheduled", what: "the maintenance window", advice: "`drover maintain " + n.Name + "` starts now", until: until}
	case n.MaintenancePending():
		return wait{code: "MaintenanceScheduled", what: "the time of its maintenance", advice: "`drover maintain " + n.Name + "` starts now", until: forcedAt}
	default:
		return wait{}
	}
}

func restartTurn(g *group.Group) wait {
	return wait{code: codeTurn, what: fmt.Sprintf("its turn to restart (%d at a time)", g.RestartLimit())}
}

func budget(g *group.Group) wait {
	if g.Backoff != nil {
		return provider(g.Backoff, "a new node")
	}
	surge, unavailable := g.Strategy.Limits(g.Target())
	what := fmt.Sprintf("its turn under max_surge %d and max_unavailable %d", surge, unavailable)
	return wait{code: codeTurn, what: what, advice: "raise either to go faster"}
}

func provider(b *group.Backoff, machine string) wait {
	w := wait{code: "ProviderError", what: "the provider to create ", advice: "Drover keeps trying; if it lasts, check the provider", until: b.RetryAt}
	switch b.Class {
	case v1.MachineFailed_QUOTA:
		w.code, w.what, w.advice = "QuotaExceeded", "quota for ", "raise the quota, or in a rollout set max_unavailable above 0 so that it deletes first"
	case v1.MachineFailed_NO_CAPACITY:
		w.code, w.what, w.advice = "NoCapacity", "the provider to have capacity for ", "Drover keeps trying; another preset or zone may help"
	}
	w.what += machine + aside(b.Message)
	return w
}

// busyWith returns what the node waits for in its own work, or the zero wait.
func (s *story) busyWith(n *group.Node) wait {
	// Status shows only the first nodes of each kind.
	alone := s.group.WithNodes([]*group.Node{n})
	alone.Hold = nil
	waits := alone.Waits()
	i := slices.IndexFunc(waits, func(w *v1.Wait) bool { return w.GetNode() == n.Name })
	if i < 0 {
		return wait{}
	}
	w := wait{code: waits[i].GetCode()}
	if until := waits[i].GetUntil(); until != nil {
		w.until = until.AsTime()
	}
	switch w.code {
	case "DrainBlocked":
		w.blocker, w.advice = describe(n.Drain.Blocker), s.adviceOnBlocker(n, w.until)
	case "NodeDraining":
		if w.what = "its pods to leave"; n.Drain.Blocker != nil {
			w.what += aside(describe(n.Drain.Blocker))
		} else if !n.Drain.Started() {
			w.what = "the drainer to start"
		}
	case "NodeStalled":
		w.what, w.advice = "the provisioner, which is stalled ("+n.Stall+")", "Drover keeps trying; if it lasts, check the provider and the cluster"
	case "NodeRestarting":
		w.what = "its machine to restart and be ready again"
	case "NodeNotReady", "NodeUnhealthy":
		w.what, w.advice = "its recovery or its repair", "look at its machine, or run `drover replace "+n.Name+"`"
		if n.Lost() {
			w.what, w.advice = "the scheduler to replace it", ""
		} else if n.Healthy() {
			w.what = "its recovery, as it matches no repair rule"
		}
	case "NodeStarting":
		w.what = startupStep(n)
	case "JoinFailing":
		w.what, w.advice = startupStep(n)+" (its machine reported: "+n.JoinFailure+")", "correct the image, the user data or the kubelet's settings"
	case group.WaitNodeIdentifying:
		w.what = "the provider to look for its machine"
	case "NodeReturning":
		w.what = "Drover's cordon to be lifted"
	case "NodeLeaving":
		w.what = "the provisioner to remove it"
	case "NodeRelabeling":
		w.what = "the group's new labels and taints"
	default:
		return wait{}
	}
	return w
}

func describe(blocker *v1.DrainBlocked) string { return group.Describe(group.NewEvent("", blocker)) }

func (s *story) adviceOnBlocker(n *group.Node, deadline time.Time) string {
	var advice string
	switch n.Drain.Blocker.GetKind() {
	case v1.DrainBlocked_BUDGET:
		advice = "give the workload more ready replicas or relax the budget"
	case v1.DrainBlocked_DO_NOT_DISRUPT:
		advice = "let the pod finish or remove the annotation"
	default:
		return "Drover keeps trying; if it lasts, check the cluster and the drainer's permissions"
	}
	switch {
	case s.group.Deleting():
		return advice + "; `drover delete " + s.group.Name + " --force` deletes the pod"
	case deadline.IsZero() && n.Health.Repair != nil:
		return advice + ", or set auto_repair.drain_timeout"
	case deadline.IsZero() && !n.Drain.TimedOut:
		return advice + ", or set strategy.drain_timeout"
	default:
		return advice
	}
}

func startupStep(n *group.Node) string {
	switch {
	case n.Pending():
		return "the provider to create its machine"
	case !n.Joined:
		return "its machine to join the cluster"
	case !n.Ready || !n.Healthy():
		return "its Node to be fit for pods" + aside(cmp.Or(n.NotReadyReason, n.Health.Reason))
	default:
		return "min_ready to pass"
	}
}

// ahead returns what status says of the other nodes and failures that use up the budget, the most pressing first.
func (s *story) ahead() []*v1.Wait {
	waits := slices.DeleteFunc(s.group.Waits(), func(w *v1.Wait) bool {
		code := w.GetCode()
		return code != "NodesFailing" && (w.GetNode() == "" || w.GetNode() == s.name || code == "MaintenanceScheduled" || code == "NodeRelabeling")
	})
	return waits[:min(len(waits), shownOthers)]
}
