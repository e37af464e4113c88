package rollout_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestMain(m *testing.M) {
	flag.Parse()
	// Every count that a rule makes is compared with a scan, except in the benchmarks.
	group.VerifyIndex = flag.Lookup("test.bench").Value.String() == ""
	m.Run()
}

// Surge and availability are checked on every commit by the history, and progress once the faults stop.
func TestSchedulerHoldsItsInvariantsInAnyOrderOfEvents(t *testing.T) {
	seeded.Check(t, 3000, func(t *rapid.T) {
		w := world{grouptest.New(t, grouptest.Spec(sizes.Draw(t, "size"), strategies.Draw(t, "strategy"))), t}
		defer w.logHistory(t)
		if rapid.Bool().Draw(t, "has policies") {
			w.Edit(func(spec *v1.NodeGroupSpec) { drawPolicies(t, spec) })
		}
		if rapid.IntRange(0, 2).Draw(t, "is mixed") == 0 {
			w.changeOfferings(t)
		}
		if limit := rapid.IntRange(-3, 3).Draw(t, "max_disrupted_nodes"); limit > 0 {
			w.Record("", &v1.ThresholdsChanged{Thresholds: &v1.RolloutThresholds{MaxDisruptedNodes: count(limit)}})
		}
		if rapid.Bool().Draw(t, "starts converged") {
			w.runWithoutFaults()
		}
		for range rapid.IntRange(0, 200).Draw(t, "steps") {
			if w.Deleted {
				break
			}
			switch rapid.IntRange(0, 14).Draw(t, "actor") {
			case 0, 1, 2:
				w.scheduleSome(t)
			case 3, 4, 5, 6:
				w.onSomeNode(t, w.advance)
			case 7, 8:
				w.onSomeNode(t, func(n *group.Node) bool { return w.injure(t, n) })
			case 9, 10:
				w.onSomeNode(t, func(n *group.Node) bool { return w.sicken(t, n) })
			case 12:
				w.onSomeNode(t, func(n *group.Node) bool { return w.burden(t, n) })
			case 13:
				w.playWorkloads(t)
			case 11:
				w.autoscaleOrWait(t)
			default:
				w.edit(t)
			}
			require.True(t, !w.Reconciling || len(w.Waits()) > 0, "a reconciling group says what it waits for")
		}
		w.requireProgress()
	})
}

var (
	sizes  = rapid.IntRange(0, 12)
	limits = rapid.OneOf(rapid.Map(rapid.IntRange(0, 4), count), rapid.Map(rapid.IntRange(0, 100), percent))

	strategies = rapid.Custom(func(t *rapid.T) *strategy {
		return &strategy{
			MaxSurge:        limits.Draw(t, "max_surge"),
			MaxUnavailable:  limits.Draw(t, "max_unavailable"),
			DrainTimeout:    durationpb.New(time.Duration(rapid.IntRange(0, 1).Draw(t, "drain_timeout")) * time.Minute),
			OnDrainTimeout:  v1.NodeGroupDeploymentStrategy_DrainTimeoutPolicy(rapid.Int32Range(0, 1).Draw(t, "on_drain_timeout")),
			OnFailure:       v1.Failure_Policy(rapid.Int32Range(0, 1).Draw(t, "on_failure")),
			MetadataUpdates: v1.NodeGroupDeploymentStrategy_MetadataUpdates(rapid.Int32Range(0, 1).Draw(t, "metadata_updates")),
		}
	})
)

// scheduleSome commits a whole decision or, as a split commit would, only its start.
func (w world) scheduleSome(t *rapid.T) {
	events, _ := rollout.Decide(w.Group, w.Now)
	again, _ := rollout.Decide(w.Group, w.Now)
	require.True(t, slices.EqualFunc(events, again, func(a, b *v1.Event) bool { return proto.Equal(a, b) }), "the decision is pure")
	w.requireWindowKept(events)
	require.True(t, slices.ContainsFunc(slices.Collect(rollout.Decisions(w.Group, w.Now, events)), func(replayed []*v1.Event) bool {
		return slices.EqualFunc(events, replayed, func(a, b *v1.Event) bool { return proto.Equal(a, b) })
	}), "a replay finds the decision")
	switch rapid.IntRange(0, 3).Draw(t, "how much") {
	case 0:
		w.scheduleAfterBackoff()
	case 1:
		w.Commit(events[:rapid.IntRange(0, len(events)).Draw(t, "prefix")]...)
	default:
		w.Commit(events...)
	}
}

