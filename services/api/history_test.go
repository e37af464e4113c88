package api_test

import (
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestADeletedGroupKeepsItsHistoryAndHidesItsUserData(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	id := r.apply(named("web", withUserData(smallSpec(1), "marker"))).GetId()
	node := group.NodePrefix("web", id) + "-abcdef"
	s.record(id, group.NewEvent(node, &v1.NodeRequested{Revision: 1}))
	timeline, err := r.History.GetTimeline(t.Context(), &v1.GetTimelineRequest{Id: id})
	require.NoError(t, err)
	require.Len(t, timeline.GetItems(), 2)
	created := timeline.GetItems()[0]
	assert.True(t, created.GetByUser())
	assert.Equal(t, []int64{1, 2}, []int64{created.GetLeastAvailable(), created.GetMostNodes()})

	s.record(id, group.NewEvent(node, &v1.NodeRetired{Reason: v1.NodeRetired_SCALE_IN}), group.NewEvent(node, &v1.NodeDeleted{}))
	r.remove(id)
	timeline, err = r.History.GetTimeline(t.Context(), &v1.GetTimelineRequest{Id: id, AfterVersion: 2})
	require.NoError(t, err)
	assert.Len(t, timeline.GetItems(), 3)

	now, err := r.History.GetMoment(t.Context(), &v1.GetMomentRequest{Id: id})
	require.NoError(t, err)
	assert.True(t, now.GetDeleted())
	then, err := r.History.GetMoment(t.Context(), &v1.GetMomentRequest{Id: id, At: &v1.GetMomentRequest_Version{Version: 2}})
	require.NoError(t, err)
	assert.Equal(t, node, then.GetNodes()[0].GetName())
	assert.Equal(t, "<redacted>", then.GetNodeGroup().GetSpec().GetTemplate().GetCloudInitUserData())

	stream, err := r.History.StreamCommits(t.Context(), &v1.StreamCommitsRequest{Name: "web"})
	require.NoError(t, err)
	require.True(t, stream.Receive())
	assert.Len(t, stream.Msg().GetItems(), 5)
	assert.False(t, stream.Receive())
	require.NoError(t, stream.Err())

	explanation, err := r.Why.Why(t.Context(), &v1.WhyRequest{Name: node})
	require.NoError(t, err)
	assert.True(t, explanation.GetGone())

	early := &v1.GetMomentRequest_Time{Time: timestamppb.New(created.GetTime().AsTime().Add(-time.Nanosecond))}
	s.fails(connect.CodeOutOfRange, "did not exist before")(r.History.GetMoment(t.Context(), &v1.GetMomentRequest{Id: id, At: early}))
	s.fails(connect.CodeOutOfRange, "use 1 to 5")(r.History.GetMoment(t.Context(), &v1.GetMomentRequest{Id: id, At: &v1.GetMomentRequest_Version{Version: 6}}))
	s.fails(connect.CodeInvalidArgument, "use 1 to 10000")(r.History.GetTimeline(t.Context(), &v1.GetTimelineRequest{Id: id, MaxPoints: 10_001}))
}

func TestAStoppedGroupGivesTheCommitThatStopsIt(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	id := r.apply(named("web", smallSpec(1))).GetId()
	node := group.NodePrefix("web", id) + "-abcdef"
	s.record(id, group.NewEvent(node, &v1.NodeRequested{Revision: 1}))
	unfoldable := &v1.Commit{Format: group.Format, Cluster: "prod", GroupId: id, Version: 3, Events: []*v1.Event{group.NewEvent(node, &v1.MachineDeleted{})}}
	_, err := s.log.Append(t.Context(), unfoldable, s.commitCount())
	require.NoError(t, err)

	stream, err := r.History.StreamCommits(t.Context(), &v1.StreamCommitsRequest{Id: id})
	require.NoError(t, err)
	require.True(t, stream.Receive())
	assert.Len(t, stream.Msg().GetItems(), 3)
	explanation, err := r.Why.Why(t.Context(), &v1.WhyRequest{Name: node})
	require.NoError(t, err)
	assert.Equal(t, "GroupStopped", explanation.GetWaitingFor()[0].GetCode())
	assert.Contains(t, explanation.GetSummarySentences(), "That is as far as the log can be read, and Drover does nothing for this group.")
}

func TestWhyRefusesAnOffsetThatNoTimeZoneHas(t *testing.T) {
	s := newSite(t)
	s.fails(connect.CodeInvalidArgument, "use -64800 to 64800")(s.replica().Why.Why(t.Context(), &v1.WhyRequest{Name: "a", UtcOffsetSeconds: 64801}))
}

func TestWhyPointsToAnotherClusterOnlyForThoseWhoMayUseIt(t *testing.T) {
	s := newSite(t)
	owner, stranger := s.token("owner", operator, "*"), s.token("stranger", viewer, "lab")
	r := s.replica().as(owner)
	request := &v1.WhyRequest{ParentId: "lab", Name: group.NodePrefix("web", r.apply(named("web", smallSpec(1))).GetId()) + "-abcdef"}
	s.fails(connect.CodeNotFound, "use --cluster prod")(r.Why.Why(t.Context(), request))
	s.fails(connect.CodeNotFound, "no group in cluster lab has ever had")(r.as(stranger).Why.Why(t.Context(), request))
}
