package api_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/command/dev"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// sdkRequest is a call as version 0.2.53 of the Nebius Go SDK sent it.
type sdkRequest struct {
	Path    string
	Headers map[string]string
	Body    []byte          `json:"body_base64"`
	JSON    json.RawMessage `json:"body_json"`
}

// sdkReplay sends recorded bytes, so it frames gRPC itself.
type sdkReplay struct {
	*testing.T

	url    string
	client *http.Client

	createSmall, createGPU, updateSmall, updateGPU, upgrade, remove sdkRequest
}

func newSDKReplay(t *testing.T) sdkReplay {
	server, err := dev.Start(t.Context(), dev.Options{Listen: "127.0.0.1:0", DataDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	transport := &http.Transport{Protocols: &http.Protocols{}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)

	data, err := os.ReadFile("testdata/sdk-requests.json")
	require.NoError(t, err)
	var sent []sdkRequest
	require.NoError(t, json.Unmarshal(data, &sent))
	require.Len(t, sent, 6)
	return sdkReplay{t, server.URL(), &http.Client{Transport: transport}, sent[0], sent[1], sent[2], sent[3], sent[4], sent[5]}
}

// call returns the gRPC status and its message.
func (s sdkReplay) call(sent sdkRequest, answer proto.Message) (code, message string) {
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(sent.Body))), sent.Body...)
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, s.url+sent.Path, bytes.NewReader(frame))
	require.NoError(s, err)
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("TE", "trailers")
	for name, value := range sent.Headers {
		request.Header.Set(name, value)
	}
	response, err := s.client.Do(request)
	require.NoError(s, err)
	defer response.Body.Close()
	require.Equal(s, 2, response.ProtoMajor)
	frame, err = io.ReadAll(response.Body)
	require.NoError(s, err)
	if len(frame) > 0 {
		require.NoError(s, proto.Unmarshal(frame[5:], answer))
	}
	return response.Trailer.Get("Grpc-Status"), response.Trailer.Get("Grpc-Message")
}

func (s sdkReplay) must(sent sdkRequest, answer proto.Message) {
	code, message := s.call(sent, answer)
	require.Equal(s, "0", code, "%s: %s", sent.Path, message)
}

func (s sdkReplay) request(path string, message proto.Message) sdkRequest {
	body, err := proto.Marshal(message)
	require.NoError(s, err)
	return sdkRequest{Path: path, Body: body}
}

// change sends a request with the real group's id, and polls its operation to the end as an SDK does.
func (s sdkReplay) change(sent sdkRequest, id string) *v1.Operation {
	if id != "" {
		sent.Body = withGroupID(sent.Body, id)
	}
	op := &v1.Operation{}
	s.must(sent, op)
	require.NoError(s, op.GetCreatedAt().CheckValid())
	poll := s.request("/nebius.common.v1.OperationService/Get", &v1.GetOperationRequest{Id: op.GetId()})
	require.EventuallyWithT(s, func(t *assert.CollectT) {
		code, message := s.call(poll, op)
		assert.NotNil(t, op.GetStatus(), "%s %s: %v", code, message, op)
	}, time.Minute, 20*time.Millisecond)
	require.Zero(s, op.GetStatus().GetCode(), op.GetStatus().GetMessage())
	return op
}

// withGroupID replaces the recorded id, and keeps every other byte. The id is the first field, or the first of that.
func withGroupID(body []byte, id string) []byte {
	value, length := protowire.ConsumeBytes(body[1:])
	if string(value) == "mk8snodegroup-e00example" {
		value = []byte(id)
	} else {
		value = withGroupID(value, id)
	}
	return slices.Concat(protowire.AppendBytes([]byte{body[0]}, value), body[1+length:])
}

func (s sdkReplay) get(id string) sdkRequest {
	return s.request("/nebius.mk8s.v1.NodeGroupService/Get", &v1.GetNodeGroupRequest{Id: id})
}

// declared reads the request's JSON, which shares nothing with our field numbers.
func (s sdkReplay) declared(sent sdkRequest) *v1.NodeGroupSpec {
	group := &v1.NodeGroup{}
	require.NoError(s, protojson.Unmarshal(sent.JSON, group))
	return group.GetSpec()
}

