package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Swap is the group's part in moving the pods of some nodes to others. Its new nodes come first. Once the autoscaler has confirmed
// it, the old ones go as in a scale-in, which is called off for a pod that must stay or finds no room.
type Swap struct {
	*v1.SwapStarted

	StartedAt time.Time
	// Requested counts the new nodes that have been requested.
	Requested    int
	Confirmation *v1.SwapConfirmed
	ConfirmedAt  time.Time
	// CalledOff says why one of the old nodes stays after all.
	CalledOff string
}

// FailedSwaps counts the swaps in a row that were given up for another reason than a shortage.
type FailedSwaps struct {
	Count   int
	LastAt  time.Time
	Failure string
}

// Unconfirmed reports whether there is a swap, and its old nodes still serve.
func (s *Swap) Unconfirmed() bool { return s != nil && s.Confirmation == nil }

// Unrequested returns the offerings of the new nodes that are yet to be requested. The swap may be nil.
func (s *Swap) Unrequested() []*v1.Offering {
	if s == nil {
		return nil
	}
	return s.GetOfferings()[min(s.Requested, len(s.GetOfferings())):]
}

// Takes reports whether there is a swap, and the node is one of its old ones.
func (s *Swap) Takes(node string) bool { return s != nil && slices.Contains(s.GetNodes(), node) }

// Wanted is how many nodes the group keeps now: its target, and what a swap has above or below that.
func (g *Group) Wanted() int {
	switch s := g.Swap; {
	case s.Unconfirmed():
		return g.Target() + int(s.GetSurge())
	case s != nil && s.GetDeletesFirst():
		return g.Target() - g.Count(func(n *Node) bool { return n.Unneeded && !n.Drain.Done })
	default:
		return g.Target()
	}
}

// MaySwap reports whether the autoscaler may swap any of the group's nodes, in its present mode.
func (g *Group) MaySwap() bool {
	if g.Spec.GetAutoscaling() != nil {
		return g.Autoscaled() && g.Spec.GetAutoscaling().GetMode() == v1.NodeGroupAutoscalingSpec_ON
	}
	return g.Mixed() && !g.Deleting() && !g.OnHold() && !g.Adopting()
}

// NextSwapAt returns the end of the pause after swaps that were given up.
func (g *Group) NextSwapAt() time.Time {
	if g.FailedSwaps.Count == 0 {
		return time.Time{}
	}
	return g.FailedSwaps.LastAt.Add(ExponentialBackoff(g.OutOfStockDelay(), max(24*time.Hour, g.OutOfStockDelay()), g.FailedSwaps.Count-1))
}

// SwapDeadline returns when a swap that is not confirmed by then is given up.
func (g *Group) SwapDeadline() time.Time {
	deadline := g.Swap.StartedAt.Add(2*g.Strategy.StartupTimeout + g.Strategy.MinReady)
	for _, hook := range g.Spec.GetHooks() {
		if hook.GetWhen() == v1.Hook_BEFORE_READY {
			deadline = deadline.Add(HookTimeout(hook))
		}
	}
	return deadline
}

// SwapHasItsNodes reports whether all of the swap's new nodes are available.
func (g *Group) SwapHasItsNodes() bool {
	return g.Count(func(n *Node) bool { return n.ForSwap && (n.Available() || n.SpareReady()) }) >= len(g.Swap.GetOfferings())
}

// TargetOnConfirmation returns what the target becomes when the swap is confirmed.
func (g *Group) TargetOnConfirmation() int {
	if g.Swap.GetDeletesFirst() {
		return g.Target()
	}
	return g.Wanted() - len(g.Swap.GetNodes())
}

func (d *Draft) editSwap(change func(*Swap)) {
	edited := *d.Swap
	change(&edited)
	d.Swap = &edited
}

func (s *Swap) raise() int {
	if s.GetDeletesFirst() {
		return 0
	}
	return len(s.GetOfferings()) - int(s.GetSurge())
}

func (d *Draft) swapStarted(e *v1.SwapStarted) error {
	swap := &Swap{SwapStarted: e, StartedAt: d.now}
	target := d.Target() + swap.raise()
	if d.Swap != nil || !d.MaySwap() || swap.raise() < 0 || target > d.MaxNodeCount() {
		return errors.New("the group has a swap already, may have none, or has no room for its nodes")
	}
	d.forgetSwapNodes()
	d.setTarget(target)
	d.Swap, d.Reconciling = swap, true
	return nil
}

func (d *Draft) swapConfirmed(e *v1.SwapConfirmed) error {
	if !d.Swap.Unconfirmed() || d.TargetOnConfirmation() < d.MinNodeCount() || d.TargetOnConfirmation() > d.MaxNodeCount() {
		return errors.New("no swap waits for that, or the target would not end between min and max")
	}
	if err := d.markUnneeded(d.Swap.GetNodes(), e.GetEmptyNodes()); err != nil {
		return err
	}
	d.setTarget(d.TargetOnConfirmation())
	d.editSwap(func(s *Swap) { s.Confirmation, s.ConfirmedAt = e, d.now })
	return nil
}

