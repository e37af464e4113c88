package group_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func status(h *grouptest.History) *v1.NodeGroupStatus { return h.Resource().GetStatus() }

func TestHowAnOperationEnds(t *testing.T) {
	halted := &v1.RolloutHalted{Halt: &v1.Halt{Message: "three nodes failed"}}
	for name, test := range map[string]struct {
		events []proto.Message
		want   string
	}{
		"the group converges":       {[]proto.Message{&v1.NodeGroupConverged{}}, "OK"},
		"a later change takes over": {[]proto.Message{&v1.NodeGroupUpdated{Spec: grouptest.Spec(2, nil)}, &v1.NodeGroupConverged{}}, "ABORTED"},
		"the group is deleted":      {[]proto.Message{&v1.DeletionRequested{}}, "ABORTED"},
		"the rollout halts":         {[]proto.Message{halted, &v1.RolloutResumed{}, &v1.NodeGroupConverged{}}, "FAILED_PRECONDITION"},
		"a pause leaves it running": {[]proto.Message{&v1.RolloutPaused{}, &v1.RolloutResumed{}}, "open"},
	} {
		h := running(t, 1)
		h.MoveTo(2)
		id := h.LastCommitID
		for _, event := range test.events {
			h.Record("", event)
		}
		op, got := h.Operation(id), "open"
		if op.GetStatus() != nil {
			got = code.Code(op.GetStatus().GetCode()).String()
		}
		require.Equal(t, test.want, got, name)
		require.Equal(t, got == "open", op.GetFinishedAt() == nil, name)
	}
}

func TestAnOpenOperationOutlastsTheListOfTheLatest(t *testing.T) {
	h := running(t, 1)
	h.MoveTo(2)
	id := h.LastCommitID
	for range 150 {
		h.Record("", &v1.RolloutPaused{})
	}
	require.Len(t, h.Operations, 100)
	require.Equal(t, id, h.OpenOperation().GetId())
	h.Record("", &v1.NodeGroupConverged{})
	require.NotNil(t, h.Operation(id).GetStatus())
}

func TestTheResourceVersionRisesOnlyWithAUsersChange(t *testing.T) {
	h := running(t, 2)
	metadata := h.Resource().GetMetadata()
	require.EqualValues(t, 1, metadata.GetResourceVersion())
	require.Equal(t, metadata.GetCreatedAt().AsTime(), metadata.GetUpdatedAt().AsTime())
	require.False(t, status(h).GetReconciling())
	h.Scale(3)
	require.EqualValues(t, 2, h.Resource().GetMetadata().GetResourceVersion())
	require.True(t, status(h).GetReconciling())
}

func TestTheStateWaitsForTheFirstFullTargetAndDoesNotFallBack(t *testing.T) {
	h := grouptest.New(t, grouptest.Spec(2, nil))
	add(h, "a", 1)
	require.Equal(t, v1.NodeGroupStatus_PROVISIONING, status(h).GetState())
	add(h, "b", 1)
	h.Record("a", &v1.NodeNotReady{})
	require.Equal(t, v1.NodeGroupStatus_RUNNING, status(h).GetState())
	h.Record("", &v1.DeletionRequested{})
	require.Equal(t, v1.NodeGroupStatus_DELETING, status(h).GetState())
	require.Zero(t, status(h).GetTargetNodeCount())
}

func TestCountsFollowANodeThroughItsLife(t *testing.T) {
	h := grouptest.New(t, grouptest.Spec(1, &v1.NodeGroupDeploymentStrategy{MaxUnavailable: grouptest.Count(1)}))
	h.MoveTo(2)
	for _, step := range []struct {
		event                   proto.Message
		nodes, ready, available int64
		phase                   v1.Node_Phase
	}{
		{requested, 0, 0, 0, v1.Node_REQUESTED},
		{&v1.MachineCreated{}, 1, 0, 0, v1.Node_STARTING},
		{&v1.NodeJoined{}, 1, 0, 0, v1.Node_STARTING},
		{&v1.NodeReady{}, 1, 1, 0, v1.Node_STARTING},
		{&v1.NodeAvailable{}, 1, 1, 1, v1.Node_READY},
		{&v1.NodeNotReady{}, 1, 0, 0, v1.Node_NOT_READY},
		{&v1.NodeReady{}, 1, 1, 1, v1.Node_READY},
		{retired, 1, 0, 0, v1.Node_DRAINING},
		{&v1.DrainStarted{}, 1, 0, 0, v1.Node_DRAINING},
		{&v1.NodeReinstated{}, 1, 0, 0, v1.Node_RETURNING},
		{&v1.NodeUncordoned{}, 1, 1, 1, v1.Node_READY},
		{retired, 1, 0, 0, v1.Node_DRAINING},
		{&v1.NodeDrained{}, 1, 0, 0, v1.Node_DELETING},
		{&v1.MachineDeleted{}, 0, 0, 0, v1.Node_DELETING},
	} {
		h.Record("a", step.event)
		s := status(h)
		require.Equal(t, []int64{step.nodes, step.ready, step.available, step.nodes},
			[]int64{s.GetNodeCount(), s.GetReadyNodeCount(), s.GetAvailableNodeCount(), s.GetOutdatedNodeCount()}, "after %T", step.event)
		require.Equal(t, step.phase, h.NodeResource(h.Node("a")).GetPhase(), "after %T", step.event)
	}
}

