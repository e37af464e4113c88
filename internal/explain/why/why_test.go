package why_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/explain/why"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func decide(h *grouptest.History) {
	events, _ := rollout.Decide(h.Group, h.Now)
	if h.Commit(events...); h.FinishInspection() {
		decide(h)
	}
}

func oneNode(t *testing.T) (h *grouptest.History, node string) {
	h = grouptest.New(t, grouptest.Spec(1, nil))
	decide(h)
	h.Boot(h.Requested()...)
	decide(h)
	return h, h.Nodes[0].Name
}

func explain(h *grouptest.History, question why.Question) (*v1.Explanation, error) {
	return why.Explain(question, func(yield func(replay.Record, error) bool) {
		for _, commit := range h.Commits {
			if !yield(replay.Record{Commit: commit}, nil) {
				return
			}
		}
	})
}

func steps(t *testing.T, h *grouptest.History, node string) (messages []string) {
	e, err := explain(h, why.Question{Node: node})
	require.NoError(t, err)
	for _, step := range e.GetSteps() {
		messages = append(messages, step.GetMessage())
	}
	return messages
}

func TestAThousandFlapsAreTwoSteps(t *testing.T) {
	h, node := oneNode(t)
	before := len(steps(t, h, node))
	for i := range 1000 {
		h.Record(node, &v1.NodeNotReady{Reason: fmt.Sprint("fault ", i)})
		h.Now = h.Now.Add(time.Minute)
		h.Record(node, &v1.NodeReady{})
	}
	assert.Equal(t, []string{"Not ready: fault 0 (1000 times in 16h39m; the last: fault 999)", "Ready again (1000 times in 16h39m)"}, steps(t, h, node)[before:])
}

func TestBlockedPodsAreMergedByTheirBudget(t *testing.T) {
	h, node := oneNode(t)
	h.Scale(0)
	decide(h)
	h.Record(node, &v1.DrainStarted{})
	before := len(steps(t, h, node))
	for i := range 100 {
		h.Record(node, &v1.DrainBlocked{Kind: v1.DrainBlocked_BUDGET, Pod: fmt.Sprint("a/pod-", i), Budget: []string{"a/db", "a/web"}[i%2]})
		h.Now = h.Now.Add(time.Second)
	}
	told := steps(t, h, node)[before:]
	require.Len(t, told, 2)
	assert.Equal(t, "Drain blocked: pod a/pod-0 is held by disruption budget a/db (50 times in 1m38s; the last: pod a/pod-98 is held by disruption budget a/db)", told[0])
}

func TestALongStoryKeepsItsStartItsEndAndTheCauseOfItsAnswer(t *testing.T) {
	h, node := oneNode(t)
	toggle := func() {
		for range 200 {
			h.Record(node, &v1.MaintenanceScheduled{}, &v1.MaintenanceCancelled{})
		}
	}
	toggle()
	h.Record("", &v1.NodeGroupUpdated{Spec: h.Spec, Revision: grouptest.Revision(2), Changes: []*v1.FieldChange{{Field: "spec.template.os", Before: `"a"`, After: `"b"`}}})
	decide(h)
	toggle()
	told := steps(t, h, node)
	assert.LessOrEqual(t, len(told), 81)
	assert.Equal(t, "test created the group with 1 node", told[0])
	assert.Contains(t, told, `test changed spec.template.os from "a" to "b" (revision 2)`)
	assert.Contains(t, strings.Join(told, "\n"), " steps left out, up to 2026-03-01")
	assert.Equal(t, "The provider withdrew its notice of maintenance", told[len(told)-1])
}

func TestAnOldScaleInIsNotBlamedForALaterSurplus(t *testing.T) {
	h := grouptest.New(t, grouptest.Spec(2, nil))
	decide(h)
	h.Boot(h.Requested()...)
	h.Scale(1)
	decide(h)
	h.Remove(h.Retired()...)
	decide(h)
	h.Record(h.Nodes[0].Name, &v1.MaintenanceScheduled{})
	decide(h)
	surge := h.Requested()[0].Name
	h.Record(h.Select(func(n *group.Node) bool { return n.MaintenancePending() })[0].Name, &v1.MaintenanceCancelled{})
	decide(h)
	e, err := explain(h, why.Question{Node: surge})
	require.NoError(t, err)
	assert.Contains(t, e.GetSummary(), "It was retired because the group had 2 nodes and a target of 1.")
}

func TestAnUnknownNameGetsSuggestions(t *testing.T) {
	h, node := oneNode(t)
	for _, slip := range []string{node[:len(node)-1] + "!", node[:len(node)-2], strings.ToUpper(node), node + ".internal"} {
		_, err := explain(h, why.Question{Node: slip})
		assert.ErrorContains(t, err, "did you mean "+node+"?")
	}
	_, err := explain(h, why.Question{Node: "other"})
	assert.ErrorContains(t, err, "`drover events web --type NodeRequested`")
	_, err = explain(h, why.Question{Node: node, Version: 1})
	assert.ErrorContains(t, err, "up to version 1")
}
