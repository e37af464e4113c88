package plan

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// What work costs, in looks at a node.
const (
	decisionCost = 100
	eventCost    = 20
	entryCost    = 5
)

// overtime is how many times its effort a run may spend at most.
const overtime = 3

// idleWakesToStop is enough for a window to close and open again. What that doesn't move, no later one will.
const idleWakesToStop = 4

// run is one forecast in the making.
type run struct {
	Input

	times *times
	g     *group.Group
	now   time.Time
	spent int

	agenda agenda
	// touched names the nodes that the services have yet to look at, and events holds what they have yet to commit.
	touched map[string]bool
	events  []*v1.Event
	// undecided is set when the scheduler has news, and wakeAt is when it looks without any.
	undecided bool
	wakeAt    time.Time

	provider provider
	cluster  *cluster
	tally    tally
}

func newRun(in Input, times *times) *run {
	r := &run{Input: in, times: times, g: in.After, now: in.Now, touched: map[string]bool{}, undecided: true}
	r.provider = provider{slots: in.Concurrency, calls: map[call]time.Time{}}
	r.cluster = newCluster(r)
	r.startTally()
	for _, n := range r.g.Nodes {
		r.touched[n.Name] = true
	}
	if wanted := r.g.Tenancy(); r.g.TenancyPending() && !r.g.OnHold() {
		r.record("", &v1.TenancyEnforced{Project: wanted.Project, Namespaces: wanted.Namespaces})
	}
	return r
}

// exhausted allows overtime until enough nodes have gone to tell the pace of the rest.
func (r *run) exhausted() bool {
	surge, unavailable := r.g.Strategy.Limits(r.g.PeakTarget)
	paceKnown := r.tally.last.count-r.tally.first.count >= 2*(surge+unavailable)
	return r.spent > r.Effort && paceKnown || r.spent > overtime*r.Effort
}

// toEnd stops when the group is at rest, when nothing will move it any more, or when the effort is spent.
func (r *run) toEnd() error {
	for idleWakes := 0; !r.g.OnHold(); {
		if err := r.settle(); err != nil {
			return err
		}
		if r.tally.movedAt.Equal(r.now) {
			idleWakes = 0
		}
		next := group.Earlier(r.agenda.next(), r.wakeAt)
		if r.agenda.next().IsZero() {
			idleWakes++
		}
		if !r.g.Reconciling || next.IsZero() || idleWakes > idleWakesToStop {
			return nil
		}
		if r.exhausted() {
			r.tally.cutShort = true
			return nil
		}
		r.pass(next)
		r.undecided = next.Equal(r.wakeAt)
	}
	return nil
}

// settle lets everybody react to each other until the present moment holds nothing more.
func (r *run) settle() error {
	for !r.tally.cutShort {
		switch {
		case len(r.events) > 0:
			events := r.events
			r.events = nil
			if err := r.commit(events); err != nil {
				return err
			}
		case r.agenda.due(r.now):
			r.spent += entryCost
			r.agenda.take()()
		case len(r.touched) > 0:
			names := slices.Sorted(maps.Keys(r.touched))
			r.touched = map[string]bool{}
			for _, name := range names {
				if n := r.g.Node(name); n != nil {
					r.serve(n)
				}
			}
		case r.undecided:
			r.spent += len(r.g.Nodes) + decisionCost
			r.events, r.wakeAt = rollout.Decide(r.g, r.now)
			r.undecided = false
			// Where every step takes no time, a whole rollout is one moment.
			r.tally.cutShort = r.spent > (overtime+1)*r.Effort && len(r.events) > 0 && r.g.Version > r.After.Version+1
		case !r.cluster.evict():
			return nil
		}
	}
	return nil
}

func (r *run) record(node string, payload proto.Message) {
	r.events = append(r.events, group.NewEvent(node, payload))
}

// reached reports whether a time has come, and has the node looked at again then if it hasn't.
func (r *run) reached(n *group.Node, at time.Time) bool {
	deadlines := group.Deadlines{Now: r.now}
	if name := n.Name; deadlines.Before(at) {
		r.agenda.add(at, func() { r.touched[name] = true })
	}
	return deadlines.Reached(at)
}

func (r *run) commit(events []*v1.Event) error {
	before := r.g
	after, err := group.Fold(before, &v1.Commit{
		Format: group.Format, Id: "plan", Cluster: before.Cluster, GroupId: before.ID, Version: before.Version + 1,
		Time: timestamppb.New(r.now), Events: events,
	})
	if err != nil {
		return err
	}
	r.g, r.spent = after, r.spent+len(after.Nodes)/4+eventCost*len(events)
	for _, event := range events {
		if name := event.GetNode(); name != "" {
			r.touched[name] = true
			r.cluster.follow(name, after.Node(name))
		}
		r.count(event, before)
		r.undecided = r.undecided || concernsScheduler(event)
	}
	r.measure()
	return nil
}

// concernsScheduler spares the decisions that could only come to what the last one did.
func concernsScheduler(event *v1.Event) bool {
	switch event.GetKind().(type) {
	case *v1.Event_MachineCreated, *v1.Event_DrainStarted:
		return false
	default:
		return true
	}
}
