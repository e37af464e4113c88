package why_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/explain/why"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// drawEvents returns what the scheduler decides, or something that a user or another service might report.
func drawEvents(t *rapid.T, h *grouptest.History) []*v1.Event {
	later := timestamppb.New(h.Now.Add(3 * time.Hour))
	switch actor := rapid.IntRange(0, 9).Draw(t, "actor"); {
	case actor < 3 && h.Inspection.Requested:
		return []*v1.Event{group.NewEvent("", &v1.InspectionFinished{})}
	case actor < 3 || len(h.Nodes) == 0:
		events, _ := rollout.Decide(h.Group, h.Now)
		return events
	case actor < 5:
		return []*v1.Event{group.NewEvent("", rapid.SampledFrom([]proto.Message{
			&v1.NodeGroupUpdated{Spec: h.Spec, Revision: grouptest.Revision(h.NextRevisionNumber())}, &v1.RolloutPaused{}, &v1.RolloutResumed{},
			&v1.RolloutHalted{Halt: &v1.Halt{Reason: v1.Halt_NODES_FAILED, Message: "nodes failed"}}, &v1.MachinesSurveyed{},
			&v1.TenancyFailed{Message: "forbidden"}, &v1.NodeGroupUpdated{Spec: grouptest.Spec(0, nil)}, &v1.NodeGroupRestored{},
		}).Draw(t, "of the group"))}
	}
	node := h.Nodes[rapid.IntRange(0, len(h.Nodes)-1).Draw(t, "node")].Name
	var events []*v1.Event
	for _, payload := range rapid.SampledFrom([][]proto.Message{
		{&v1.MachineCreated{}},
		{&v1.MachineFailed{Class: v1.MachineFailed_QUOTA, Message: "no quota", RetryAt: later}},
		{&v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{}},
		{&v1.MachineCreated{}, &v1.JoinFailureSeen{Output: "no route"}},
		{&v1.ReplacementRequested{}},
		{&v1.MaintenanceRequested{StartAt: later}},
		{&v1.MaintenanceScheduled{Deadline: later}},
		{&v1.NodeNotReady{Reason: "Ready=False"}},
		{&v1.NodeUnhealthy{Reason: "KernelDeadlock=True", DueAt: later}},
		{&v1.NodeUnhealthy{Reason: "KernelDeadlock=True", DueAt: later}, &v1.RepairBraked{Reason: "too many"}},
		{&v1.NodeUnhealthy{Reason: "KernelDeadlock=True", DueAt: later}, &v1.RepairDue{Reason: "KernelDeadlock=True", Action: v1.Repair_RESTART}},
		{&v1.NodeStalled{Reason: "the provider is down"}},
		{&v1.DrainStarted{}, &v1.DrainBlocked{Kind: v1.DrainBlocked_BUDGET, Pod: "shop/db-0", Budget: "shop/db"}},
		{&v1.NodeDrained{}},
	}).Draw(t, "of a node") {
		events = append(events, group.NewEvent(node, payload))
	}
	return events
}

func TestWhyAndStatusAgreeOnWhatANodeWaitsFor(t *testing.T) {
	compared := map[string]bool{}
	seeded.Check(t, 400, func(t *rapid.T) {
		// Status lists only five nodes of a kind, and this group never has more.
		h := grouptest.New(t, grouptest.Spec(rapid.IntRange(1, 2).Draw(t, "size"), nil))
		decide(h)
		h.Boot(h.Requested()...)
		for range 25 {
			h.Now = h.Now.Add(time.Minute)
			commit := grouptest.Next(h.Group, h.Now, drawEvents(t, h)...)
			next, err := group.Fold(h.Group, commit)
			if err != nil || len(commit.GetEvents()) == 0 || len(next.Nodes) > 5 {
				continue
			}
			h.Group, h.Commits = next, append(h.Commits, commit)
			for _, n := range h.Nodes {
				e, err := explain(h, why.Question{Node: n.Name})
				require.NoError(t, err)
				requireAgreement(t, n.Name, h.Waits(), e.GetWaitingFor(), compared)
			}
		}
	})
	for _, code := range []string{
		"Restored", "Survey", "RolloutHalted", "RolloutPaused", "TenancyPending", "QuotaExceeded", "RepairBraked", "DrainBlocked", "NodeStalled",
		"JoinFailing", "NodeRestarting", "NodeNotReady", "NodeUnhealthy", "NodeDraining", "NodeStarting", "NodeLeaving", "MaintenanceScheduled",
	} {
		assert.True(t, compared[code], "no case had the wait %s", code)
	}
}

func requireAgreement(t *rapid.T, node string, inStatus, inWhy []*v1.Wait, compared map[string]bool) {
	has := func(waits []*v1.Wait, wait *v1.Wait) bool {
		return slices.ContainsFunc(waits, func(other *v1.Wait) bool { return proto.Equal(wait, other) })
	}
	listed := slices.IndexFunc(inStatus, func(wait *v1.Wait) bool { return wait.GetNode() == node })
	if listed >= 0 {
		require.True(t, has(inWhy, inStatus[listed]), "why lacks %v in %v", inStatus[listed], inWhy)
	}
	for _, wait := range inWhy {
		// Status has no Turn, and lists a node only under its most pressing wait.
		if group.WaitTurn.Is(wait) || group.WaitMaintenanceScheduled.Is(wait) && listed >= 0 && !group.WaitMaintenanceScheduled.Is(inStatus[listed]) {
			continue
		}
		ofGroup := proto.CloneOf(wait)
		ofGroup.Node = ""
		require.True(t, has(inStatus, wait) || has(inStatus, ofGroup), "status lacks %v in %v", wait, inStatus)
		compared[wait.GetCode()] = true
	}
}

func TestTimesInSentencesAreAtTheOffsetThatWasAskedFor(t *testing.T) {
	h, node := oneNode(t)
	h.Record(node, &v1.MaintenanceScheduled{Deadline: timestamppb.New(time.Date(2027, 1, 1, 23, 0, 0, 0, time.UTC))})
	for offset, want := range map[int32]string{0: "due by 2027-01-01 23:00:00 UTC.", 5400: "due by 2027-01-02 00:30:00 +0130."} {
		e, err := explain(h, why.Question{Node: node, UTCOffset: offset})
		require.NoError(t, err)
		require.Len(t, e.GetSummarySentences(), 2)
		assert.Contains(t, e.GetSummarySentences()[1], want)
		assert.Equal(t, e.GetSummarySentences()[0]+" "+e.GetSummarySentences()[1], e.GetSummary())
	}
}
