package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/platform/access"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
)

func TestARequestPastALimitIsRefusedAndChangesNothing(t *testing.T) {
	s := newSite(t)
	s.options.Config.Api.GroupsPerCluster = 2
	r := s.replica()
	r.apply(named("a", smallSpec(0)))

	huge := creation("huge")
	huge.Spec.Description = strings.Repeat("x", 5<<20)
	s.fails(connect.CodeResourceExhausted, "4 MiB")(r.NodeGroups.Create(t.Context(), huge))
	for _, options := range [][]connect.ClientOption{{connect.WithSendGzip()}, {connect.WithSendGzip(), connect.WithGRPC()}} {
		s.fails(connect.CodeResourceExhausted, "4194305")(droverv1connect.NewNodeGroupServiceClient(r.http, r.url, options...).Create(t.Context(), huge))
	}
	s.fails(connect.CodeInvalidArgument, "1000")(r.NodeGroups.List(t.Context(), &v1.ListNodeGroupsRequest{PageSize: 1001}))
	s.fails(connect.CodeInvalidArgument, "1000")(r.NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: make([]*v1.NodeGroup, 1001)}))
	s.fails(connect.CodeResourceExhausted, "groups_per_cluster")(r.NodeGroups.Apply(t.Context(),
		&v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{named("b", smallSpec(0)), named("c", smallSpec(0))}}))
	assert.EqualValues(t, 1, s.commitCount())

	r.apply(named("b", smallSpec(0)))
	s.fails(connect.CodeResourceExhausted, "groups_per_cluster")(r.NodeGroups.Create(t.Context(), creation("c")))
}

func TestOneTokenCannotUseUpAnothersCallsOrStreams(t *testing.T) {
	s := newSite(t)
	s.options.Config.Api.RequestsPerSecond, s.options.Config.Api.StreamsPerToken = 5, 1
	greedy, modest := s.token("greedy", viewer, "*"), s.token("modest", operator, "*")
	r := s.replica().as(modest)
	r.apply(named("web", smallSpec(0)))
	watch := func(ctx context.Context, token string) error {
		stream, err := r.as(token).NodeGroups.Watch(ctx, &v1.WatchRequest{})
		if err == nil && !stream.Receive() {
			err = stream.Err()
		}
		return err
	}
	first, closeFirst := context.WithCancel(t.Context())
	require.NoError(t, watch(first, greedy))
	s.fails(connect.CodeResourceExhausted, "streams_per_token")(nil, watch(t.Context(), greedy))
	var err error
	for err == nil {
		_, err = r.as(greedy).NodeGroups.GetServerInfo(t.Context(), &v1.GetServerInfoRequest{})
	}
	s.fails(connect.CodeResourceExhausted, "requests_per_second")(nil, err)
	require.NoError(t, watch(t.Context(), modest))

	closeFirst()
	require.Eventually(t, func() bool { return watch(t.Context(), greedy) == nil }, time.Minute, 300*time.Millisecond)
}

func TestAWatcherThatReadsNothingDelaysNobodyAndSkipsAhead(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	narrow := r.http.Transport.(*http.Transport).Clone()
	narrow.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10}
	slow, err := droverv1connect.NewNodeGroupServiceClient(&http.Client{Transport: narrow}, r.url, connect.WithAcceptCompression("gzip", nil, nil)).
		Watch(t.Context(), &v1.WatchRequest{})
	require.NoError(t, err)
	quick, err := r.NodeGroups.Watch(t.Context(), &v1.WatchRequest{})
	require.NoError(t, err)

	const changes = 30
	for size := range int64(changes) {
		spec := smallSpec(size)
		spec.Description = fmt.Sprintf("%4000d", size)
		r.apply(named("web", spec))
		require.True(t, quick.Receive(), quick.Err())
		require.Equal(t, size, quick.Msg().GetNodeGroup().GetSpec().GetFixedNodeCount())
	}
	received := 0
	for ; slow.Msg().GetNodeGroup().GetSpec().GetFixedNodeCount() != changes-1; received++ {
		require.True(t, slow.Receive(), slow.Err())
	}
	assert.Less(t, received, changes/2)
}

func TestLargeCallsOnOneConnectionTakeTurnsAndGiveThemBack(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	large := creation("large")
	large.Spec.Description = strings.Repeat("x", 2<<20)
	for range 3 {
		var callers sync.WaitGroup
		for range 12 {
			callers.Go(func() { s.fails(connect.CodeInvalidArgument, "limit is 192")(r.NodeGroups.Create(t.Context(), large)) })
		}
		callers.Wait()
	}
}