func TestTheVersionMovesOnlyWithTheLastOldNode(t *testing.T) {
	h := running(t, 2)
	h.MoveTo(2)
	add(h, "new", 2)
	for _, name := range []string{"0", "1"} {
		h.Record(name, retired, &v1.NodeDrained{})
		require.Equal(t, "1.33.0-nebius-node.1", status(h).GetVersion())
		h.Record(name, &v1.MachineDeleted{})
	}
	require.Equal(t, "1.33.0-nebius-node.2", status(h).GetVersion())
}

func TestRepeatedNoticesMergeAndSayWhatToDo(t *testing.T) {
	h := running(t, 1)
	h.Record("a", requested)
	first := h.Now
	for _, message := range []string{"first", "second", "third"} {
		h.Record("a", &v1.MachineFailed{Class: v1.MachineFailed_QUOTA, Message: message})
		h.Record("0", &v1.NodeNotReady{Reason: message})
		h.Now = h.Now.Add(time.Minute)
	}
	var codes []string
	for _, notice := range status(h).GetEvents() {
		codes = append(codes, notice.GetLastOccurrence().GetCode())
	}
	require.Equal(t, []string{"NodeGroupCreated", "NodeGroupConverged", "QuotaExceeded", "NodeNotReady"}, codes)
	quota := status(h).GetEvents()[2]
	require.EqualValues(t, 3, quota.GetOccurrenceCount())
	require.Equal(t, first, quota.GetFirstOccurredAt().AsTime())
	require.WithinDuration(t, first.Add(2*time.Minute), quota.GetLastOccurrence().GetOccurredAt().AsTime(), time.Second)
	require.Equal(t, v1.ResourceEvent_WARN, quota.GetLastOccurrence().GetLevel())
	require.Regexp(t, "^a: .*third; raise the quota", quota.GetLastOccurrence().GetMessage())
}

func TestABlockedDrainLeadsTheWaitsWithItsPodAndBudget(t *testing.T) {
	h := running(t, 30)
	for _, n := range h.Nodes {
		h.Record(n.Name, retired, &v1.DrainStarted{})
	}
	h.Record("9", &v1.DrainBlocked{Kind: v1.DrainBlocked_BUDGET, Pod: "shop/db-0", Budget: "shop/db"})
	waits := status(h).GetWaitingFor()
	require.Equal(t, "9", waits[0].GetNode())
	require.Equal(t, "pod shop/db-0 is held by disruption budget shop/db; give the workload more ready replicas or relax the budget, or set strategy.drain_timeout", waits[0].GetMessage())
	require.Equal(t, "24 more nodes", waits[len(waits)-1].GetMessage())
}

func TestIDsDifferAndNodeNamesAreHostNames(t *testing.T) {
	ids := map[string]bool{}
	for _, name := range []string{"a", "A", "A_b..c", strings.Repeat("n", 63), strings.Repeat("n", 49) + ".x"} {
		for deletions := range 2 {
			id := group.ID("test", "dev", name, deletions)
			require.Regexp(t, "^mk8snodegroup-[a-z0-9]+$", id)
			require.False(t, ids[id])
			ids[id] = true
			g := group.Group{ID: id, NodePrefix: group.NodePrefix(name, id)}
			require.Empty(t, content.IsDNS1123Label(g.NewNodeName(time.Now())))
		}
	}
}
