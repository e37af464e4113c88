package api_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAPlanWritesNeitherACommitNorASecretAndShowsNoUserData(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	r.apply(named("web", smallSpec(2)))
	stored := func() (count uint64) {
		for info := range s.js.ListStreams(t.Context()).Info() {
			count += info.State.LastSeq
		}
		return count
	}
	before := stored()

	response, err := r.Plans.Plan(t.Context(), &v1.PlanRequest{NodeGroups: []*v1.NodeGroup{
		named("web", withUserData(smallSpec(3), "marker")), named("new", withUserData(smallSpec(1), "marker")),
	}})

	require.NoError(t, err)
	assert.EqualValues(t, 3, response.GetItems()[0].GetForecast().GetAddedNodeCount())
	assert.Equal(t, v1.ApplyResult_CREATED, response.GetItems()[1].GetChange().GetOutcome())
	assert.NotContains(t, response.String(), "marker")
	assert.Equal(t, before, stored())
}

func TestAPlanGoesFurtherBackInALongHistoryOnlyForWhatItLacks(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	id := r.apply(named("web", smallSpec(1))).GetId()
	event := group.NewEvent
	life := func(node string) []*v1.Event {
		return []*v1.Event{
			event(node, &v1.NodeRequested{Revision: 1}), event(node, &v1.MachineCreated{}), event(node, &v1.NodeJoined{}), event(node, &v1.NodeReady{}),
			event(node, &v1.NodeRetired{Reason: v1.NodeRetired_REPLACED}), event(node, &v1.DrainStarted{}), event(node, &v1.NodeDrained{}),
			event(node, &v1.MachineDeleted{}), event(node, &v1.NodeDeleted{}),
		}
	}
	bootSamples := func() int64 {
		response, err := r.Plans.Plan(t.Context(), &v1.PlanRequest{NodeGroups: []*v1.NodeGroup{named("web", smallSpec(2))}})
		require.NoError(t, err)
		return response.GetItems()[0].GetTimes()[1].GetSampleCount()
	}
	s.record(id, life("a")...)
	s.record(id, life("b")...)
	v := view.New(s.log)
	go func() { _ = v.Follow(t.Context()) }()
	require.NoError(t, v.Sync(t.Context()))
	for range 500 {
		require.NoError(t, v.Write(t.Context(), v.Get(id), v.Get(id).NextCommit("test", time.Now(), []*v1.Event{event("", &v1.WindowOpened{})})))
	}
	assert.EqualValues(t, 2, bootSamples())

	s.record(id, life("c")...)
	assert.EqualValues(t, 1, bootSamples())
}
