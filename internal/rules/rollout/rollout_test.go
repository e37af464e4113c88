package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestTwoNewNodesReadyTogetherRetireTwoOldNodesTogether(t *testing.T) {
	w := running(t, 3, &strategy{MaxSurge: percent(35)})
	w.MoveTo(2)
	w.schedule()
	require.Len(t, w.Requested(), 2)
	require.Empty(t, w.Retired())

	w.Boot(w.Requested()...)
	w.Record("", &v1.InspectionRequested{}, &v1.InspectionFinished{})
	events, _ := rollout.Decide(w.Group, w.Now)
	w.Commit(events...)
	require.Len(t, w.Retired(), 2)
}

func TestOneFreedPlaceStartsTheNextNodeWithoutWaitingForTheWave(t *testing.T) {
	w := running(t, 10, &strategy{MaxSurge: count(3)})
	w.MoveTo(2)
	w.schedule()
	w.Boot(w.Requested()[0])
	w.schedule()
	w.Remove(w.Retired()...)
	w.schedule()
	require.Len(t, w.Requested(), 3)
}

func TestLimitsThatBothRoundToZeroAllowOneUnavailableNode(t *testing.T) {
	w := running(t, 3, &strategy{MaxSurge: count(0), MaxUnavailable: percent(10)})
	w.MoveTo(2)
	w.schedule()
	require.Len(t, w.Retired(), 1)
	require.Empty(t, w.Requested())
}

func TestNotReadyNodesAreNotFreeToDelete(t *testing.T) {
	w := running(t, 4, &strategy{MaxUnavailable: count(1)})
	for _, n := range w.Nodes {
		w.Record(n.Name, &v1.NodeNotReady{Reason: "unreachable"})
	}
	w.MoveTo(2)
	w.schedule()
	w.Boot(w.Requested()...)
	w.schedule()
	require.Empty(t, w.Retired())
	require.Equal(t, "NodeNotReady", w.Waits()[0].GetCode())
}

func TestScaleInRetiresWhatNeverCameUpThenTheOutdatedThenTheOldest(t *testing.T) {
	w := running(t, 2, nil)
	w.MoveTo(2)
	w.finish()
	oldest := w.Nodes[0]
	if group.ByAge(w.Nodes[1], oldest) < 0 {
		oldest = w.Nodes[1]
	}
	w.Scale(4)
	w.schedule()
	w.Boot(w.Requested()[0])
	neverUp := w.Requested()[0]

	w.Scale(3)
	w.schedule()
	require.Equal(t, neverUp.Name, w.Retired()[0].Name)
	w.finish()
	w.Scale(2)
	w.schedule()
	require.Equal(t, oldest.Name, w.Retired()[0].Name)
	require.Equal(t, v1.NodeRetired_SCALE_IN, w.Retired()[0].Retirement)
}

func TestScaleInDuringARolloutTakesOutdatedNodesAndKeepsTheSurge(t *testing.T) {
	w := running(t, 10, nil)
	w.MoveTo(2)
	w.schedule()
	surge := w.Requested()[0]
	w.Scale(6)
	w.schedule()
	require.Len(t, w.Retired(), 4)
	require.True(t, w.Node(surge.Name).Active())
}

func TestScaleInWithADrainTimeoutDrainsNoMoreThanARolloutWould(t *testing.T) {
	w := running(t, 20, &strategy{MaxSurge: percent(10), MaxUnavailable: count(1), DrainTimeout: durationpb.New(time.Minute)})
	w.Record("", &v1.DeletionRequested{})
	w.schedule()
	require.Len(t, w.Retired(), 3)
	w.Remove(w.Retired()[0])
	w.schedule()
	require.Len(t, w.Retired(), 3)

	w.Record("", &v1.DeletionRequested{Force: true})
	w.schedule()
	require.Len(t, w.Retired(), 19)
	w.finish()
	require.True(t, w.Deleted)
}

