// Only Linux counts a Go program's heap against the limit of `ulimit -d`.

//go:build linux

package e2e_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
)

const (
	capMB = 512
	mib   = 1 << 20
	// crowd is how many requests of a kind are sent at once.
	crowd = 12
)

func capped(megabytes int, program string, args ...string) *exec.Cmd {
	// Each thread's stack counts too, and their number would otherwise follow the machine's cores.
	script := fmt.Sprintf(`ulimit -d %d && GOMAXPROCS=4 exec "$0" "$@"`, megabytes*1000*1000/1024)
	return exec.Command("sh", append([]string{"-c", script, program}, args...)...)
}

// cappedAPI is an api process under the cap.
type cappedAPI struct {
	*replica

	groups droverv1connect.NodeGroupServiceClient
}

func startCappedAPI(t *testing.T, config ...string) *cappedAPI {
	r := &replica{t: t, args: []string{"serve", "api", "--config", apiConfig(t, testbed.StartNATS(t), config...)}, address: testbed.FreeAddress(t)}
	r.Process = testbed.Start(t, "the capped api", capped(capMB, testbed.PlainDrover(t), append(r.args, "--listen", r.address)...))
	r.await("/readyz")
	return &cappedAPI{r, droverv1connect.NewNodeGroupServiceClient(http.DefaultClient, r.url())}
}

// assertUnharmed shows that the process still takes a change, and that nothing before it made a group.
func (a *cappedAPI) assertUnharmed() {
	_, err := a.groups.Create(a.t.Context(), smallGroup("afterwards"))
	require.NoError(a.t, err)
	list, err := a.groups.List(a.t.Context(), &v1.ListNodeGroupsRequest{})
	require.NoError(a.t, err)
	assert.Len(a.t, list.GetItems(), 1)
}

// postAtOnce returns the answers to a crowd of equal requests.
func (a *cappedAPI) postAtOnce(method string, header http.Header, body []byte) []string {
	answers := make([]string, crowd)
	var senders sync.WaitGroup
	for i := range answers {
		request, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, a.url()+"/drover.v1.NodeGroupService/"+method, bytes.NewReader(body))
		require.NoError(a.t, err)
		request.Header = header
		senders.Go(func() {
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				answers[i] = err.Error()
				return
			}
			defer response.Body.Close()
			text, _ := io.ReadAll(response.Body)
			answers[i] = fmt.Sprint(response.Status, response.Header, response.Trailer, string(text))
		})
	}
	senders.Wait()
	require.True(a.t, a.Running(), "the api has exited")
	return answers
}

// nested returns the wire form of a message inside fields of these numbers, outermost first.
func nested(message []byte, fields ...protowire.Number) []byte {
	if len(fields) == 0 {
		return message
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, fields[0], protowire.BytesType), nested(message, fields[1:]...))
}

func numberOf(message proto.Message, field string) protowire.Number {
	return message.ProtoReflect().Descriptor().Fields().ByJSONName(field).Number()
}

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(data)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.Bytes()
}

func TestRequestsPastALimitAreRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	api := startCappedAPI(t)
	groups, spec := numberOf(&v1.ApplyRequest{}, "nodeGroups"), numberOf(&v1.NodeGroup{}, "spec")
	template, taints := numberOf(&v1.NodeGroupSpec{}, "template"), numberOf(&v1.NodeTemplate{}, "taints")
	emptyTaints := func(count int) []byte {
		return nested(bytes.Repeat(nested(nil, taints), count), groups, spec, template)
	}
	inJSON := func(count int) []byte {
		return []byte(`{"node_groups": [{"spec": {"template": {"taints": [{}` + strings.Repeat(",{}", count) + `]}}}]}`)
	}
	const anyInAny = `{"@type": "type.googleapis.com/google.protobuf.Any", "value": `
	deep := `{"node_groups": [{"status": {"operation": {"request": ` + strings.Repeat(anyInAny, 9000) + `"` + strings.Repeat("x", 3*mib) + `"` + strings.Repeat("}", 9000) + `}}}]}`
	wrongTaint := nested([]byte("drover.dev/ x"), numberOf(&v1.NodeTaint{}, "key"))
	wrongGroup := nested(bytes.Repeat(nested(wrongTaint, taints), 100), groups, spec, template)
	framed := func(compressed byte, body []byte) []byte {
		return append([]byte{compressed, byte(len(body) >> 24), byte(len(body) >> 16), byte(len(body) >> 8), byte(len(body))}, body...)
	}
	as := func(contentType string, zipHeader ...string) http.Header {
		header := http.Header{"Content-Type": {"application/" + contentType}}
		for _, name := range zipHeader {
			header.Set(name, "gzip")
		}
		return header
	}
	gigabyte := bytes.Repeat(gzipped(t, make([]byte, 8*mib)), 128)

	for _, c := range []struct {
		name, method string
		header       http.Header
		body         []byte
		want         string
	}{
		{"4 MiB of empty groups", "Apply", as("proto"), bytes.Repeat(nested(nil, groups), 2*mib), "250000"},
		{"4 MiB of empty taints", "Apply", as("proto"), emptyTaints(2*mib - 10), "250000"},
		{"the same in gRPC-Web", "Apply", as("grpc-web"), framed(0, emptyTaints(2*mib-10)), "250000"},
		{"the same in JSON", "Apply", as("json"), inJSON(4*mib/3 - 30), "250000"},
		{"the same in gzip", "Apply", as("proto", "Content-Encoding"), gzipped(t, emptyTaints(2*mib-10)), "250000"},
		{"as many as are decoded", "Apply", as("proto"), emptyTaints(249_000), "limit is 192"},
		{"as many in JSON", "Apply", as("json"), inJSON(120_000), "limit is 192"},
		{"as many in gzip", "Apply", as("proto", "Content-Encoding"), gzipped(t, emptyTaints(249_000)), "limit is 192"},
		{"as many groups", "Apply", as("proto"), bytes.Repeat(nested(nil, groups), 249_000), "limit is 1000"},
		{"deep JSON", "Apply", as("json"), []byte(deep), "32 levels"},
		{"a huge unknown field", "Apply", as("json"), []byte(`{"` + strings.Repeat("x", 3*mib) + `": 1}`), "unknown field"},
		{"a gzip bomb", "Apply", as("proto", "Content-Encoding"), gigabyte, "4194304"},
		{"a gzip bomb in gRPC-Web", "Apply", as("grpc-web", "Grpc-Encoding"), framed(1, gigabyte), "4194304"},
		{"a gzip bomb in a read", "List", as("proto", "Content-Encoding"), gigabyte[:len(gigabyte)/128], "16384"},
		{"a long list in a read", "StreamEvents", as("connect+json"), framed(0, []byte(`{"types": [""`+strings.Repeat(`,""`, 10_000)+`]}`)), "16384"},
		{"1,000 groups, each wrong in 400 ways", "Apply", as("proto"), bytes.Repeat(wrongGroup, 1000), "metadata.name"},
		{"a page of 1,001", "List", as("json"), []byte(`{"page_size": 1001}`), "1 to 1000"},
	} {
		answers := api.postAtOnce(c.method, c.header, c.body)
		assert.Contains(t, fmt.Sprintf("%.2000s", answers), c.want, c.name)
		for _, answer := range answers {
			assert.Regexp(t, c.want+"|at once", fmt.Sprintf("%.2000s", answer), c.name)
			assert.Less(t, len(answer), 64<<10, c.name)
		}
	}
	api.assertUnharmed()
}

func TestTheLargestGroupsArePagedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	const count = 100
	api := startCappedAPI(t, fmt.Sprintf("api: {groups_per_cluster: %d}", count))
	request := smallGroup("")
	request.Metadata.Labels, request.Spec.Template.Metadata = map[string]string{}, &v1.NodeMetadataTemplate{Labels: map[string]string{}}
	for i := range 100 {
		text := fmt.Sprintf("%063d", i)
		key, template := fmt.Sprintf("%s.%[1]s.%[1]s.%.60[1]s/%[1]s", text), request.GetSpec().GetTemplate()
		request.Metadata.Labels[key[len(key)-256:]], template.Metadata.Labels[key] = strings.Repeat("😀", 256), text
		template.Taints = append(template.Taints, &v1.NodeTaint{Key: key, Value: text, Effect: v1.NodeTaint_NO_SCHEDULE})
		template.StartupTaints = append(template.StartupTaints, &v1.NodeTaint{Key: key, Value: text, Effect: v1.NodeTaint_NO_EXECUTE})
		template.ReadyResources = append(template.ReadyResources, key)
	}
	for i := range count + 1 {
		request.Metadata.Name = fmt.Sprint("g", i)
		if _, err := api.groups.Create(t.Context(), request); i < count {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, "groups_per_cluster")
		}
	}

	for _, answer := range api.postAtOnce("List", http.Header{"Content-Type": {"application/json"}}, []byte(`{"page_size": 1000}`)) {
		assert.Regexp(t, "^200", answer[:min(len(answer), 200)])
	}
	// A gRPC client takes 4 MiB by default.
	reader, seen := droverv1connect.NewNodeGroupServiceClient(http.DefaultClient, api.url(), connect.WithReadMaxBytes(4*mib)), map[string]bool{}
	for page := (&v1.ListNodeGroupsResponse{}); len(seen) == 0 || page.GetNextPageToken() != ""; {
		var err error
		page, err = reader.List(t.Context(), &v1.ListNodeGroupsRequest{PageSize: 1000, PageToken: page.GetNextPageToken()})
		require.NoError(t, err)
		for _, g := range page.GetItems() {
			require.NotContains(t, seen, g.GetMetadata().GetName())
			seen[g.GetMetadata().GetName()] = true
		}
	}
	assert.Len(t, seen, count)
}

