package provisioner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// freshAnswer is how long the provider's answer about a new machine may be recorded without asking again.
const freshAnswer = 5 * time.Second

var (
	errNotSent  = errors.New("it could not be asked")
	errVanished = errors.New("the machine was deleted before it was recorded")
)

// createResult is the provider's answer to one create. A failure is a result too, because the log paces the next try.
type createResult struct {
	node    *group.Node
	machine provider.Machine
	err     error
	// joinWarning says what the machine's join lacks.
	joinWarning string
	// asOf is when the machine was last known to be the one of that name, or when the call failed.
	asOf time.Time
}

// isUnanswered reports whether the call failed in a way that leaves open whether it makes a machine.
func (a createResult) isUnanswered() bool {
	return a.err != nil && classOf(a.err) == v1.MachineFailed_PASSING && !errors.Is(a.err, errNotSent)
}

func createKey(n *group.Node) loop.Key {
	return loop.Key{Action: "create the machine", Subject: n.Name}
}

// create takes each node that has no machine one step further. Without mayCreate it only follows up earlier calls.
func (p *provisioner) create(s *loop.Step, listed groupMachines, mayCreate bool) {
	var (
		waiting []*group.Node
		failed  []createResult
		// Each offering has a backoff of its own.
		inFlight, makes = map[group.Offering]bool{}, map[group.Offering]bool{}
	)
	for _, n := range s.Group.Select((*group.Node).Pending) {
		last, running := loop.Recall[createResult](s, createKey(n))
		// Another replica may have recorded its own try first. The log still has to learn that this one's machine may appear.
		answered := last.Done && (last.Value.node.CreateFailures == n.CreateFailures ||
			last.Value.isUnanswered() && n.CreateUnknownAt.Before(last.Value.asOf) && s.Reached(last.Value.asOf))
		switch {
		case running:
			inFlight[n.Offering] = true
		case answered:
			switch a, fresh := p.refresh(s, last.Value); {
			case !fresh:
				inFlight[n.Offering] = true
			case a.err != nil:
				failed = append(failed, a)
			default:
				s.Record(n.Name, &v1.MachineCreated{ProviderId: a.machine.ProviderID, JoinWarning: a.joinWarning})
				makes[n.Offering] = true
			}
		case n.AwaitsMachine():
			waiting = append(waiting, n)
		case n.Retired():
			p.resolveCreate(s, n, listed)
		}
	}
	// Failures come last in the commit, because a success ends the offering's backoff.
	for _, a := range failed {
		s.Record(a.node.Name, &v1.MachineFailed{
			Class: classOf(a.err), Message: group.ShortError(a.err), RetryAt: timestamppb.New(p.retryAt(s, a.node.Offering, makes[a.node.Offering])), Unasked: errors.Is(a.err, errNotSent),
		})
	}
	if len(failed) > 0 || len(waiting) == 0 || !mayCreate {
		return
	}
	waiting = pace(s, waiting, inFlight)
	g := s.Group
	for _, n := range waiting[:min(len(waiting), int(p.limits.GetConcurrency()))] {
		// The outcome of a try that another replica has made already would never be recorded.
		sameTry := loop.IfNode(n, func(latest *group.Node) bool {
			return latest.AwaitsMachine() && latest.CreateFailures == n.CreateFailures
		})
		loop.Await(s, createKey(n), strconv.Itoa(n.CreateFailures), sameTry, func(ctx context.Context) (createResult, error) {
			return p.createMachine(ctx, g, n)
		})
	}
}

// pace leaves one node of each offering that has a backoff, once that is over. The nodes take turns, in case the fault is in one request.
func pace(s *loop.Step, waiting []*group.Node, inFlight map[group.Offering]bool) []*group.Node {
	for _, backoff := range s.Group.Backoffs {
		var next *group.Node
		for _, n := range waiting {
			if n.Offering == backoff.Offering && (next == nil || n.CreateFailures < next.CreateFailures) {
				next = n
			}
		}
		due := !inFlight[backoff.Offering] && s.Reached(backoff.RetryAt)
		waiting = slices.DeleteFunc(waiting, func(n *group.Node) bool { return n.Offering == backoff.Offering && (n != next || !due) })
	}
	return waiting
}

// refresh returns an answer that is fit to record, for which it asks again if the machine was seen too long ago.
// Somebody may have deleted it, and another replica may repeat the create. The second machine would be left running
// if the first were recorded.
func (p *provisioner) refresh(s *loop.Step, a createResult) (_ createResult, fresh bool) {
	key, groupID := loop.Key{Action: "look at the new machine", Subject: a.node.Name}, s.Group.ID
	if last, _ := loop.Recall[createResult](s, key); last.Done && last.Value.asOf.After(a.asOf) {
		a = last.Value
	}
	if a.err != nil || s.Now.Sub(a.asOf) < freshAnswer {
		return a, true
	}
	loop.Await(s, key, a.asOf.String(), loop.ReadOnly, func(ctx context.Context) (createResult, error) {
		// If the provider can't say, the old answer is the best that there is.
		if found, err := p.findOwn(ctx, groupID, a.node.Name); found != nil {
			a.machine = *found
		} else if err == nil {
			a.err = errVanished
		}
		a.asOf = p.loop.Now()
		return a, nil
	})
	return createResult{}, false
}

// createMachine fails only for its guard, which is no failure of the create and so must not start a backoff.
func (p *provisioner) createMachine(ctx context.Context, g *group.Group, n *group.Node) (createResult, error) {
	a := createResult{node: n, asOf: p.loop.Now()}
	request, err := p.request(ctx, g, n)
	if err == nil {
		request.Join, a.joinWarning, err = p.joinOf(ctx, g, n)
	}
	if err != nil {
		a.err = fmt.Errorf("%w: %w", errNotSent, err)
		return a, nil
	}
	if err := loop.CheckGuard(ctx); err != nil {
		return a, err
	}
	if a.machine, a.err = p.Provider.Create(ctx, request); a.err == nil && !p.tagged(a.machine, g.ID) {
		a.err = fmt.Errorf("%w: a machine called %s exists, and it is not this group's", provider.ErrInvalid, n.Name)
	}
	if a.err != nil {
		a.asOf = p.loop.Now()
	}
	return a, nil
}

// retryAt gives all failures of one round the same time, so that the wait doubles with rounds and not with nodes.
func (p *provisioner) retryAt(s *loop.Step, o group.Offering, madeProgress bool) time.Time {
	rounds := 0
	if backoff := s.Group.BackoffOf(o); backoff != nil && !madeProgress {
		if backoff.RetryAt.After(s.Now) {
			return backoff.RetryAt
		}
		rounds = backoff.Rounds
	}
	return s.Now.Add(group.ExponentialBackoff(p.limits.GetFirstRetry().AsDuration(), p.limits.GetLongestRetry().AsDuration(), rounds))
}

func classOf(err error) v1.MachineFailed_Class {
	switch {
	case errors.Is(err, provider.ErrQuota):
		return v1.MachineFailed_QUOTA
	case errors.Is(err, provider.ErrNoCapacity):
		return v1.MachineFailed_NO_CAPACITY
	case errors.Is(err, provider.ErrInvalid):
		return v1.MachineFailed_INVALID
	default:
		return v1.MachineFailed_PASSING
	}
}