func (s sdkReplay) requireGroup(id string, spec *v1.NodeGroupSpec, resourceVersion, ready int64) *v1.NodeGroup {
	group := &v1.NodeGroup{}
	s.must(s.get(id), group)
	require.Empty(s, cmp.Diff(spec, group.GetSpec(), protocmp.Transform()))
	require.Equal(s, resourceVersion, group.GetMetadata().GetResourceVersion())
	require.Equal(s, ready, group.GetStatus().GetReadyNodeCount())
	return group
}

func TestAnSDKCreatesResizesAndDeletesASmallGroup(t *testing.T) {
	s := newSDKReplay(t)
	id := s.change(s.createSmall, "").GetResourceId()
	group := s.requireGroup(id, s.declared(s.createSmall), 1, 2)
	assert.Equal(t, "small", group.GetMetadata().GetName())
	assert.Equal(t, v1.NodeGroupStatus_RUNNING, group.GetStatus().GetState())

	s.change(s.updateSmall, id)
	s.requireGroup(id, s.declared(s.updateSmall), 2, 0)

	s.change(s.remove, id)
	code, _ := s.call(s.get(id), group)
	assert.Equal(t, "5", code, "NOT_FOUND")
}

func TestAnSDKsUpdateRemovesWhatItLeavesOutOfAGPUGroup(t *testing.T) {
	s := newSDKReplay(t)
	id := s.change(s.createGPU, "").GetResourceId()
	s.requireGroup(id, s.declared(s.createGPU), 1, 1)

	s.change(s.updateGPU, id)
	s.requireGroup(id, s.declared(s.updateGPU), 2, 3)

	// A new group has the newest image already.
	assert.Equal(t, "nothing to change", s.change(s.upgrade, id).GetDescription())
	s.requireGroup(id, s.declared(s.updateGPU), 2, 3)
}

func TestAnSDKsUpdateKeepsDroversOwnFields(t *testing.T) {
	s := newSDKReplay(t)
	withOwn := func(spec *v1.NodeGroupSpec) *v1.NodeGroupSpec {
		spec.Description, spec.Template.ReadyResources = "ours", []string{"cpu"}
		spec.Strategy = &v1.NodeGroupDeploymentStrategy{MinReady: durationpb.New(time.Millisecond)}
		return spec
	}
	spec := withOwn(s.declared(s.createSmall))
	spec.Strategy.DrainTimeout = durationpb.New(time.Minute)
	create := &v1.CreateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Name: "small"}, Spec: spec}
	id := s.change(s.request("/drover.v1.NodeGroupService/Create", create), "").GetResourceId()

	s.change(s.updateSmall, id)
	s.requireGroup(id, withOwn(s.declared(s.updateSmall)), 2, 0)
}

func TestARepeatedIdempotencyKeyReturnsTheFirstOperation(t *testing.T) {
	s := newSDKReplay(t)
	created := s.change(s.createSmall, "")
	id := created.GetResourceId()
	updated := s.change(s.updateSmall, id)
	assert.Equal(t, created.GetId(), s.change(s.createSmall, "").GetId())
	assert.Equal(t, updated.GetId(), s.change(s.updateSmall, id).GetId())
	s.requireGroup(id, s.declared(s.updateSmall), 2, 0)

	code, _ := s.call(sdkRequest{Path: s.createSmall.Path, Body: s.createSmall.Body}, &v1.Operation{})
	assert.Equal(t, "6", code, "ALREADY_EXISTS, without the key")

	removed := s.change(s.remove, id)
	assert.Equal(t, removed.GetId(), s.change(s.remove, id).GetId())
	assert.Equal(t, created.GetId(), s.change(s.createSmall, "").GetId())
	var list v1.ListNodeGroupsResponse
	s.must(s.request("/nebius.mk8s.v1.NodeGroupService/List", &v1.ListNodeGroupsRequest{ParentId: dev.Cluster}), &list)
	assert.Empty(t, list.GetItems())
}

