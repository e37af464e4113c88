package plan

import (
	"cmp"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// serve plays the provisioner, the observer and the drainer. It records a node's next step, if the time has come for it.
func (r *run) serve(n *group.Node) {
	switch {
	case n.Released:
		r.record(n.Name, &v1.NodeAbandoned{})
	case n.Pending():
		r.create(n)
	case n.Unconfirmed:
	case n.Origin == group.Unidentified && n.Ready:
		r.record(n.Name, &v1.MachineIdentified{ProviderId: n.Name})
	case n.Origin == group.Unidentified && n.ReadyToDelete():
		r.record(n.Name, &v1.MachineIdentified{})
	case n.ReadyToDelete() && n.Origin == group.Unmanaged:
		r.record(n.Name, &v1.NodeLeftToOwner{})
	case n.ReadyToDelete():
		r.delete(n)
	case n.Draining():
		r.drain(n)
	case n.Uncordoning && !n.MustBeEmpty():
		r.record(n.Name, &v1.NodeUncordoned{})
	case n.Rebooting() && n.Machine == group.MachineRunning:
		r.restart(n)
	case n.Joined && r.g.NeedsRelabel(n):
		r.record(n.Name, &v1.NodeRelabeled{})
	case n.Starting():
		r.boot(n)
	case n.Active() && !n.Lost() && n.Health.Brake == "" && !n.Health.DueAt.IsZero() && r.reached(n, n.Health.DueAt):
		r.record(n.Name, &v1.RepairDue{Reason: n.Health.Reason, Action: cmp.Or(r.g.Spec.GetAutoRepair().GetAction(), v1.Repair_REPLACE)})
	}
}

func (r *run) create(n *group.Node) {
	_, called := r.provider.calls[call{n.Name, v1.StepTime_CREATE}]
	from := n.RequestedAt
	if backoff := r.g.Backoff; backoff != nil {
		from = backoff.RetryAt
	} else if n.CreateFailures > 0 {
		from = r.now
	}
	switch {
	case n.Retired() && !called:
		r.record(n.Name, &v1.NodeDeleted{})
	case !called && !n.AwaitsMachine():
	case r.called(n, v1.StepTime_CREATE, from):
		r.record(n.Name, &v1.MachineCreated{})
	}
}

func (r *run) delete(n *group.Node) {
	if n.Machine == group.MachineDeleted {
		r.record(n.Name, &v1.NodeDeleted{})
	} else if r.called(n, v1.StepTime_DELETE, cmp.Or(r.History.drainedAt[n.Name], r.now)) {
		r.record(n.Name, &v1.MachineDeleted{})
		r.record(n.Name, &v1.NodeDeleted{})
	}
}

func (r *run) boot(n *group.Node) {
	took, limit := r.times.of(v1.StepTime_BOOT), r.g.Strategy.StartupTimeout
	if r.times.guessed(v1.StepTime_BOOT) {
		// A default is no ground for foretelling a failure.
		took = min(took, limit)
	}
	switch deadline := r.g.StartupDeadline(n); {
	case !n.Healthy() || !n.Ready && n.CreatedAt.Add(took).After(deadline):
		if r.reached(n, deadline) {
			r.record(n.Name, &v1.NodeFailed{Reason: "it is not ready after the startup_timeout of " + limit.String()})
		}
	case n.Ready:
		if r.reached(n, n.ReadySince.Add(r.g.Strategy.MinReady)) {
			r.record(n.Name, &v1.NodeAvailable{})
		}
	case r.reached(n, n.CreatedAt.Add(took)):
		r.record(n.Name, &v1.NodeJoined{})
		r.record(n.Name, &v1.NodeReady{})
	}
}

func (r *run) restart(n *group.Node) {
	if n.Restart.At.IsZero() {
		r.record(n.Name, &v1.MachineRestarted{})
	} else if r.reached(n, n.Restart.At.Add(r.times.of(v1.StepTime_BOOT))) {
		r.record(n.Name, &v1.NodeRestarted{})
	}
}

func (r *run) drain(n *group.Node) {
	switch {
	case r.g.Braked(n):
	case n.MachineLost():
		r.record(n.Name, &v1.NodeDrained{})
	case !n.Drain.Started():
		r.record(n.Name, &v1.DrainStarted{})
	case r.cluster.empties(n):
		r.record(n.Name, &v1.NodeDrained{})
	default:
		deadline, deletesPods := r.g.DrainDeadline(n)
		if !deadline.IsZero() && !r.forced(n) && (!n.Drain.TimedOut || deletesPods) && r.reached(n, deadline) {
			r.cluster.timeOut(n, deletesPods)
			r.record(n.Name, &v1.DrainTimedOut{DeletesPods: deletesPods})
		}
	}
}

func (r *run) forced(n *group.Node) bool { return n.Drain.DeletesPods || r.g.Deletion.GetForce() }

// provider works on so many calls at once.
type provider struct {
	slots int
	// calls says when each ends, and ends has the same in the order in which they were made.
	calls map[call]time.Time
	ends  []time.Time
}

type call struct {
	node string
	step v1.StepTime_Step
}

// called makes a call that is wanted from some time on, unless it has been made, and reports whether it has returned.
func (r *run) called(n *group.Node, step v1.StepTime_Step, from time.Time) bool {
	p := &r.provider
	end, made := p.calls[call{n.Name, step}]
	if !made {
		end = group.Later(from, slotFreeAt(p.ends, p.slots)).Add(r.times.of(step))
		p.calls[call{n.Name, step}], p.ends = end, append(p.ends, end)
	}
	return r.reached(n, end)
}

// slotFreeAt returns when the call that follows these could start.
func slotFreeAt(ends []time.Time, slots int) time.Time {
	if slots <= 0 || len(ends) < slots {
		return time.Time{}
	}
	return ends[len(ends)-slots]
}
