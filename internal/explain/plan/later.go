package plan

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
)

// HasWork reports whether a plan of the group may move a node, and so needs its history and its pods.
func HasWork(g *group.Group, now time.Time) bool {
	deadlines := &group.Deadlines{Now: now}
	if g.Reconciling || g.ScheduledMinimum(deadlines) > g.Target() {
		return true
	}
	for _, n := range g.Nodes {
		if deadlines.Reached(g.ExpiresAt(n)) {
			return true
		}
	}
	return false
}

// busy is also true of a group that is at rest while old nodes wait for the window, or for the end of a pause.
func (r *run) busy() bool {
	return r.g.Reconciling || r.g.Any(func(n *group.Node) bool { return n.Active() && r.g.ReplacesForAge(n) })
}

// holdTime takes max_node_age and the schedules out of the run's group, once the scheduler has acted on them as of now.
// They would give it new work for ever, none of which is the change's.
func (r *run) holdTime() {
	if r.g.Spec.GetMaintenance().GetMaxNodeAge() == nil && len(r.g.Schedules) == 0 {
		return
	}
	held := *r.g
	held.Spec, held.Schedules, held.Scaling.ScheduledMinimum = proto.CloneOf(r.g.Spec), nil, 0
	if m := held.Spec.GetMaintenance(); m != nil {
		m.MaxNodeAge = nil
	}
	if a := held.Spec.GetAutoscaling(); a != nil {
		a.MinNodeCount, a.Schedules = int64(r.g.MinNodeCount()), nil
	}
	r.g, r.schedulerDue = &held, true
}

// laterNotes say what holdTime has left out.
func (r *run) laterNotes() (notes []string) {
	g := r.After
	if g.Deleting() || g.OnHold() {
		return nil
	}
	var expired, kept int
	var next time.Time
	for _, n := range g.Select((*group.Node).Active) {
		switch at, atEnd := g.ExpiresAt(n), r.g.Node(n.Name); {
		case at.IsZero():
		case at.After(r.Now) && atEnd != nil:
			next = group.Earlier(next, at)
		case at.After(r.Now):
		case atEnd != nil && r.g.Keeps(atEnd):
			kept++
		default:
			expired++
		}
	}
	if expired > 0 {
		notes = append(notes, fmt.Sprintf("The plan includes the replacement of %s for maintenance.max_node_age.", group.Plural(expired, "node")))
	}
	if kept > 0 {
		notes = append(notes, fmt.Sprintf("Local volumes or do-not-disrupt keep %s beyond maintenance.max_node_age.", group.Plural(kept, "node")))
	}
	if !next.IsZero() {
		notes = append(notes, "The plan leaves out the nodes that reach maintenance.max_node_age later. The next does in "+group.RoughDuration(next.Sub(r.Now))+".")
	}

	var rise time.Time
	var minimum int64
	for i, w := range g.Schedules {
		opens, count := w.NextOpen(r.Now), g.Spec.GetAutoscaling().GetSchedules()[i].GetMinNodeCount()
		if count > int64(r.g.MinNodeCount()) && (rise.IsZero() || opens.Before(rise) || opens.Equal(rise) && count > minimum) {
			rise, minimum = opens, count
		}
	}
	if int64(r.g.MinNodeCount()) > g.Spec.GetAutoscaling().GetMinNodeCount() && g.Autoscaled() {
		notes = append(notes, fmt.Sprintf("A schedule holds the minimum at %d now.", r.g.MinNodeCount()))
	}
	if !rise.IsZero() {
		notes = append(notes, fmt.Sprintf("The plan leaves out that a schedule raises the minimum to %d in %s.", minimum, group.RoughDuration(rise.Sub(r.Now))))
	}
	return notes
}

// ageAwaitsWindow also holds for a rollout that ignores the window, since replacements for age never do.
func (r *run) ageAwaitsWindow() bool {
	return !r.g.WindowOpensAt.IsZero() && !r.g.Any(r.g.Outdated) && r.g.Any(r.g.ReplacesForAge)
}
