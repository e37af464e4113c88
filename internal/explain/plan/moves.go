package plan

import (
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// workload is the pods of one controller, as far as the plan has them.
type workload struct {
	name string
	pods []*pod
	// readyOutside is set if it has a ready pod that no drain of this group moves.
	readyOutside bool
	// released waits for its successor, and the drains of waiting wait for that.
	released *pod
	waiting  []*host
}

func (c *cluster) workloadOf(p *Pod) *workload {
	if p.Workload != "" && c.workloads[p.Workload] == nil {
		c.workloads[p.Workload] = &workload{name: p.Workload, readyOutside: c.Workloads.ReadyOutside[p.Workload]}
	}
	return c.workloads[p.Workload]
}

// needsSuccessor reports whether the drainer would start the pod's successor before it evicts the pod.
func (c *cluster) needsSuccessor(p *pod) bool {
	if !p.MaySurge || !p.ready || c.g.Node(p.host.name).Broken() {
		return false
	}
	// The latest pods are the likeliest to be on nodes that stay.
	for _, other := range slices.Backward(p.workload.pods) {
		if c.spent++; other.ready && !other.leaving && (other.host == nil || !other.host.draining) {
			return p.NeedsAll
		}
	}
	return p.NeedsAll || !p.workload.readyOutside
}

// release starts a pod's successor, unless another pod of its workload has one on the way. It reports whether the pod waits for that.
func (c *cluster) release(p *pod) (waits bool) {
	w := p.workload
	if c.g.Target() > 0 || p.SuitsOutside {
		c.noteToleration(p)
	}
	if w.released != nil {
		w.waiting = append(w.waiting, p.host)
		return true
	}
	if released := p.resident; released.podKind != nil {
		released.released = true
		c.setResident(p, p.host, released)
	}
	if p.successor = c.replace(p); c.g.Target() == 0 && p.successor.pending {
		// It has nowhere to go, and the drainer soon gives up on it.
		return false
	}
	w.released = p
	return true
}

// noteToleration is for a pod whose drain waits for a replacement, which the plan takes to land elsewhere.
func (c *cluster) noteToleration(p *pod) {
	if p.ToleratesCordon && !p.ComesBack {
		c.mayLandBeside.Insert(p.Name)
	}
}

func (c *cluster) endRelease(w *workload) {
	if p := w.released; p.host.draining && !p.leaving {
		c.blockers.add(v1.Blocker_SUCCESSOR_FIRST, v1.Blocker_SLOWS, p)
		c.remove(p, false)
	}
	w.released, w.waiting, c.drainsToTry = nil, nil, append(c.drainsToTry, w.waiting...)
}

// turnedReady ends what waited for a replacement.
func (c *cluster) turnedReady(p *pod) {
	if w := p.workload; w != nil && w.released != nil && w.released.successor == p {
		c.endRelease(w)
	}
	c.settleMove(p)
}

// settleMove takes a replacement that is ready, or is being moved itself, off the move that it came from.
func (c *cluster) settleMove(p *pod) {
	if from := p.movedFrom; from != "" {
		p.movedFrom = ""
		c.unsettled[from]--
		c.checkMove(from)
	}
}

// noteWorkloads gives the drain a move if it has a workload's pod. One entry stands for all, since the plan counts the pods itself.
func (c *cluster) noteWorkloads(n *group.Node) {
	if h := c.hosts[n.Name]; h != nil && c.g.WatchesWorkloadsOf(n) {
		if i := slices.IndexFunc(h.pods, func(p *pod) bool { return p.ready && p.workload != nil }); i >= 0 {
			c.record(n.Name, &v1.WorkloadsMoving{Workloads: []*v1.MovedWorkload{{Name: h.pods[i].Workload}}})
		}
	}
}

// checkMove ends a drained node's move once its pods' replacements are ready.
func (c *cluster) checkMove(node string) {
	c.timeline.add(c.now, func() {
		if c.unsettled[node] == 0 && c.g.Watch.MoveOf(node).Drained() {
			c.record(node, &v1.WorkloadsRecovered{})
		}
	})
}

// resumeWatch takes the workloads that the log waits for to be a pod's start away from recovering.
func (c *cluster) resumeWatch() {
	if watch := c.g.Watch; watch.Waiting() && c.g.Halt == nil {
		c.timeline.add(c.now.Add(c.times.of(v1.StepTime_POD_START)), func() {
			c.record("", &v1.WorkloadsChecked{})
			for _, move := range watch.Drained() {
				c.checkMove(move.Node)
			}
		})
	}
}

// watchPending halts the rollout if a replacement that has no room is still without one after workload_timeout.
func (c *cluster) watchPending(p *pod) {
	timeout := c.g.Strategy.WorkloadTimeout
	c.timeline.add(c.now.Add(timeout), func() {
		switch {
		case !p.pending || c.g.Halt != nil || len(c.g.Watch.Baselines) == 0:
		case c.g.Any(func(n *group.Node) bool { return n.Starting() || n.ReadyToDelete() }):
			c.watchPending(p)
		default:
			c.blockers.add(v1.Blocker_NO_ROOM, v1.Blocker_HALTS, p)
			c.record("", &v1.WorkloadsChecked{Unhealthy: []*v1.UnhealthyWorkload{
				{Name: p.Workload, Detail: "its pods have no room", Since: timestamppb.New(c.now.Add(-timeout)), Unschedulable: true, TimedOut: true},
			}})
		}
	})
}

// stranded names the pods that the run has removed, and whose replacements have no node at its end.
func (c *cluster) stranded() []string { return c.strandedAmong(func(*pod) bool { return true }) }

func (c *cluster) strandedAmong(counts func(*pod) bool) []string {
	names := sets.New[string]()
	for _, p := range c.pending {
		if p.predecessor != nil && p.predecessor.leaving && !p.Expendable && !c.stats.cutShort && counts(p) {
			names.Insert(p.Name)
		}
	}
	return sets.List(names)
}