// onSomeNode acts on the first node, from a random one on, to which the action applies.
func (w world) onSomeNode(t *rapid.T, act func(*group.Node) bool) {
	start := rapid.IntRange(0, 30).Draw(t, "node")
	for i := range w.Nodes {
		if act(w.Nodes[(start+i)%len(w.Nodes)]) {
			return
		}
	}
}

// advance plays the other services for one step of a node's life, and reports whether there was one.
func (w world) advance(n *group.Node) bool {
	running := n.Machine == group.MachineRunning
	switch {
	case n.Released:
		w.Record(n.Name, &v1.NodeAbandoned{})
	case n.Retired() && (n.Pending() || n.Machine == group.MachineDeleted):
		w.Record(n.Name, &v1.NodeDeleted{})
	case n.ReadyToDelete():
		w.Record(n.Name, &v1.MachineDeleted{})
	case running && !n.Healthy() && !n.Rebooting():
		w.Record(n.Name, &v1.NodeHealthy{})
	case running && n.Rebooting() && n.Restart.At.IsZero():
		w.Record(n.Name, &v1.MachineRestarted{})
	case running && n.Rebooting() && n.Health.Repair.GetAction() != v1.Repair_REPLACE:
		w.Record(n.Name, &v1.NodeRestarted{})
	case n.Rebooting():
		return false
	case w.DrainForbidden(n):
		return false
	case n.Draining() && !n.Drain.Started():
		w.Record(n.Name, &v1.DrainStarted{})
	case n.Draining():
		w.Record(n.Name, &v1.NodeDrained{})
	case n.Uncordoning && !n.MustBeEmpty():
		w.Record(n.Name, &v1.NodeUncordoned{})
	case n.AwaitsMachine():
		w.Record(n.Name, &v1.MachineCreated{})
	case running && !n.Joined:
		w.Record(n.Name, &v1.NodeJoined{}, &v1.NodeReady{})
	case running && !n.Ready:
		w.Record(n.Name, &v1.NodeReady{})
	case n.Starting():
		w.Record(n.Name, &v1.NodeAvailable{})
	case w.NeedsRelabel(n):
		w.Record(n.Name, &v1.NodeRelabeled{})
	default:
		return false
	}
	return true
}

// injure lets something go wrong with a node, and reports whether it could.
func (w world) injure(t *rapid.T, n *group.Node) bool {
	fault := rapid.IntRange(0, 5).Draw(t, "fault")
	deadline, deletesPods := w.DrainDeadline(n)
	switch {
	case n.AwaitsMachine() && fault < 4:
		w.Record(n.Name, &v1.MachineFailed{Class: v1.MachineFailed_Class(fault), RetryAt: timestamppb.New(w.Now)})
	case n.Retired() && n.Pending():
		w.Record(n.Name, &v1.MachineCreated{})
	case n.Starting() && !n.Pending():
		w.Record(n.Name, &v1.NodeFailed{Reason: "it never joined"})
	case n.Draining() && !n.Drain.TimedOut && !deadline.IsZero():
		w.Now = group.Later(w.Now, deadline)
		w.Record(n.Name, &v1.DrainTimedOut{DeletesPods: deletesPods, Deadline: timestamppb.New(deadline)})
	case n.Ready && fault == 1:
		w.Record(n.Name, &v1.NodeNotReady{Reason: "unreachable"})
	case n.Machine == group.MachineRunning && fault == 2:
		w.Record(n.Name, &v1.MachineLost{Stopped: rapid.Bool().Draw(t, "stopped"), Preempted: rapid.Bool().Draw(t, "preempted")})
	default:
		return false
	}
	return true
}

