package invariant_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/invariant"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func on(node string, payloads ...proto.Message) (events []*v1.Event) {
	for _, payload := range payloads {
		events = append(events, group.NewEvent(node, payload))
	}
	return events
}

func retired(reason v1.NodeRetired_Reason) *v1.NodeRetired { return &v1.NodeRetired{Reason: reason} }

var (
	requested = &v1.NodeRequested{Revision: 1}
	outdated  = retired(v1.NodeRetired_OUTDATED)
	hasVolume = &v1.NodeInspected{LocalVolume: &v1.LocalVolume{Name: "disk"}}
	booted    = []proto.Message{&v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeReady{}}
)

// threeNodes has a target of three, and the available nodes 0, 1 and 2.
func threeNodes(t *testing.T, strategy *v1.NodeGroupDeploymentStrategy) *grouptest.History {
	h := grouptest.New(t, grouptest.Spec(3, strategy))
	for i := range 3 {
		h.Record(fmt.Sprint(i), requested)
	}
	h.Boot(h.Requested()...)
	return h
}

func TestSurgeAndAvailability(t *testing.T) {
	type steps = [][]*v1.Event
	count, percent := grouptest.Count, grouptest.Percent
	// Every step but the last is sound.
	for name, test := range map[string]struct {
		surge, unavailable *v1.PercentOrCount
		steps              steps
		broken             string
	}{
		"a request past the surge": {
			steps: steps{on("a", requested), on("b", requested)}, broken: "NodeRequested b: surge: the group has 4 machines already, with a target of 3 and a max_surge of 1",
		},
		"a percent of surge rounds up": {surge: percent(35), steps: steps{on("a", requested), on("b", requested), on("c", requested)}, broken: "c: surge"},
		"a drained machine counts":     {unavailable: count(1), steps: steps{on("a", requested), on("0", outdated, &v1.NodeDrained{}), on("b", requested)}, broken: "b: surge"},
		"a deleted machine does not":   {unavailable: count(1), steps: steps{on("a", requested), on("0", outdated, &v1.NodeDrained{}, &v1.MachineDeleted{}), on("b", requested)}},
		"nor one that is gone":         {steps: steps{on("a", requested), on("0", &v1.MachineLost{}), on("b", requested)}},
		"nor one that is scaled in": {steps: steps{
			on("", &v1.NodeGroupUpdated{Spec: grouptest.Spec(2, nil)}), on("0", retired(v1.NodeRetired_SCALE_IN)), on("a", requested),
		}},
		"unless the target is no lower": {
			unavailable: count(1), steps: steps{on("a", requested), on("0", retired(v1.NodeRetired_SCALE_IN)), on("b", requested)}, broken: "b: surge",
		},
		"unless there is no surge": {surge: count(0), unavailable: count(1), steps: steps{on("0", retired(v1.NodeRetired_SCALE_IN)), on("a", requested)}, broken: "a: surge"},

		"a retirement with nothing to spare": {
			steps: steps{on("0", outdated)}, broken: "NodeRetired 0: availability: 2 nodes are left available, with a target of 3 and a max_unavailable of 0",
		},
		"a percent of unavailable rounds down": {unavailable: percent(66), steps: steps{on("0", outdated), on("1", outdated)}, broken: "1: availability"},
		"a ready node is not yet available":    {steps: steps{on("a", requested), on("a", booted...), on("0", outdated)}, broken: "0: availability"},
		"an available one takes over":          {steps: steps{on("a", requested), on("a", booted...), on("a", &v1.NodeAvailable{}), on("0", outdated)}},
		"a NotReady node gets no exemption":    {steps: steps{on("0", &v1.NodeNotReady{}), on("0", outdated)}, broken: "0: availability"},
		"and uses up the budget":               {unavailable: count(1), steps: steps{on("0", &v1.NodeNotReady{}), on("1", outdated)}, broken: "1: availability"},
		"a lost node is exempt":                {steps: steps{on("0", &v1.MachineLost{Stopped: true}, retired(v1.NodeRetired_MACHINE_LOST))}},
		"and one that a user named":            {steps: steps{on("0", &v1.ReplacementRequested{}, retired(v1.NodeRetired_REPLACED))}},
		"and one that never came up":           {steps: steps{on("0", &v1.NodeNotReady{}), on("a", requested, outdated)}},
		"a cordoned node stands in for none": {steps: steps{
			on("", &v1.NodeGroupUpdated{Spec: grouptest.Spec(3, nil), Revision: grouptest.Revision(2)}), on("a", &v1.NodeRequested{Revision: 2}), on("a", booted...),
			on("a", &v1.NodeAvailable{}, &v1.SchedulingChanged{Cordoned: true}), on("0", outdated),
		}, broken: "0: availability: 1 of the nodes that stand in for it are cordoned"},
		"a local volume keeps its node": {unavailable: count(1), steps: steps{on("0", hasVolume, outdated)}, broken: "0: data: the node has the local volume disk"},
		"even once it is retired":       {unavailable: count(1), steps: steps{on("0", outdated, hasVolume, &v1.NodeDrained{})}, broken: "NodeDrained 0: data"},
		"unless a user forces it":       {steps: steps{on("0", hasVolume, &v1.ReplacementRequested{Force: true}, retired(v1.NodeRetired_REPLACED))}},
		"a failed workload holds a rollout": {unavailable: count(1), steps: steps{
			on("", &v1.WorkloadsChecked{Unhealthy: []*v1.UnhealthyWorkload{{Name: "Deployment shop/web", Relapsed: true}}}), on("0", outdated),
		}, broken: "0: workloads"},
		"a rollout waives no budget":     {unavailable: count(1), steps: steps{on("0", outdated, &v1.DrainStarted{}, &v1.BudgetsWaived{})}, broken: "0: budgets"},
		"a reason alone exempts nothing": {steps: steps{on("0", retired(v1.NodeRetired_REPLACED))}, broken: "0: availability"},
	} {
		t.Run(name, func(t *testing.T) {
			h := threeNodes(t, &v1.NodeGroupDeploymentStrategy{MaxSurge: test.surge, MaxUnavailable: test.unavailable})
			// One commit holds them all, so each event has to be judged on the state just before it.
			commit := grouptest.Next(h.Group, h.Now, slices.Concat(test.steps...)...)
			_, err := group.Fold(h.Group, commit)
			require.NoError(t, err)
			if _, err = invariant.Fold(h.Group, commit); test.broken == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, fmt.Sprintf("commit %s (version %d)", commit.GetId(), commit.GetVersion()))
			require.ErrorContains(t, err, test.broken)
		})
	}
}