func TestOneTokensUnfinishedRequestsAreBoundedAndHoldUpNoOtherToken(t *testing.T) {
	s := newSite(t)
	greedy, modest := s.token("greedy", operator, "*"), s.token("modest", operator, "*")
	r := s.replica()
	large := creation("large")
	large.Spec.Description = strings.Repeat("x", 3<<20)
	outcome := func(token string) connect.Code {
		_, err := r.as(token).NodeGroups.Create(t.Context(), large)
		return connect.CodeOf(err)
	}
	unfinished, abandon := context.WithCancel(t.Context())
	defer abandon()
	sendPart := func() {
		body, sender := io.Pipe()
		context.AfterFunc(unfinished, func() { _ = sender.CloseWithError(context.Canceled) })
		request, err := http.NewRequestWithContext(unfinished, http.MethodPost, r.url+droverv1connect.NodeGroupServiceApplyProcedure, body)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+greedy)
		go func() { _, _ = r.http.Do(request) }() //nolint:bodyclose // It never gets an answer.
		_, err = sender.Write(make([]byte, 4<<20))
		require.NoError(t, err)
	}

	// The server reads each part in its own time, and drops whichever takes the token past its limit.
	parts := 0
	for ; outcome(greedy) != connect.CodeResourceExhausted; parts++ {
		require.Less(t, parts, 20)
		sendPart()
	}
	assert.GreaterOrEqual(t, parts, 8)
	assert.Equal(t, connect.CodeInvalidArgument, outcome(modest))
	abandon()
	require.Eventually(t, func() bool { return outcome(greedy) == connect.CodeInvalidArgument }, time.Minute, 10*time.Millisecond)
}

func TestPunctuationInsideTextCountsTowardNoLimit(t *testing.T) {
	r := newSite(t).replica()
	request := creation("odd")
	request.Spec.Description = `\` + strings.Repeat(`[{"`, 100) + strings.Repeat("[", 100) + `\`
	_, err := droverv1connect.NewNodeGroupServiceClient(r.http, r.url, connect.WithProtoJSON()).Create(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, request.GetSpec().GetDescription(), r.get("odd").GetSpec().GetDescription())
}

func TestManyLongErrorsFitAGRPCTrailer(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	request := creation("web")
	request.Spec.Template.Metadata = &v1.NodeMetadataTemplate{Labels: map[string]string{}}
	for i := range 100 {
		request.Spec.Template.Metadata.Labels[fmt.Sprint(i, strings.Repeat("é", 500))] = "not valid"
	}
	narrow := r.http.Transport.(*http.Transport).Clone()
	narrow.MaxResponseHeaderBytes = 8 << 10
	_, err := droverv1connect.NewNodeGroupServiceClient(&http.Client{Transport: narrow}, r.url, connect.WithGRPC()).Create(t.Context(), request)
	s.fails(connect.CodeInvalidArgument, "not a valid key")(nil, err)
	refusal, _ := errors.AsType[*connect.Error](err)
	assert.Len(t, refusal.Details(), 1)
}

func TestARevokedWatcherGetsNoMoreOfWhatWasWaitingForIt(t *testing.T) {
	s := newSite(t)
	owner, reader := s.token("owner", operator, "*"), s.token("reader", viewer, "*")
	r := s.replica().as(owner)
	const groups = 30
	for i := range groups {
		spec := smallSpec(0)
		spec.Description = fmt.Sprintf("%4000d", i)
		r.apply(named(fmt.Sprint("g", i), spec))
	}
	narrow := r.http.Transport.(*http.Transport).Clone()
	narrow.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10}
	slow, err := droverv1connect.NewNodeGroupServiceClient(&http.Client{Transport: narrow}, r.url, connect.WithAcceptCompression("gzip", nil, nil)).
		Watch(s.withHeader("Authorization", "Bearer "+reader), &v1.WatchRequest{})
	require.NoError(t, err)
	require.True(t, slow.Receive(), slow.Err())

	// This stream is younger, so the first one has been checked by the time that it ends.
	witness, err := r.as(reader).NodeGroups.Watch(t.Context(), &v1.WatchRequest{ParentId: "lab"})
	require.NoError(t, err)
	require.NoError(t, access.Revoke(s.tokensFile, "reader"))
	require.False(t, witness.Receive())

	received := 1
	for slow.Receive() {
		received++
	}
	assert.Equal(t, connect.CodeUnauthenticated, connect.CodeOf(slow.Err()))
	assert.Less(t, received, groups)
}
