package api_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
