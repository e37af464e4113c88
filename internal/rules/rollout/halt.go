package rollout

import (
	"cmp"
	"fmt"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const defaultFailuresToHalt = 3

// haltIfFailing halts the rollout of a revision that the provider calls invalid, or whose nodes keep failing while none
// is available. A revision that the group has long run on is not rolled back: the fault is then elsewhere.
func (p *planner) haltIfFailing() {
	current := p.Current()
	if p.Halt != nil || p.Deleting() || current.Proven && !p.RollingOut {
		return
	}
	halt := &v1.Halt{}
	switch failures := current.Failures; {
	case failures.Invalid:
		halt.Reason = v1.Halt_REVISION_INVALID
		halt.Message = fmt.Sprintf("the provider calls revision %d invalid: %s", current.Number, failures.Last)
	case failures.Count >= int(cmp.Or(p.Thresholds.GetFailuresToHalt(), defaultFailuresToHalt)) &&
		!p.Any(func(n *group.Node) bool { return p.IsCurrent(n) && n.Available() && !n.Adopted() }):
		halt.Reason = v1.Halt_NODES_FAILED
		halt.Message = fmt.Sprintf("%d nodes of revision %d failed to start and none is available (the last: %s)",
			failures.Count, current.Number, failures.Last)
	default:
		return
	}
	p.halt(halt, true)
}

// halt also rolls back, if the current revision is to blame and the strategy says so.
func (p *planner) halt(halt *v1.Halt, blamesRevision bool) {
	if good := p.LastGood(); good != nil && blamesRevision && p.Strategy.RollBack {
		halt.RollBackTo = good.Number
		halt.Message += fmt.Sprintf(", so the nodes return to revision %d", good.Number)
	}
	p.emit("", &v1.RolloutHalted{Halt: halt})
}

// haltOnDrainTimeout halts a rollout whose drain ran out of time under on_drain_timeout: HALT.
func (p *planner) haltOnDrainTimeout() {
	if p.Halt != nil || p.Deleting() {
		return
	}
	if given := p.Select(p.drainTimedOutUnderHalt); len(given) > 0 {
		n := given[0]
		message := fmt.Sprintf("the drain of %s timed out", n.Name)
		if n.Drain.Blocker != nil {
			message += ": " + group.Describe(group.NewEvent(n.Name, n.Drain.Blocker))
		}
		p.emit("", &v1.RolloutHalted{Halt: &v1.Halt{Reason: v1.Halt_DRAIN_TIMED_OUT, Message: message}})
	}
}

// drainTimedOutUnderHalt reports whether a replacement's drain has timed out and may delete no pod.
func (p *planner) drainTimedOutUnderHalt(n *group.Node) bool {
	replacement := n.Retirement == v1.NodeRetired_OUTDATED || n.Retirement == v1.NodeRetired_REPLACED || n.Retirement == v1.NodeRetired_EXPIRED
	return replacement && n.DrainCancelable() && p.Stale(n) && !n.Lost() && n.Drain.TimedOut && !n.Drain.DeletesPods && p.Strategy.HaltOnDrainTimeout
}
