package replay_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// schedule writes a commit in the scheduler's name, sound or not, and cuts it to size as the scheduler does.
func schedule(t *testing.T, h *grouptest.History, events ...*v1.Event) *v1.Commit {
	commit := (&view.Entry{Cluster: h.Cluster, ID: h.ID, Group: h.Group}).NextCommit(fmt.Sprint("decision-", h.Version+1), h.Now, events)
	commit.Author = &v1.Commit_Service{Service: "scheduler"}
	next, err := group.Fold(h.Group, commit)
	require.NoError(t, err)
	h.Group, h.Commits = next, append(h.Commits, commit)
	return commit
}

func decided(h *grouptest.History) []*v1.Event {
	events, _ := rollout.Decide(h.Group, h.Now)
	return events
}

func verify(t *testing.T, h *grouptest.History) (findings []replay.Finding, tally replay.Tally) {
	tally, err := replay.Verify(historyOf(h.Commits), func(f replay.Finding) { findings = append(findings, f) })
	require.NoError(t, err)
	require.Len(t, findings, tally.Findings)
	return findings, tally
}

func summaries(findings []replay.Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, fmt.Sprint(f.Commit.GetId(), " ", f.Kind, " ", len(f.OnlyLogged), " ", len(f.OnlyDecided)))
	}
	return lines
}

func TestEveryBreachOfTheSurgeLimitIsFoundWithItsCommit(t *testing.T) {
	h := grouptest.New(t, grouptest.Spec(2, nil))
	schedule(t, h, decided(h)...)
	h.Boot(h.Requested()...)
	h.MoveTo(2)
	extra := func(name string) *v1.Event { return group.NewEvent(name, &v1.NodeRequested{Revision: 2}) }
	schedule(t, h, append(decided(h), extra("x"), extra("y"))...)
	schedule(t, h, decided(h)...)
	h.Scale(1)
	schedule(t, h, extra("z"))

	findings, tally := verify(t, h)
	assert.Equal(t, []string{
		"decision-6 invariant 0 0", "decision-6 invariant 0 0", "decision-6 decision 2 0", "decision-9 invariant 0 0", "decision-9 decision 1 2",
	}, summaries(findings))
	assert.Contains(t, findings[0].Message, "NodeRequested x: surge: the group has 3 machines already")
	assert.Equal(t, replay.Tally{Commits: 9, Decisions: 4, Findings: 5, Whole: true}, tally)
}

func TestPartOfADecisionPassesOnlyIfTheRestDidNotFit(t *testing.T) {
	small := grouptest.New(t, grouptest.Spec(3, nil))
	schedule(t, small, decided(small)[:2]...)
	findings, _ := verify(t, small)
	assert.Equal(t, []string{"decision-2 decision 0 1"}, summaries(findings))

	// Long names fill a commit with few nodes.
	created := grouptest.Created(grouptest.Spec(60, nil))
	created.GetNodeGroupCreated().NodePrefix = strings.Repeat("n", 10_000)
	large := &grouptest.History{Now: small.Now, Commits: []*v1.Commit{grouptest.Next(nil, small.Now, created)}}
	var err error
	large.Group, err = group.Fold(nil, large.Commits[0])
	require.NoError(t, err)
	require.Less(t, len(schedule(t, large, decided(large)...).GetEvents()), 60)
	schedule(t, large, decided(large)...)
	findings, tally := verify(t, large)
	assert.Empty(t, summaries(findings))
	assert.Equal(t, 2, tally.Decisions)
}

func TestLoggedThresholdsDecideAndWordingDoesNot(t *testing.T) {
	h := grouptest.New(t, grouptest.Spec(1, nil))
	schedule(t, h, group.NewEvent("", &v1.ThresholdsChanged{Thresholds: &v1.RolloutThresholds{FailuresToHalt: 1}}))
	schedule(t, h, decided(h)...)
	h.Record(h.Requested()[0].Name, &v1.MachineCreated{}, &v1.NodeFailed{})
	schedule(t, h, decided(h)...).GetEvents()[0].GetRolloutHalted().Halt.Message = "as an earlier release put it"
	findings, _ := verify(t, h)
	assert.Empty(t, findings)
}

func TestACommitThatCannotBeFoldedEndsTheCheck(t *testing.T) {
	h := grouptest.New(t, grouptest.Spec(1, nil))
	h.Commits = append(h.Commits, grouptest.Next(h.Group, h.Now, group.NewEvent("ghost", &v1.NodeReady{})), h.Commits[0])
	findings, tally := verify(t, h)
	assert.Equal(t, []string{"commit-2 unfoldable 0 0"}, summaries(findings))
	assert.False(t, tally.Whole)
	_, err := replay.Load(historyOf(h.Commits))
	assert.ErrorContains(t, err, "line 3: the commit can't be folded")
}

func TestASpecThatTheAPIWouldRefuseNeitherCrashesNorHangsTheCheck(t *testing.T) {
	for want, spec := range map[string]*v1.NodeGroupSpec{
		"above 5000 nodes": grouptest.Spec(math.MaxInt32, nil),
		"divide by zero":   grouptest.Spec(1, &v1.NodeGroupDeploymentStrategy{MaxSurge: grouptest.Count(1), MaxUnavailable: grouptest.Count(-1)}),
	} {
		h := grouptest.New(t, spec)
		schedule(t, h, group.NewEvent("a", &v1.NodeRequested{Revision: 1}))
		findings, _ := verify(t, h)
		require.Len(t, findings, 1)
		assert.Contains(t, findings[0].Message, want)
	}
}

func TestARewordedChoiceIsTheSameDecisionAndAnotherZoneIsNot(t *testing.T) {
	for zone, findings := range map[string]int{"a": 0, "b": 1} {
		h, revision := grouptest.New(t, grouptest.Spec(1, nil)), grouptest.Revision(2)
		revision.Zones = []string{"a", "b"}
		h.Record("", &v1.NodeGroupUpdated{Spec: h.Spec, Revision: revision})
		events := decided(h)
		request := events[0].GetNodeRequested()
		request.Choice, request.Offering.Zone = "in the words of another release", zone
		schedule(t, h, events...)

		found, _ := verify(t, h)
		assert.Len(t, found, findings, zone)
	}
}
