package plan

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// horizon bounds an extrapolation.
const horizon = 20 * 365 * 24 * time.Hour

// forecast sums up a run that has ended.
func (r *run) forecast() *v1.Forecast {
	t := &r.stats
	f := &v1.Forecast{
		StartsAt: timestamppb.New(r.Now), TargetNodeCount: int64(r.g.Target()), WindowWait: durationpb.New(t.windowWait),
		PeakMachineCount: int64(t.peak), FewestAvailableNodeCount: int64(t.fewest),
		RelabeledNodeCount: int64(t.relabeled), RestartedNodeCount: int64(t.restarted),
	}
	rest := r.remainingNodes()
	f.Nodes = r.plannedNodes()
	f.Blockers, f.BlockerCount = r.cluster.blockers.report(r.g.Strategy.DrainTimeout), int64(len(r.cluster.blockers))
	end := t.movedAt
	if f.Outcome, f.Reason = r.outcome(rest); t.cutShort {
		end = r.extrapolate(f, rest)
	}
	if !end.IsZero() {
		f.EndsAt, f.Duration = timestamppb.New(end), durationpb.New(end.Sub(r.Now))
	}

	for _, n := range f.GetNodes() {
		switch {
		case n.GetGoneAt() == nil && !f.GetExtrapolated():
		case n.GetAction() == v1.PlannedNode_REMOVE:
			f.RemovedNodeCount++
		default:
			f.ReplacedNodeCount++
		}
	}
	had, has := 0, min(r.g.Count(func(n *group.Node) bool { return n.Active() && n.HasMachine() }), r.g.Target())
	if r.Before != nil {
		had = min(r.Before.Count((*group.Node).HasMachine), r.Before.Target())
	}
	// What the change adopts is not added.
	for _, n := range r.After.Select((*group.Node).Adopted) {
		if r.Before == nil || r.Before.Node(n.Name) == nil {
			had++
		}
	}
	if f.GetExtrapolated() {
		has = r.g.Target()
	}
	f.AddedNodeCount = int64(max(0, has-had))
	r.foreseeCost(f)
	return f
}

// remaining is the nodes that were yet to go when the run ended.
type remaining struct {
	replaced, removed int
	// held counts the nodes whose drains are blocked, by what comes of the block.
	held map[v1.Blocker_Effect]int
}

func (r *run) remainingNodes() remaining {
	left := remaining{held: map[v1.Blocker_Effect]int{}}
	stale := func(n *group.Node) bool { return !r.g.IsCurrent(n) || n.ReplacementRequested || r.g.ReplacesForAge(n) }
	if r.g.Adopting() {
		return left
	}
	nodes := slices.Clone(r.g.Nodes)
	slices.SortFunc(nodes, func(a, b *group.Node) int {
		if stale(a) == stale(b) {
			return group.ByAge(a, b)
		} else if stale(a) {
			return -1
		}
		return 1
	})
	surplus := r.g.Surplus
	for _, n := range nodes {
		reason := n.Retirement
		switch {
		case n.Retired():
		case r.g.Deleting():
			reason = v1.NodeRetired_GROUP_DELETED
		case surplus > 0:
			surplus, reason = surplus-1, v1.NodeRetired_SCALE_IN
		case stale(n):
			reason = v1.NodeRetired_OUTDATED
		case n.Draining():
			r.cluster.foresee(n, reason)
			continue
		default:
			continue
		}
		if r.stats.leaving[n.Name] == nil {
			r.stats.order = append(r.stats.order, n.Name)
			r.stats.leaving[n.Name] = &v1.PlannedNode{Name: n.Name, Action: r.actionOn(n.Name, reason)}
		}
		if r.actionOn(n.Name, reason) == v1.PlannedNode_REMOVE {
			left.removed++
		} else {
			left.replaced++
		}
		left.held[r.cluster.foresee(n, reason)]++
	}
	return left
}

// plannedNodes leaves out those that the run made itself, and those that turned out to stay.
func (r *run) plannedNodes() (nodes []*v1.PlannedNode) {
	pods := map[string]int64{}
	for _, p := range cmp.Or(r.Workloads, &Workloads{}).Pods {
		if p.DeletedAt.IsZero() {
			pods[p.Node]++
		}
	}
	for _, name := range r.stats.order {
		planned := r.stats.leaving[name]
		stays := !r.busy() && r.g.Halt == nil && planned.GetGoneAt() == nil
		if r.After.Node(name) != nil && !stays {
			planned.PodCount = pods[name]
			nodes = append(nodes, planned)
		}
	}
	return nodes
}

func (r *run) outcome(left remaining) (v1.Forecast_Outcome, string) {
	switch g := r.g; {
	case g.OnHold():
		return v1.Forecast_WAITS, g.Waits()[0].GetMessage()
	case g.Halt != nil:
		return v1.Forecast_HALTS, g.Halt.GetMessage()
	case !r.busy():
		return v1.Forecast_COMPLETES, ""
	case r.stats.cutShort && !r.paused() && left.held[v1.Blocker_HALTS] > 0:
		return v1.Forecast_HALTS, "a drain times out"
	case left.held[v1.Blocker_WAITS_FOR_EVER] > 0 && (r.stats.cutShort && !r.paused() || g.Count((*group.Node).Draining) > 0):
		return v1.Forecast_WAITS, "a drain is blocked"
	case r.stats.cutShort:
		return v1.Forecast_UNKNOWN, "it takes more steps than a plan plays"
	case len(g.Waits()) == 0:
		return v1.Forecast_WAITS, "nodes that have reached maintenance.max_node_age can't be replaced"
	default:
		wait := g.Waits()[0]
		if wait.GetNode() != "" {
			return v1.Forecast_WAITS, wait.GetNode() + ": " + wait.GetMessage()
		}
		return v1.Forecast_WAITS, wait.GetMessage()
	}
}

// extrapolate takes the rest of the nodes at the pace of those that have gone, and returns the end if that can be done.
// A scale-in's pace says nothing of the rollout that follows it.
func (r *run) extrapolate(f *v1.Forecast, left remaining) time.Time {
	t, count := &r.stats, left.replaced+left.removed
	gone := t.last.count - t.first.count
	if f.GetOutcome() != v1.Forecast_UNKNOWN || gone == 0 || left.replaced > 0 && (left.removed > 0 || r.paused()) || count == 0 {
		return time.Time{}
	}
	surge, unavailable := r.g.Strategy.Limits(r.g.PeakTarget)
	moreTimeouts := float64(left.held[v1.Blocker_PODS_DELETED]) - float64(t.timeouts*count)/float64(t.departures)
	work := float64(t.last.openTime-t.first.openTime)*float64(count)/float64(gone) +
		max(0, moreTimeouts)*float64(r.g.Strategy.DrainTimeout)/float64(surge+unavailable)
	if work > float64(horizon) {
		return time.Time{}
	}
	end, closed, remaining := t.last.at, time.Duration(0), time.Duration(work)
	for w := r.g.Window; w != nil && left.replaced > 0 && !r.g.IgnoresWindow; {
		opens := w.NextOpen(end)
		open := w.MayClose(opens).Sub(opens)
		if end, closed = opens, closed+opens.Sub(end); remaining <= open {
			break
		}
		if end, remaining = end.Add(open), remaining-open; end.Sub(r.Now) > horizon {
			return time.Time{}
		}
	}
	f.Outcome, f.Reason, f.Extrapolated, f.WindowWait = v1.Forecast_COMPLETES, "", true, durationpb.New(t.windowWait+closed)
	return end.Add(remaining)
}
