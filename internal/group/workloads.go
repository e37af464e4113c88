package group

import (
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// WorkloadWatch follows the workloads that replacements have moved, until the group has converged.
type WorkloadWatch struct {
	// Baselines say how healthy each was before its pods were moved. They are sorted by name.
	Baselines []*v1.MovedWorkload
	// Moves are the replacements whose workloads have yet to recover: those that are drained in the order of their ends, then the others.
	Moves     []Move
	Unhealthy []*v1.UnhealthyWorkload
	CheckedAt time.Time
}

// Move is the pods that one node's drain moves. It outlasts the node.
type Move struct {
	Node      string
	Workloads []*v1.MovedWorkload
	DrainedAt time.Time
}

// Drained reports whether the move waits only for its workloads.
func (m Move) Drained() bool { return !m.DrainedAt.IsZero() }

// NeededReady returns how many ready pods make a workload as healthy as its baseline, now that it wants so many replicas.
func NeededReady(baseline *v1.MovedWorkload, replicas int) int {
	return int(baseline.GetReady()) - max(0, int(baseline.GetReplicas())-replicas)
}

// Replaced reports whether the node is retired so that another takes its place, although it works.
func (n *Node) Replaced() bool {
	switch n.Retirement {
	case v1.NodeRetired_OUTDATED, v1.NodeRetired_REPLACED, v1.NodeRetired_MAINTENANCE, v1.NodeRetired_EXPIRED:
		return !n.Lost()
	default:
		return false
	}
}

// WatchesWorkloadsOf reports whether the node's drain makes a move. A rollback makes none, since it must not wait for what it is to cure.
func (g *Group) WatchesWorkloadsOf(n *Node) bool {
	return g.Strategy.ChecksWorkloads && (n.Replaced() || n.RemovalOptional() && g.Swap.Takes(n.Name)) && !g.RollingBack() && !g.Deleting()
}

// MoveOf returns the node's move, or one without workloads.
func (w *WorkloadWatch) MoveOf(node string) Move {
	if i := w.indexOf(node); i >= 0 {
		return w.Moves[i]
	}
	return Move{Node: node}
}

func (w *WorkloadWatch) indexOf(node string) int {
	return slices.IndexFunc(w.Moves, func(m Move) bool { return m.Node == node })
}

// Baseline returns that of a workload, or nil if none of its pods was moved.
func (w *WorkloadWatch) Baseline(name string) *v1.MovedWorkload {
	if i, found := w.findBaseline(name); found {
		return w.Baselines[i]
	}
	return nil
}

func (w *WorkloadWatch) findBaseline(name string) (int, bool) {
	return slices.BinarySearchFunc(w.Baselines, name, func(b *v1.MovedWorkload, name string) int { return strings.Compare(b.GetName(), name) })
}

// Drained returns the moves that wait only for their workloads. Each keeps a place in the budget.
func (w *WorkloadWatch) Drained() []Move {
	if i := slices.IndexFunc(w.Moves, func(m Move) bool { return !m.Drained() }); i >= 0 {
		return w.Moves[:i]
	}
	return w.Moves
}

// Relapsed reports whether a workload has failed after its move, which holds every replacement.
func (w *WorkloadWatch) Relapsed() bool {
	return slices.ContainsFunc(w.Unhealthy, (*v1.UnhealthyWorkload).GetRelapsed)
}

// Waiting reports whether any workload has yet to recover.
func (w *WorkloadWatch) Waiting() bool { return len(w.Drained()) > 0 || len(w.Unhealthy) > 0 }

// DescribeUnhealthy names the first few workloads, and what is wrong with each.
func DescribeUnhealthy(workloads []*v1.UnhealthyWorkload) string {
	texts := make([]string, len(workloads))
	for i, w := range workloads {
		texts[i] = w.GetName() + " (" + w.GetDetail() + ")"
	}
	return SomeOf(texts, len(texts), shownWorkloads)
}

const shownWorkloads = 5

// NameWorkloads names the first few.
func NameWorkloads(workloads []*v1.MovedWorkload) string {
	names := make([]string, len(workloads))
	for i, w := range workloads {
		names[i] = w.GetName()
	}
	return SomeOf(names, len(names), shownNames)
}

// workloadsMoving keeps the stricter of two baselines, since a later one may be taken while an earlier drain has pods down.
func (d *Draft) workloadsMoving(node string, e *v1.WorkloadsMoving) {
	w, move := &d.Watch, d.Watch.MoveOf(node)
	move.Workloads, move.DrainedAt = slices.Concat(move.Workloads, e.GetWorkloads()), time.Time{}
	w.dropMove(node)
	w.Moves, w.Baselines = append(slices.Clip(w.Moves), move), slices.Clone(w.Baselines)
	for _, moved := range e.GetWorkloads() {
		if i, found := w.findBaseline(moved.GetName()); !found {
			w.Baselines = slices.Insert(w.Baselines, i, moved)
		} else if int(moved.GetReady()) > NeededReady(w.Baselines[i], int(moved.GetReplicas())) {
			w.Baselines[i] = moved
		}
	}
}

func (w *WorkloadWatch) dropMove(node string) {
	if i := w.indexOf(node); i >= 0 {
		w.Moves = slices.Delete(slices.Clone(w.Moves), i, i+1)
	}
}

func (d *Draft) workloadsRecovered(node string) error {
	if !d.Watch.MoveOf(node).Drained() {
		return errors.New("the node has no move that waits for its workloads")
	}
	d.Watch.dropMove(node)
	return nil
}

// followMove keeps the watch up to date with a node that has just changed.
func (d *Draft) followMove(n *Node, payload proto.Message) {
	w := &d.Watch
	switch payload.(type) {
	case *v1.NodeDrained:
		if move := w.MoveOf(n.Name); len(move.Workloads) > 0 && !move.Drained() {
			w.dropMove(n.Name)
			move.DrainedAt = d.now
			w.Moves = slices.Insert(slices.Clone(w.Moves), len(w.Drained()), move)
		}
	case *v1.NodeReinstated, *v1.RemovalCalledOff:
		w.dropMove(n.Name)
	case *v1.NodeAvailable:
		// Pods that had no node get the whole timeout to start on this one.
		w.Unhealthy = slices.Clone(w.Unhealthy)
		for i, unhealthy := range w.Unhealthy {
			if unhealthy.GetUnschedulable() && !unhealthy.GetTimedOut() {
				w.Unhealthy[i] = proto.CloneOf(unhealthy)
				w.Unhealthy[i].Since = timestamppb.New(d.now)
			}
		}
	}
}

// failsOnNodes reports whether a watched workload has pods that got a node, and aren't ready there. Unless a user's undo
// says otherwise, those of the last minute are taken to be starting.
func (w *WorkloadWatch) failsOnNodes(undone bool, now time.Time) bool {
	return slices.ContainsFunc(w.Unhealthy, func(u *v1.UnhealthyWorkload) bool {
		return !u.GetUnschedulable() && (undone || u.GetTimedOut() || now.Sub(u.GetSince().AsTime()) >= time.Minute)
	})
}

// BreaksPods reports whether the node is being taken back because workloads failed on its revision.
func (g *Group) BreaksPods(n *Node) bool {
	return g.Outdated(n) && !n.Adopted() && g.Revision(n.Revision).HurtWorkloads
}

func fillWorkloadsWait(w *Wait, g *Group, _ *Node) {
	unhealthy := g.Watch.Unhealthy
	if len(unhealthy) == 0 {
		move := g.Watch.Moves[0]
		w.Detail, w.Transient = NameWorkloads(move.Workloads), true
		w.Cause, w.Advice = "the pods that "+move.Node+" had are starting elsewhere: "+w.Detail, ""
		return
	}
	w.Detail = DescribeUnhealthy(unhealthy)
	w.Cause = "moved workloads are less healthy than before: " + w.Detail
	for _, u := range unhealthy {
		w.Until = Earlier(w.Until, u.GetSince().AsTime().Add(g.Strategy.WorkloadTimeout))
	}
}