func TestCallsAndStreamsPastTheirLimitsAreRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	api := startCappedAPI(t)
	for range 256 {
		watch, err := api.groups.Watch(t.Context(), &v1.WatchRequest{})
		require.NoError(t, err)
		require.NotEmpty(t, watch.ResponseHeader())
	}
	watch, err := api.groups.Watch(t.Context(), &v1.WatchRequest{})
	require.NoError(t, err)
	require.False(t, watch.Receive())
	require.ErrorContains(t, watch.Err(), "256 streams")
	api.assertUnharmed()

	slow := startCappedAPI(t, "api: {requests_per_second: 1}")
	assert.Contains(t, fmt.Sprint(slow.postAtOnce("List", http.Header{"Content-Type": {"application/proto"}}, nil)), "requests_per_second")
}

func TestFilesPastALimitAreRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	api, files := startCappedAPI(t), &user{t: t}
	doubling := func(first string, levels int) string {
		text := "x-0: &a0 " + first + "\n"
		for i := range levels {
			text += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		}
		return text
	}
	group := func(template string) string {
		return "---\nmetadata: {name: a}\nspec: {fixed_node_count: 1, template: {" + template + "}}\n"
	}
	var labels string
	for i := range 101 {
		labels += fmt.Sprintf("l%d: a, ", i)
	}
	heaviest := files.file("{" + strings.Repeat("a,", 399_990) + "}")
	for _, c := range []struct {
		file, want string
		// ofGroups says that the file is not tried as a configuration too.
		ofGroups bool
	}{
		{file: "/dev/zero", want: "larger than 4 MiB"},
		{file: files.file(strings.Repeat("---\n{}\n", 1001)), want: "more than 1000 documents"},
		{file: files.file(strings.Repeat("---\na\n", 199_000)), want: "more than 1000 documents"},
		{file: files.file(strings.Repeat("[", 399_000)), want: "deeper than 32 levels"},
		{file: files.file(strings.Repeat("- ", 399_000)), want: "deeper than 32 levels"},
		{file: files.file("[" + strings.Repeat("a,", 2*mib-2) + "]"), want: "more than 400000 lines"},
		{file: heaviest, want: "limit of 500000 values"},
		{file: files.file(doubling("a", 30)), want: "aliases expanded"},
		{file: files.file(doubling(strings.Repeat("a", mib), 5)), want: "aliases expanded"},
		{file: files.file(strings.Repeat("unknown: a\n", 200_000)), want: "and 950 more"},
		{files.file("x-a: &a " + strings.Repeat("a", mib) + "\n" + strings.Repeat(group("os: *a"), 14)), "4 MiB", true},
		{files.file(group("taints: [" + strings.Repeat("{},", 199_000) + "]")), "limit is 192", true},
		{files.file("x-a: &a [" + strings.Repeat("{},", 100) + "]\n" + strings.Repeat(group("taints: *a, startup_taints: *a"), 999)), "more", true},
		{files.file(group("taints: [" + strings.Repeat("{},", 101) + "]")), "taints: there are 101", true},
		{files.file(group("metadata: {labels: {" + labels + "}}")), "labels: there are 101", true},
		{files.file(group("cloud_init_user_data: " + strings.Repeat("a", 32<<10+1))), "limit is 32 KiB", true},
	} {
		commands := [][]string{{"apply", "--server", api.url(), "-f", c.file}}
		if !c.ofGroups {
			commands = append(commands, []string{"serve", "api", "--config", c.file})
		}
		for _, args := range commands {
			r := runToEnd(t, capped(capMB, testbed.PlainDrover(t), args...))
			assert.Equal(t, 1, r.exitCode, "%s, for %s", args[0], c.want)
			assert.Contains(t, r.stderr[:min(len(r.stderr), 16<<10)], c.want)
		}
	}
	api.assertUnharmed()

	// The cap bites: on Go's heap, and at the size that it names.
	const tightMB, runtimeCrash = 200, 2
	assert.Zero(t, runToEnd(t, capped(tightMB, testbed.PlainDrover(t), "--version")).exitCode)
	assert.Equal(t, runtimeCrash, runToEnd(t, capped(tightMB, testbed.PlainDrover(t), "apply", "--server", api.url(), "-f", heaviest)).exitCode)
	for size, fits := range map[int]bool{capMB - 20: true, capMB + 1: false} {
		r := runToEnd(t, capped(capMB, "dd", "if=/dev/zero", "of=/dev/null", "count=1", fmt.Sprintf("bs=%d000000", size)))
		assert.Equal(t, fits, r.exitCode == 0, "a buffer of %d MB: %s", size, r.stderr)
	}
}