func TestGoingBackKeepsTheSurvivorsAndCallsOffTheirDrains(t *testing.T) {
	w := running(t, 3, nil)
	w.MoveTo(2)
	w.schedule()
	w.Boot(w.Requested()...)
	w.schedule()
	draining := w.Retired()[0].Name
	w.Record(draining, &v1.DrainStarted{})

	w.MoveTo(1)
	w.schedule()
	require.True(t, w.Node(draining).Uncordoning)
	require.Empty(t, w.Retired(), "the surge node stays until the cordon is off")
	w.Record(draining, &v1.NodeUncordoned{})
	w.finish()
	require.Len(t, w.ofRevision(1), 3)
	require.NotNil(t, w.Node(draining))
	require.False(t, w.Reconciling)
}

func TestADrainedNodeIsNotCalledBack(t *testing.T) {
	w := running(t, 3, nil)
	w.Scale(2)
	w.schedule()
	w.Record(w.Retired()[0].Name, &v1.NodeDrained{})
	w.Scale(3)
	w.schedule()
	require.Len(t, w.Retired(), 1)
	require.Len(t, w.Requested(), 1)
}

func TestAPausedRolloutKeepsItsSurgeAndScalesWithTheLastGoodRevision(t *testing.T) {
	w := running(t, 4, nil)
	w.MoveTo(2)
	w.schedule()
	surge := w.Requested()[0].Name
	w.Record(surge, &v1.MachineCreated{})
	w.Record("", &v1.RolloutPaused{})

	w.Scale(7)
	w.schedule()
	require.Len(t, w.Requested(), 2)
	require.EqualValues(t, 1, w.Requested()[0].Revision)
	w.Boot(w.Requested()...)
	w.Record(surge, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{})
	w.schedule()
	require.Empty(t, w.Retired())

	w.Record("", &v1.RolloutResumed{})
	w.finish()
	require.Len(t, w.ofRevision(2), 7)
}

func TestThreeFailedNodesHaltTheRolloutWithTheOldNodesServing(t *testing.T) {
	w := running(t, 3, nil)
	w.MoveTo(2)
	for range 3 {
		w.scheduleAfterBackoff()
		require.Nil(t, w.Halt)
		w.failToStart(w.Requested()...)
		w.schedule()
		w.Remove(w.Retired()...)
	}
	w.finish()
	require.Equal(t, v1.Halt_NODES_FAILED, w.Halt.GetReason())
	require.EqualValues(t, code.Code_FAILED_PRECONDITION, w.CurrentOperation.GetStatus().GetCode())
	require.Equal(t, 3, w.Counts().Ready)
	require.False(t, w.Reconciling)

	w.Record(w.Nodes[0].Name, &v1.MachineLost{})
	w.finish()
	require.Len(t, w.ofRevision(1), 3, "a lost node is replaced with the revision that works")

	w.Record("", &v1.RolloutResumed{})
	w.finish()
	require.Len(t, w.ofRevision(2), 3)
	require.EqualValues(t, code.Code_OK, w.CurrentOperation.GetStatus().GetCode())
}

func TestRollBackReturnsTheNodesAndLeavesTheSpec(t *testing.T) {
	w := running(t, 4, &strategy{OnFailure: v1.Failure_ROLL_BACK})
	w.MoveTo(2)
	w.schedule()
	w.Boot(w.Requested()...)
	w.schedule()
	w.Remove(w.Retired()...)
	w.schedule()
	w.Record(w.Requested()[0].Name, &v1.MachineFailed{Class: v1.MachineFailed_INVALID, Message: "no such subnet"})
	w.finish()

	require.Len(t, w.ofRevision(1), 4)
	require.Len(t, w.Nodes, 4)
	require.EqualValues(t, 2, w.Current().Number)
	require.Contains(t, w.CurrentOperation.GetStatus().GetMessage(), "no such subnet")
}

func TestARevisionThatTheGroupHasConvergedOnIsNeverRolledBack(t *testing.T) {
	w := running(t, 3, &strategy{OnFailure: v1.Failure_ROLL_BACK})
	w.MoveTo(2)
	w.finish()
	for _, n := range w.Nodes {
		w.Record(n.Name, &v1.MachineLost{})
	}
	w.schedule()
	w.failToStart(w.Requested()...)
	w.finish()
	require.Nil(t, w.Halt)
	require.Len(t, w.ofRevision(2), 3)
}