func TestADrainTimesOutNoSoonerThanItsDeadline(t *testing.T) {
	for _, test := range []struct {
		timeout, after time.Duration
		sound          bool
	}{{time.Minute, time.Minute, true}, {time.Minute, time.Minute - 1, false}, {0, 1000 * time.Hour, false}} {
		h := threeNodes(t, &v1.NodeGroupDeploymentStrategy{MaxUnavailable: grouptest.Count(1), DrainTimeout: durationpb.New(test.timeout)})
		h.Record("0", outdated, &v1.DrainStarted{})
		at := h.Node("0").Drain.StartedAt.Add(test.after)
		_, err := invariant.Fold(h.Group, grouptest.Next(h.Group, at, on("0", &v1.DrainTimedOut{DeletesPods: true, Deadline: timestamppb.New(at)})...))
		if test.sound {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, "DrainTimedOut 0: budgets")
		}
	}
}

func TestADrainDeletesNoPodUnderHaltAndDoesNotEndUnderTheBrake(t *testing.T) {
	h := threeNodes(t, &v1.NodeGroupDeploymentStrategy{
		MaxUnavailable: grouptest.Count(1), DrainTimeout: durationpb.New(time.Minute), OnDrainTimeout: v1.NodeGroupDeploymentStrategy_HALT,
	})
	h.Record("0", outdated, &v1.DrainStarted{})
	later := h.Now.Add(time.Hour)
	_, err := invariant.Fold(h.Group, grouptest.Next(h.Group, later, on("0", &v1.DrainTimedOut{DeletesPods: true, Deadline: timestamppb.New(later)})...))
	require.ErrorContains(t, err, "DrainTimedOut 0: budgets")
	_, err = invariant.Fold(h.Group, grouptest.Next(h.Group, later, on("0", &v1.NodeUnhealthy{}, &v1.RepairBraked{}, &v1.NodeDrained{})...))
	require.ErrorContains(t, err, "NodeDrained 0: brake")
}

func TestAnEventThatCannotHappenIsNotBlamedOnAnInvariant(t *testing.T) {
	_, err := invariant.Fold(nil, grouptest.Next(nil, time.Now(), on("a", requested)...))
	require.ErrorContains(t, err, "the group has not been created")
	h := threeNodes(t, nil)
	_, err = invariant.Fold(h.Group, grouptest.Next(h.Group, h.Now, on("0", &v1.MachineCreated{})...))
	require.ErrorContains(t, err, "MachineCreated 0: that can't happen")
}
