package api_test

import (
	"net/http"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/emptypb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestTheDashboardsFilesNeedNoTokenAndOtherPathsStayTheAPIs(t *testing.T) {
	s := newSite(t)
	token := s.token("alice", operator, "prod")
	r := s.replica()

	for path, status := range map[string]int{
		"/":                                http.StatusOK,
		"/dashboard/main.js":               http.StatusOK,
		"/dashboard/missing.js":            http.StatusUnauthorized,
		"/drover.v1.NodeGroupService/List": http.StatusUnauthorized,
	} {
		response, err := r.http.Get(r.url + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, status, response.StatusCode, path)
	}
	for _, path := range []string{"/drover.v1.NodeGroupService/Missing", "/other.Service/Get", "/dashboard/main.js"} {
		unknown := connect.NewClient[emptypb.Empty, emptypb.Empty](r.http, r.url+path, connect.WithGRPC())
		_, err := unknown.CallUnary(s.withHeader("Authorization", "Bearer "+token), connect.NewRequest(&emptypb.Empty{}))
		assert.Equal(t, connect.CodeUnimplemented, connect.CodeOf(err), path)
	}
}

func TestServerInfoNamesTheCallerAndTheirRole(t *testing.T) {
	s := newSite(t)
	open := s.replica()
	alice, bob := s.token("alice", operator, "prod"), s.token("bob", viewer, "*")
	guarded := s.replica()

	for want, r := range map[string]*replica{"anonymous OPERATOR": open, "alice OPERATOR": guarded.as(alice), "bob VIEWER": guarded.as(bob)} {
		info, err := r.NodeGroups.GetServerInfo(t.Context(), &v1.GetServerInfoRequest{})
		require.NoError(t, err)
		assert.Equal(t, want, info.GetCaller()+" "+info.GetRole().String())
	}
}
