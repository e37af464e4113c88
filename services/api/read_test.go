package api_test

import (
	"io"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/status"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestCountsComeFromTheStoreOnlyAtTheGroupsVersion(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	id := r.apply(named("web", smallSpec(1))).GetId()
	read := func() (int64, string) {
		ctx, call := connect.NewClientContext(t.Context())
		g, err := r.NodeGroups.Get(ctx, &v1.GetNodeGroupRequest{Id: id})
		require.NoError(t, err)
		return g.GetStatus().GetTargetNodeCount(), call.ResponseHeader().Get("Drover-Status-Source")
	}
	require.NoError(t, s.options.Status.Put(t.Context(), id, status.Record{Version: 1, Counts: group.Counts{Target: 99}}))
	target, source := read()
	assert.Equal(t, []any{int64(99), "store"}, []any{target, source})

	r.apply(named("web", smallSpec(2)))
	target, source = read()
	assert.Equal(t, []any{int64(2), "log"}, []any{target, source})
}

func TestJSONHasSnakeCaseAndZeroCountsAndRefusesUnknownFields(t *testing.T) {
	r := newSite(t).replica()
	r.apply(named("web", smallSpec(1)))
	post := func(body string) string {
		response, err := r.http.Post(r.url+"/drover.v1.NodeGroupService/GetByName", "application/json", strings.NewReader(body))
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(text)
	}
	assert.Regexp(t, `"ready_node_count": ?"0"`, post(`{"name": "web"}`))
	assert.Contains(t, post(`{"name": "web", "nickname": "x"}`), "invalid_argument")
}

func TestPagesNeitherRepeatNorSkipWhileGroupsComeAndGo(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	first := r.apply(named("b", smallSpec(0)), named("c", smallSpec(0)), named("d", smallSpec(0))).GetId()
	page, err := r.NodeGroups.List(t.Context(), &v1.ListNodeGroupsRequest{PageSize: 2})
	require.NoError(t, err)
	r.remove(first)
	page, err = r.NodeGroups.List(t.Context(), &v1.ListNodeGroupsRequest{PageSize: 2, PageToken: page.GetNextPageToken()})
	require.NoError(t, err)
	require.Len(t, page.GetItems(), 1)
	assert.Equal(t, "d", page.GetItems()[0].GetMetadata().GetName())
	assert.Empty(t, page.GetNextPageToken())
	s.fails(connect.CodeInvalidArgument, "page_token")(r.NodeGroups.List(t.Context(), &v1.ListNodeGroupsRequest{PageToken: "rubbish"}))
}

func TestAWatchSeesItsClustersGroupsComeChangeAndGo(t *testing.T) {
	r := newSite(t).replica()
	watch, err := r.NodeGroups.Watch(t.Context(), &v1.WatchRequest{})
	require.NoError(t, err)
	elsewhere := named("other", smallSpec(1))
	elsewhere.Metadata.ParentId = "lab"
	r.apply(elsewhere)
	var id string
	for size := range int64(2) {
		id = r.apply(named("web", smallSpec(size))).GetId()
		require.True(t, watch.Receive(), watch.Err())
		assert.Equal(t, id, watch.Msg().GetNodeGroup().GetMetadata().GetId())
		assert.Equal(t, size, watch.Msg().GetNodeGroup().GetSpec().GetFixedNodeCount())
	}
	r.remove(id)
	for !watch.Msg().GetDeleted() {
		require.True(t, watch.Receive(), watch.Err())
	}
}

func TestTheMatrixHasWhatCanJoinTheControlPlaneAndBootOnThePlatform(t *testing.T) {
	r := newSite(t).replica()
	matrix, err := r.NodeGroups.GetCompatibilityMatrix(t.Context(), &v1.GetNodeGroupCompatibilityMatrixRequest{ClusterKubernetesVersion: "1.31", Platform: "gpu-b200-sxm"})
	require.NoError(t, err)
	var rows []string
	for _, version := range matrix.GetVersions() {
		for _, item := range version.GetItems() {
			rows = append(rows, version.GetKubernetesVersion()+" "+item.GetOs()+" "+item.GetDriversPreset())
			assert.Contains(t, item.GetCompatiblePlatforms(), "gpu-b200-sxm")
		}
	}
	assert.Equal(t, "1.31", matrix.GetVersions()[0].GetKubernetesVersion())
	assert.ElementsMatch(t, []string{"1.31 ubuntu24.04 ", "1.31 ubuntu24.04 cuda12", "1.31 ubuntu24.04 cuda12.8", "1.30 ubuntu24.04 ", "1.30 ubuntu24.04 cuda12"}, rows)
}
