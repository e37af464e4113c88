package autoscaler

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
)

const (
	// silenceTimeout is past the 5 minutes after which kube-scheduler tries a pod again in any case.
	silenceTimeout = 6 * time.Minute
	// mostMisses is how many times in a row other pods may take a node that was added for a pod.
	mostMisses = 3
)

// patience is how long the scheduler has had for the waiting pods with one signature.
type patience struct {
	// since starts again whenever one of the pods is bound, or one of their nodes is set up or changes between empty and busy.
	since             time.Time
	pods, empty, busy int
	// emptySince is when the first of their nodes was left empty. Early says that it is too soon to judge such a node.
	emptySince time.Time
	early      bool
	// roomSince is since when an existing node has seemed to have room for them.
	roomSince time.Time
	// overruled is set once the scheduler has gone on refusing them in spite of that room.
	overruled bool
}

// updatePatience comes before the packing.
func (s *clusterState) updatePatience() {
	for _, w := range s.waiting {
		empty, busy := 0, 0
		for _, t := range w.trials {
			empty, busy = empty+len(t.empty), busy+len(t.busy)
		}
		if w.since.IsZero() || len(w.pods) < w.patience.pods || empty != w.empty || busy != w.busy {
			w.since, w.overruled = s.Now, false
		}
		if empty == 0 || w.empty == 0 || len(w.pods) < w.patience.pods {
			w.emptySince = s.Now
		}
		w.patience.pods, w.empty, w.busy = len(w.pods), empty, busy
		if !w.overruled {
			continue
		}
		// The cause may be one that no node cures. So one pod gets a node first, and the others once that has helped.
		if s.overruled.Insert(w.pods[0]); slices.ContainsFunc(w.trials, func(t *trial) bool { return s.helped(t, w) }) {
			s.overruled.Insert(w.pods...)
		}
	}
}

// outlook is where the packing has put the waiting pods with one signature.
type outlook struct {
	// existing are the nodes that could take them now, and groups those with a node on trial that would.
	existing []string
	groups   sets.Set[string]
	// growing are the groups that would add a node for them.
	growing sets.Set[string]
	// reasons are there if one of the pods has no place.
	reasons []packing.Reason
}

// judge compares the packing with what the scheduler does. It reports whether it has found that the packing no longer holds.
func (s *clusterState) judge(p *plan, packed packing.Plan) (void bool) {
	outlooks, nodesComing := map[*waitingPods]*outlook{}, sets.New[string]()
	for _, w := range s.waiting {
		outlooks[w] = &outlook{groups: sets.New[string](), growing: sets.New[string]()}
	}
	for _, placed := range packed.Placements {
		switch o := outlooks[s.waitingOf[placed.Pod]]; {
		case placed.Stage == packing.Existing:
			o.existing = append(o.existing, placed.Node)
		case s.onTrial.Has(placed.Node):
			o.groups.Insert(placed.Group)
		default:
			if nodesComing.Insert(placed.Pod.Namespace); placed.Stage == packing.Added {
				o.growing.Insert(placed.Group)
			}
		}
	}
	for _, left := range packed.Unplaced {
		outlooks[s.waitingOf[left.Pod]].reasons = left.Reasons
	}
	for _, w := range s.waiting {
		// A gang binds only once its last node is there, and so does a pod that follows another.
		early := w.empty > 0 && (nodesComing.Has(w.pods[0].Namespace) || slices.ContainsFunc(w.trials, s.daemonsAreStarting))
		if w.early && !early {
			w.since = s.Now
		}
		w.early = early
		for _, t := range w.trials {
			void = s.judgeEmptyNodes(p, w, t, outlooks[w]) || s.judgeMisses(p, w, t, outlooks[w]) || void
		}
		void = s.judgeRoom(p, w, outlooks[w]) || void
	}
	return void
}

// daemonsAreStarting reports whether a new, empty node has a daemon that isn't ready. It may be a driver that the pods need.
func (s *clusterState) daemonsAreStarting(t *trial) bool {
	return slices.ContainsFunc(t.empty, func(x sample) bool {
		return !x.mature && slices.ContainsFunc(s.podsOn[x.Name], func(pod *corev1.Pod) bool { return pods.IsActive(pod) && !pods.IsReady(pod) })
	})
}