func TestQuotaErrorsAreNotNodeFailures(t *testing.T) {
	w := running(t, 2, nil)
	w.MoveTo(2)
	w.schedule()
	for range 10 {
		w.Record(w.Requested()[0].Name, &v1.MachineFailed{Class: v1.MachineFailed_QUOTA})
		w.schedule()
	}
	require.Nil(t, w.Halt)
	require.Equal(t, "QuotaExceeded", w.Waits()[0].GetCode())
}

func TestReplacingFailedNodesBacksOff(t *testing.T) {
	w := running(t, 0, nil)
	w.Scale(1)
	var waits []time.Duration
	for range 4 {
		w.scheduleAfterBackoff()
		w.failToStart(w.Requested()...)
		waits = append(waits, w.schedule().Sub(w.Now).Round(time.Second))
		w.Remove(w.Retired()...)
	}
	require.Equal(t, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second}, waits)
}

func TestANamedNodeIsReplacedSurgeFirstEvenWhilePaused(t *testing.T) {
	w := running(t, 3, &strategy{MaxUnavailable: count(1)})
	w.Record("", &v1.RolloutPaused{})
	named := w.Nodes[1].Name
	w.Record(named, &v1.ReplacementRequested{})
	w.schedule()
	require.Empty(t, w.Retired())
	w.Boot(w.Requested()...)
	w.schedule()
	require.Equal(t, v1.NodeRetired_REPLACED, w.Node(named).Retirement)
}

func TestANamedNodeGoesEvenIfOthersHaveUsedUpTheBudget(t *testing.T) {
	w := running(t, 3, nil)
	w.Record(w.Nodes[0].Name, &v1.NodeNotReady{Reason: "unreachable"})
	named := w.Nodes[1].Name
	w.Record(named, &v1.ReplacementRequested{})
	w.finish()
	require.Nil(t, w.Node(named))
	require.Len(t, w.Nodes, 3)
}

func TestATimedOutReplacementHaltsAndDrainsNoOtherNodeInstead(t *testing.T) {
	w := running(t, 3, &strategy{DrainTimeout: durationpb.New(time.Minute), OnDrainTimeout: v1.NodeGroupDeploymentStrategy_HALT})
	named := w.Nodes[2].Name
	w.Record(named, &v1.ReplacementRequested{})
	w.schedule()
	w.Boot(w.Requested()...)
	w.schedule()
	w.Record(named, &v1.DrainStarted{})
	w.Now = w.Now.Add(time.Minute)
	w.Record(named, &v1.DrainTimedOut{})
	w.schedule()
	w.Record(named, &v1.NodeUncordoned{})
	w.schedule()
	require.Equal(t, v1.Halt_DRAIN_TIMED_OUT, w.Halt.GetReason())
	require.Empty(t, w.Retired())

	w.Record("", &v1.RolloutResumed{})
	w.finish()
	require.Nil(t, w.Node(named))
}

func TestATimedOutScaleInKeepsDraining(t *testing.T) {
	w := running(t, 3, &strategy{DrainTimeout: durationpb.New(time.Minute), OnDrainTimeout: v1.NodeGroupDeploymentStrategy_HALT})
	w.Scale(2)
	w.schedule()
	w.Record(w.Retired()[0].Name, &v1.DrainStarted{})
	w.Now = w.Now.Add(time.Minute)
	w.Record(w.Retired()[0].Name, &v1.DrainTimedOut{})
	w.schedule()
	require.Nil(t, w.Halt)
	require.Len(t, w.Retired(), 1)
}

func TestAScaleInIsNotCalledOffForANodeThatItWouldTakeAgain(t *testing.T) {
	w := running(t, 4, &strategy{MaxSurge: count(2)})
	w.MoveTo(2)
	w.schedule()
	fresh := w.Requested()
	w.Boot(fresh...)
	w.Record(fresh[0].Name, &v1.MaintenanceRequested{StartAt: timestamppb.New(w.Now.Add(time.Hour))})
	w.Scale(3)
	w.Record("", &v1.InspectionRequested{}, &v1.InspectionFinished{})
	events, _ := rollout.Decide(w.Group, w.Now)
	w.Commit(events...)
	require.True(t, w.Node(fresh[0].Name).Retired())

	events, _ = rollout.Decide(w.Group, w.Now)

	for _, event := range events {
		require.Nil(t, event.GetNodeReinstated(), event.GetNode())
	}
}