func (w world) edit(t *rapid.T) {
	edit := rapid.SampledFrom([]string{
		"template", "scale", "undo", "template", "strategy", "scale", "pause", "resume", "replace", "labels", "policies", "delete", "offerings",
	}).Draw(t, "edit")
	if w.Deleting() && edit != "strategy" && edit != "delete" {
		return
	}
	switch edit {
	case "template":
		w.MoveTo(w.NextRevisionNumber())
	case "offerings":
		w.changeOfferings(t)
	case "undo":
		w.MoveTo(w.Revisions[max(0, len(w.Revisions)-2)].Number)
	case "scale":
		w.Scale(sizes.Draw(t, "size"))
	case "policies":
		w.Edit(func(spec *v1.NodeGroupSpec) { drawPolicies(t, spec) })
	case "strategy":
		w.Edit(func(spec *v1.NodeGroupSpec) { spec.Strategy = strategies.Draw(t, "strategy") })
	case "labels":
		w.Edit(func(spec *v1.NodeGroupSpec) {
			spec.Template.Metadata = &v1.NodeMetadataTemplate{Labels: map[string]string{"at": w.LastCommitID}}
		})
	case "pause":
		w.Record("", &v1.RolloutPaused{})
	case "resume":
		w.Record("", &v1.RolloutResumed{IgnoreWindow: rapid.Bool().Draw(t, "now")})
	case "replace":
		w.onSomeNode(t, func(n *group.Node) bool {
			if n.Active() {
				w.Record(n.Name, &v1.ReplacementRequested{})
			}
			return n.Active()
		})
	case "delete":
		w.Record("", &v1.DeletionRequested{Force: rapid.Bool().Draw(t, "force"), Abandon: rapid.Bool().Draw(t, "abandon")})
	}
}

// requireProgress stops all faults. The group then converges, or names a pause or a halt and converges once that ends.
func (w world) requireProgress() {
	w.liftBurdens()
	for attempt := 0; ; attempt++ {
		w.runWithoutFaults()
		if w.Deleting() {
			require.True(w.t, w.Deleted)
			return
		}
		require.GreaterOrEqual(w.t, w.Counts().Available, w.Target()-w.WantedSpares(), "scaling and repair go on whatever holds the rollout")
		if w.Halt == nil && !w.Reconciling {
			break
		}
		require.Contains(w.t, []string{"RolloutHalted", "RolloutPaused"}, w.Waits()[0].GetCode())
		require.Less(w.t, attempt, 2, "failures from before a resume can halt it once more, and no more")
		w.Record("", &v1.RolloutResumed{})
	}
	target, serving := w.Target(), w.Target()-w.WantedSpares()
	require.Equal(w.t, group.Counts{Target: target, Nodes: target, Ready: serving, Available: serving}, w.Counts())
	require.Zero(w.t, w.Count((*group.Node).MaintenancePending), "every maintenance has happened")
	require.Equal(w.t, w.WantedSpares(), w.Count((*group.Node).SpareReady))
	require.Len(w.t, w.Nodes, target)
	require.Nil(w.t, w.OpenOperation())
}

// runWithoutFaults lets time pass only when nothing else moves. A paused rollout sees its window open and close for ever.
func (w world) runWithoutFaults() {
	idle := 0
	for range 2000 {
		before := w.Version
		wakeAt := w.schedule()
		if !w.Deleted {
			w.recoverWorkloads()
		}
		moved := false
		for _, n := range w.Nodes {
			moved = w.advance(n) || moved
		}
		switch {
		case moved:
			idle = 0
		case w.Version != before:
		case wakeAt.IsZero() || idle > 8:
			return
		default:
			w.Now, idle = wakeAt, idle+1
		}
	}
	require.Fail(w.t, "the group never comes to rest")
}

// logHistory makes a failure readable.
func (w world) logHistory(t *rapid.T) {
	if !t.Failed() {
		return
	}
	t.Log(w.Spec, w.Waits())
	for _, commit := range w.Commits {
		for _, event := range commit.GetEvents() {
			t.Log(commit.GetVersion(), commit.GetTime().AsTime().Format(time.Stamp), event)
		}
	}
}
