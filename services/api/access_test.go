package api_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/platform/access"
	"github.com/drover-project/drover/internal/platform/access/issuer/issuertest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	viewer   = configv1.Token_VIEWER
	planner  = configv1.Token_PLANNER
	operator = configv1.Token_OPERATOR
)

// methods asks the server what it serves.
func (r *replica) methods(token string) []protoreflect.MethodDescriptor {
	header := http.Header{"Authorization": {"Bearer " + token}}
	stream := grpcreflect.NewClient(r.http, r.url).NewStream(r.Context(), grpcreflect.WithRequestHeaders(header))
	defer func() { _, _ = stream.Close() }()
	services, err := stream.ListServices()
	require.NoError(r, err)
	var methods []protoreflect.MethodDescriptor
	sent := map[string]*descriptorpb.FileDescriptorProto{}
	for _, name := range services {
		more, err := stream.FileContainingSymbol(name)
		require.NoError(r, err)
		// A stream sends each file's imports only once.
		for _, file := range more {
			sent[file.GetName()] = file
		}
		files, err := protodesc.NewFiles(&descriptorpb.FileDescriptorSet{File: slices.Collect(maps.Values(sent))})
		require.NoError(r, err)
		service, err := files.FindDescriptorByName(name)
		require.NoError(r, err)
		for all, i := service.(protoreflect.ServiceDescriptor).Methods(), 0; i < all.Len(); i++ {
			methods = append(methods, all.Get(i))
		}
	}
	return methods
}

// call makes any call over gRPC, and returns the bytes of its first answer.
func (r *replica) call(method protoreflect.MethodDescriptor, request proto.Message, token string) ([]byte, error) {
	wire, err := proto.Marshal(request)
	require.NoError(r, err)
	opaque := &emptypb.Empty{}
	opaque.ProtoReflect().SetUnknown(wire)
	call := connect.NewRequest(opaque)
	call.Header().Set("Authorization", "Bearer "+token)
	url := r.url + "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
	stream, err := connect.NewClient[emptypb.Empty, emptypb.Empty](r.http, url, connect.WithGRPC()).CallServerStream(r.Context(), call)
	if err != nil {
		return nil, err
	}
	if !stream.Receive() {
		return nil, stream.Err()
	}
	return stream.Msg().ProtoReflect().GetUnknown(), nil
}

// aimed returns a request in which every field that can name something names the group, its node or its operation.
func aimed(input protoreflect.MessageDescriptor, g *v1.NodeGroup, node string) proto.Message {
	values := map[protoreflect.Name]string{"id": g.GetMetadata().GetId(), "resource_id": g.GetMetadata().GetId(), "parent_id": "prod", "name": "web"}
	switch input.Name() {
	case "GetOperationRequest":
		values["id"] = g.GetStatus().GetOperation().GetId()
	case "NodeRequest", "MaintainNodeRequest", "WhyRequest":
		values["name"] = node
	case "WhyPodRequest":
		values["namespace"] = "default"
	case "ApplyRequest":
		return &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{g, named("new", smallSpec(1))}}
	case "PlanRequest":
		return &v1.PlanRequest{NodeGroups: []*v1.NodeGroup{g, named("new", smallSpec(1))}}
	}
	// A message takes our metadata only if it has our own descriptor, and not the copy that reflection sent.
	own, _ := protoregistry.GlobalFiles.FindDescriptorByName(input.FullName())
	input = own.(protoreflect.MessageDescriptor)
	request := dynamicpb.NewMessage(input)
	for name, value := range values {
		if field := input.Fields().ByName(name); field != nil {
			request.Set(field, protoreflect.ValueOfString(value))
		}
	}
	if field := input.Fields().ByName("metadata"); field != nil {
		request.Set(field, protoreflect.ValueOfMessage(g.GetMetadata().ProtoReflect()))
	}
	return request
}

// asDryRun sets dry_run in a copy of any request that has the field.
func asDryRun(request proto.Message) proto.Message {
	copied := proto.Clone(request).ProtoReflect()
	if field := copied.Descriptor().Fields().ByName("dry_run"); field != nil {
		copied.Set(field, protoreflect.ValueOfBool(true))
	}
	return copied.Interface()
}