// hasRefused reports whether the scheduler has had its time since then to put one of the pods on the node. Silent says that
// it has given no new answer since the node exists, and so may be down.
func (s *clusterState) hasRefused(w *waitingPods, node *corev1.Node, since time.Time) (refused, silent bool) {
	silent = !slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool { return !pods.RefusedAt(pod).Before(node.CreationTimestamp.Time) })
	timeout := s.config.GetAutoscaler().GetSchedulerTimeout().AsDuration()
	if silent {
		timeout = max(timeout, silenceTimeout)
	}
	return s.Reached(since.Add(timeout)), silent
}

// judgeEmptyNodes backs off if the nodes that were added for the pods stay empty.
func (s *clusterState) judgeEmptyNodes(p *plan, w *waitingPods, t *trial, o *outlook) bool {
	if len(t.empty) == 0 {
		return false
	}
	g, first := t.group, slices.MinFunc(t.empty, byAge)
	// A steady stream of pods and nodes must not put the verdict off for ever.
	since := w.emptySince.Add(g.Strategy.StartupTimeout)
	if !w.early {
		since = group.Earlier(since, w.since)
	}
	refused, silent := s.hasRefused(w, first.Node, since)
	if refused {
		lackedStock := outOfStock(g) || !g.Scaling.OutOfStockAt.Before(t.Since)
		othersInTheWay := pods.DependsOnOthers(w.pods[0]) && !o.groups.Has(g.Name)
		// Such a node is not of the kind that the revision is known to make.
		broken := s.expect(g, variantOf(g, first.member)).trusted && s.isMarked(g, first.member, first.Node)
		event := s.backOff(p, w, t, first.Name, silent || lackedStock || othersInTheWay || broken)
		if i := slices.IndexFunc(o.reasons, func(r packing.Reason) bool { return r.Group == g.Name }); i >= 0 && !o.groups.Has(g.Name) {
			event.Misfit = fmt.Sprintf("%.300s", o.reasons[i].Text)
		}
	}
	return refused
}

// judgeMisses backs off for a while if the group is about to grow once more for pods whose nodes keep going to others.
func (s *clusterState) judgeMisses(p *plan, w *waitingPods, t *trial, o *outlook) bool {
	if len(t.busy) < mostMisses || !o.growing.Has(t.group.Name) {
		return false
	}
	slices.SortFunc(t.busy, byAge)
	var misses int
	var lastJoined time.Time
	for _, x := range t.busy {
		// Nodes that were on their way together are one miss.
		if !s.clock().Timestamp(x.member.RequestedAt).Before(lastJoined) && s.isSpoilt(x) {
			misses, lastJoined = misses+1, x.CreationTimestamp.Time
		}
	}
	if misses < mostMisses || s.helped(t, w) {
		return false
	}
	s.backOff(p, w, t, t.busy[0].Name, true)
	return true
}

// isSpoilt is false for a node that is well used, in part by pods that had been waiting for it too.
func (s *clusterState) isSpoilt(x sample) bool {
	onNode := s.workloadsOn(x.Name)
	waited := func(pod *corev1.Pod) bool {
		return pods.IsMovable(pod) && pod.CreationTimestamp.Before(&x.CreationTimestamp)
	}
	return !slices.ContainsFunc(onNode, waited) || s.share(x.Node, onNode) < 0.5
}

// judgeRoom is for pods that the scheduler refuses although an existing node seems to have room. If a node was added for them
// already, they get no other of that group. Otherwise the scheduler is right, and they need one.
func (s *clusterState) judgeRoom(p *plan, w *waitingPods, o *outlook) bool {
	if len(o.existing) == 0 || w.overruled {
		w.roomSince = time.Time{}
		return false
	}
	w.roomSince = group.Earlier(w.roomSince, s.Now)
	refused, silent := s.hasRefused(w, s.objects[o.existing[0]], group.Later(w.roomSince, w.since))
	if !refused {
		return false
	}
	for _, t := range w.trials {
		if len(t.busy) == 0 || len(t.empty) > 0 {
			continue
		}
		newest := slices.MaxFunc(t.busy, byAge)
		if !s.runsLike(newest.Name, w.pods[0], w.signature) && !newest.member.RequestedAt.Before(t.Last) && !s.starting(t.group, newest.member, newest.Node) {
			s.backOff(p, w, t, newest.Name, silent || !slices.Contains(o.existing, newest.Name))
		}
	}
	w.overruled = true
	return true
}