func (d *Draft) swapEnded(e *v1.SwapEnded) error {
	if d.Swap == nil || e.GetFailure() == "" && d.Swap.Unconfirmed() {
		return errors.New("the group has no swap, or it is not done")
	}
	// A shortage has a pause of its own, which holds up no other swap.
	short := slices.ContainsFunc(d.Swap.GetOfferings(), func(o *v1.Offering) bool { return d.PassesOver(OfferingOf(o), &Deadlines{Now: d.now}) != nil })
	if e.GetFailure() == "" {
		d.FailedSwaps = FailedSwaps{}
	} else if !short {
		d.FailedSwaps = FailedSwaps{d.FailedSwaps.Count + 1, d.now, e.GetFailure()}
	}
	d.dropSwap()
	return nil
}

// dropSwap gives back what an unconfirmed swap has added. A new node that is available may have pods by now, so it keeps its
// place in the target until the autoscaler finds it unneeded. The others keep ForSwap, by which the scale-in takes them first.
func (d *Draft) dropSwap() {
	swap := d.Swap
	if d.Swap = nil; !swap.Unconfirmed() {
		if d.Surplus == 0 {
			d.forgetSwapNodes()
		}
		return
	}
	added := d.Select(func(n *Node) bool { return n.ForSwap && n.Active() && !n.Lost() })
	kept := 0
	for _, n := range added {
		if n.EverAvailable && kept < swap.raise() {
			kept++
			d.edit(n, func(n *Node) { n.ForSwap, n.UnusedAt = false, d.now })
		}
	}
	d.setTarget(d.Target() - swap.raise() + kept)
	d.Surplus += len(added) - kept
}

func (d *Draft) forgetSwapNodes() {
	for _, n := range d.Select(func(n *Node) bool { return n.ForSwap }) {
		d.edit(n, func(n *Node) { n.ForSwap = false })
	}
}

// removalCalledOff gives the node its place back. If a swap's new node has taken that, the new one has to go.
func (d *Draft) removalCalledOff(n *Node, reason string) {
	if n.Retired() {
		n.cancelDrain()
	}
	n.Retirement, n.Unneeded, n.Excess, n.Findings.Empty = v1.NodeRetired_REASON_UNSPECIFIED, false, false, false
	before := d.Target()
	if d.setTarget(before + 1); !d.Swap.Takes(n.Name) {
		return
	}
	if d.Target() == before && !d.Swap.GetDeletesFirst() {
		d.Surplus++
	}
	d.editSwap(func(s *Swap) { s.CalledOff = cmp.Or(s.CalledOff, n.Name+" stays, because "+reason) })
}

// DescribeSwap says what a swap does in this group, and why.
func DescribeSwap(e *v1.SwapStarted) string {
	var added []string
	for _, o := range e.GetOfferings() {
		added = append(added, OfferingOf(o).String())
	}
	old, others := SomeOf(e.GetNodes(), len(e.GetNodes()), shownNames), SomeOf(e.GetOtherGroups(), len(e.GetOtherGroups()), shownNames)
	text := cmp.Or(old, "nodes of "+others)
	switch {
	case len(added) > 0:
		text += " for " + SomeOf(added, len(added), shownNames)
	case others != "":
		text += " for nodes of " + others
	default:
		text += " for room on other nodes"
	}
	purpose := map[v1.SwapStarted_Reason]string{
		v1.SwapStarted_CONSOLIDATION: "to pay less", v1.SwapStarted_PREEMPTIBLE: "to go back to preemptible machines", v1.SwapStarted_BALANCE: "to balance the zones",
		v1.SwapStarted_ROOM: "to make room for pending pods",
	}[e.GetReason()]
	return Join(fmt.Sprintf("%s, %s; it moves %s", text, purpose, Plural(e.GetPodCount(), "pod")), ", and ", DescribeSaving(e.GetSaving()))
}

// DescribeSaving returns a clause such as "saves 0.42 an hour", or "" if nothing changes.
func DescribeSaving(s *v1.Saving) string {
	size := Size{s.GetVcpus(), s.GetMemoryGibibytes(), s.GetGpus()}
	switch {
	case s.GetPerHour() > 0:
		return fmt.Sprintf("saves %.4g an hour", s.GetPerHour())
	case s.GetPerHour() < 0:
		return fmt.Sprintf("costs %.4g more an hour", -s.GetPerHour())
	case size.Weight() > 0:
		return "saves " + size.String()
	case size.Weight() < 0:
		return "adds " + Size{}.Plus(size, -1).String()
	default:
		return ""
	}
}

func fillSwapWait(w *Wait, g *Group, _ *Node) {
	w.Detail = DescribeSwap(g.Swap.SwapStarted)
	if w.Cause = "the autoscaler swaps " + w.Detail; g.Swap.Unconfirmed() {
		w.Until = g.SwapDeadline()
	}
}

func fillSwapBackoffWait(w *Wait, g *Group, _ *Node) {
	w.Detail = g.FailedSwaps.Failure
	w.Cause, w.Until = "the last swap was given up, because "+w.Detail, g.NextSwapAt()
}