func TestEveryMethodRefusesABadTokenAWrongRoleAndAnotherClustersToken(t *testing.T) {
	s := newSite(t)
	owner, reader, stranger := s.token("owner", operator, "prod"), s.token("reader", viewer, "*"), s.token("stranger", operator, "lab")
	ci := issuertest.Start(t)
	planners := []string{s.token("checker", planner, "prod"), ci.Token(job(planner, "prod"))}
	readers, strangers := []string{reader, ci.Token(job(viewer, "prod"))}, []string{stranger, s.token("outsider", planner, "lab"), ci.Token(job(operator, "lab"))}
	s.trust(ci)
	r := s.replica().as(owner)
	id := r.apply(named("web", withUserData(smallSpec(1), "marker"))).GetId()
	node := group.NodePrefix("web", id) + "-abcdef"
	s.record(id, group.NewEvent(node, &v1.NodeRequested{Revision: 1}))
	_, err := s.options.Clusters["prod"].Kube.(*memory.Cluster).Apply("{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: a, image: a}]}}")
	require.NoError(t, err)
	g, before := r.get("web"), s.commitCount()
	assert.Equal(t, "owner", g.GetStatus().GetOperation().GetCreatedBy())

	methods := r.methods(reader)
	require.Greater(t, len(methods), 35)
	for _, name := range []protoreflect.Name{"StreamCommits", "GetTimeline", "GetMoment", "Why"} {
		require.True(t, slices.ContainsFunc(methods, func(m protoreflect.MethodDescriptor) bool { return m.Name() == name }), name)
	}
	// A token with a wrong key waits for the issuer's next keys, so these calls run side by side.
	var refusals sync.WaitGroup
	for name, bad := range badTokens(t, ci) {
		for _, method := range methods {
			refusals.Go(func() {
				_, err := r.call(method, aimed(method.Input(), g, node), bad.token)
				assert.Equal(t, connect.CodeUnauthenticated, connect.CodeOf(err), "%s: %s", name, method.FullName())
				assert.ErrorContains(t, err, bad.reason, "%s: %s", name, method.FullName())
			})
		}
	}
	refusals.Wait()

	for _, method := range methods {
		request, name := aimed(method.Input(), g, node), string(method.Name())
		reads := strings.HasPrefix(name, "Get") || strings.HasPrefix(name, "List") || name == "Watch" || strings.HasPrefix(name, "Stream") || strings.HasPrefix(name, "Why")
		check := func(token string, request proto.Message, allowed bool) {
			if answer, err := r.call(method, request, token); allowed {
				assert.NoError(t, err, method.FullName())
				assert.NotContains(t, string(answer), "marker", method.FullName())
			} else {
				assert.Equal(t, connect.CodePermissionDenied, connect.CodeOf(err), method.FullName())
			}
		}
		for _, token := range readers {
			check(token, request, reads)
			check(token, asDryRun(request), reads)
		}
		for _, token := range planners {
			check(token, request, reads || name == "Plan")
			check(token, asDryRun(request), reads || name == "Plan" || name == "Apply")
		}

		for _, token := range strangers {
			answer, err := r.call(method, asDryRun(request), token)
			if name == "GetServerInfo" {
				assert.NotContains(t, string(answer), "prod")
			} else if assert.Equal(t, connect.CodePermissionDenied, connect.CodeOf(err), method.FullName()) {
				assert.NotRegexp(t, "web|prod", err.Error())
			}
			check(token, request, name == "GetServerInfo")
		}
	}
	assert.Equal(t, before, s.commitCount())

	stream := grpcreflect.NewClient(r.http, r.url).NewStream(t.Context())
	s.fails(connect.CodeUnauthenticated, "token")(stream.ListServices())
}

func TestARefusalNamesTheRoleThatWouldDo(t *testing.T) {
	s := newSite(t)
	reader, checker := s.token("reader", viewer, "*"), s.token("checker", planner, "*")
	r, groups := s.replica(), []*v1.NodeGroup{named("web", smallSpec(1))}
	s.fails(connect.CodePermissionDenied, "reader is a viewer's, and this call needs an operator's or, for a plan or a dry run, a planner's")(
		r.as(reader).Plans.Plan(t.Context(), &v1.PlanRequest{NodeGroups: groups}))
	s.fails(connect.CodePermissionDenied, "checker is a planner's, and this call needs an operator's; a planner may only plan")(
		r.as(checker).NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: groups}))
	info, err := r.as(checker).NodeGroups.GetServerInfo(t.Context(), &v1.GetServerInfoRequest{})
	require.NoError(t, err)
	assert.Equal(t, v1.ServerInfo_PLANNER, info.GetRole())
}

func TestRevokingATokenEndsItsCallsAndStreams(t *testing.T) {
	s := newSite(t)
	token := s.token("alice", viewer, "prod")
	stored, err := os.ReadFile(s.tokensFile)
	require.NoError(t, err)
	assert.NotContains(t, string(stored), token)
	r := s.replica().as(token)
	watch, err := r.NodeGroups.Watch(t.Context(), &v1.WatchRequest{})
	require.NoError(t, err)

	require.NoError(t, access.Revoke(s.tokensFile, "alice"))
	s.fails(connect.CodeUnauthenticated, "revoked")(r.NodeGroups.List(t.Context(), &v1.ListNodeGroupsRequest{}))
	assert.False(t, watch.Receive())
	assert.Equal(t, connect.CodeUnauthenticated, connect.CodeOf(watch.Err()))
}

func TestADamagedOrMissingTokensFileLetsNobodyIn(t *testing.T) {
	s := newSite(t)
	token := s.token("alice", operator, "*")
	r := s.replica().as(token)
	require.NoError(t, os.WriteFile(s.tokensFile, []byte("tokens: [{name: alice}]"), 0o600))
	s.fails(connect.CodeUnavailable, "tokens")(r.NodeGroups.List(t.Context(), &v1.ListNodeGroupsRequest{}))
	require.NoError(t, os.Remove(s.tokensFile))
	s.fails(connect.CodeUnavailable, "tokens")(r.as("").NodeGroups.List(t.Context(), &v1.ListNodeGroupsRequest{}))
}

func TestWithoutTokensAForeignHostAndACrossOriginWriteAreRefused(t *testing.T) {
	s := newSite(t)
	r := s.replica()
	body, err := proto.Marshal(creation("web"))
	require.NoError(t, err)
	send := func(host string, header ...string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+"/drover.v1.NodeGroupService/Create", bytes.NewReader(body))
		require.NoError(t, err)
		request.Host = host
		request.Header.Set("Content-Type", "application/proto")
		if len(header) > 0 {
			request.Header.Set(header[0], header[1])
		}
		response, err := r.http.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}
	for _, host := range []string{"example.com", "localhost.example.com:7420", "127.0.0.1.example.com", "0.0.0.0:7420"} {
		assert.Equal(t, http.StatusForbidden, send(host), host)
	}
	assert.Equal(t, http.StatusForbidden, send("localhost:7420", "Origin", "http://localhost:8080"))
	assert.Equal(t, http.StatusForbidden, send("localhost:7420", "Sec-Fetch-Site", "cross-site"))
	assert.Zero(t, s.commitCount())
	assert.Equal(t, http.StatusOK, send("[::1]:7420"))
}