func TestTheNebiusNamesSpeakEveryProtocolAndTakeOnlyReadsByGET(t *testing.T) {
	r := newSite(t).replica()
	g := r.apply(named("web", smallSpec(1)))
	const groups, operations = "/nebius.mk8s.v1.NodeGroupService/", "/nebius.common.v1.OperationService/"
	for name, option := range map[string]connect.ClientOption{"gRPC": connect.WithGRPC(), "gRPC-Web": connect.WithGRPCWeb(), "JSON": connect.WithProtoJSON()} {
		found, err := connect.NewClient[v1.GetNodeGroupRequest, v1.NodeGroup](r.http, r.url+groups+"Get", option).
			CallUnary(t.Context(), connect.NewRequest(&v1.GetNodeGroupRequest{Id: g.GetId()}))
		require.NoError(t, err, name)
		assert.Equal(t, "web", found.Msg.GetMetadata().GetName(), name)
	}

	id := url.QueryEscape(`{"id": "` + g.GetId() + `"}`)
	for path, want := range map[string]int{
		groups + "Get?message=" + id:    http.StatusOK,
		groups + "Delete?message=" + id: http.StatusMethodNotAllowed,
		groups + "Watch?message={}":     http.StatusNotFound,
		operations + "List?message=" + url.QueryEscape(`{"resource_id": "`+g.GetId()+`"}`): http.StatusOK,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.url+path+"&encoding=json", nil)
		require.NoError(t, err)
		response, err := r.http.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, want, response.StatusCode, path)
	}
}

func TestReflectionDescribesTheNebiusNamesWithOurMessages(t *testing.T) {
	var described []string
	for _, method := range newSite(t).replica().methods("") {
		if strings.HasPrefix(string(method.FullName()), "nebius.") {
			described = append(described, string(method.Parent().Name()+"."+method.Name()))
			assert.EqualValues(t, "drover.v1", method.Input().FullName().Parent(), method.FullName())
		}
	}
	assert.Equal(t, strings.Fields(`NodeGroupService.Get NodeGroupService.GetByName NodeGroupService.List NodeGroupService.Create NodeGroupService.Update
		NodeGroupService.Delete NodeGroupService.Upgrade NodeGroupService.GetCompatibilityMatrix OperationService.Get OperationService.List`), described)
}

func TestTheSchemaIsTheNebiusTableBelowNumber1000(t *testing.T) {
	data, err := os.ReadFile("testdata/nodegroup-fields.tsv")
	require.NoError(t, err)
	table := regexp.MustCompile(`nebius\.\w+\.v1\.`).ReplaceAllString(string(data), "drover.v1.")
	wanted := map[string][]string{}
	for _, row := range strings.Split(strings.TrimSuffix(table, "\n"), "\n")[1:] {
		message, field, _ := strings.Cut(row, "\t")
		wanted[message] = append(wanted[message], field)
	}
	require.Contains(t, wanted, "drover.v1.NodeGroup")

	for name, rows := range wanted {
		message, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
		if assert.NoError(t, err, name) {
			assert.ElementsMatch(t, rows, nebiusTableRows(message.Descriptor()), name)
		}
	}
}

// nebiusTableRows writes the fields below 1000 as the table does: number, name, type and oneof.
func nebiusTableRows(message protoreflect.MessageDescriptor) (rows []string) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.Number() >= 1000 {
			continue
		}
		oneof := ""
		if field.ContainingOneof() != nil {
			oneof = string(field.ContainingOneof().Name())
		}
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%s", field.Number(), field.Name(), nebiusTableType(field), oneof))
	}
	if rows == nil {
		return []string{"\t\t(no fields)\t"}
	}
	return rows
}

func nebiusTableType(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	switch {
	case field.IsMap():
		// The table gives the values' message without its parents.
		value := nebiusTableType(field.MapValue())
		return fmt.Sprintf("map<%s,%s>", field.MapKey().Kind(), protoreflect.FullName(value).Name())
	case field.Message() != nil:
		name = string(field.Message().FullName())
	case field.Enum() != nil:
		var values []string
		for i := range field.Enum().Values().Len() {
			value := field.Enum().Values().Get(i)
			values = append(values, string(value.Name())+"="+strconv.Itoa(int(value.Number())))
		}
		name = "enum(" + strings.Join(values, " ") + ")"
	}
	if field.IsList() {
		return "repeated " + name
	}
	return name
}
