package dev_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/drover-project/drover/internal/command/dev"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/access"
	"github.com/drover-project/drover/internal/testing/telemetrytest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

// create returns once the group is at rest.
func create(t *testing.T, c *client.Client, fields string) string {
	spec := &v1.NodeGroupSpec{}
	require.NoError(t, protojson.Unmarshal([]byte(`{"template": {"resources": {"platform": "cpu-e2", "preset": "4vcpu-16gb"}}, `+fields+`}`), spec))
	op, err := c.NodeGroups.Create(t.Context(), &v1.CreateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Name: "payroll"}, Spec: spec})
	require.NoError(t, err)
	_, err = c.Wait(t.Context(), op.GetResourceId(), nil)
	require.NoError(t, err)
	return op.GetResourceId()
}

func TestAnAutoscalingAndARepairAreOneTraceEach(t *testing.T) {
	collector := telemetrytest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	_, c := start(t, t.TempDir())
	// awaitTrace waits for a trace that begins with the first deed and has the others.
	awaitTrace := func(deeds ...string) (id string) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for trace, found := range collector.Deeds() {
				if slices.Contains(found, deeds[0]) {
					id = trace
				}
			}
			assert.Subset(t, collector.Deeds()[id], append(deeds, "drover-scheduler: NodeGroupConverged"))
		}, time.Minute, 20*time.Millisecond)
		return id
	}

	id := create(t, c, `"autoscaling": {"max_node_count": 1}, "auto_repair": {"conditions": [{"type": "Hung", "status": "TRUE", "timeout": "0.1s"}]}`)
	creation := awaitTrace("drover-api: NodeGroupCreated")

	_, err := c.Sim.ApplyManifests(t.Context(), &v1.ManifestsRequest{Manifests: `{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {
		selector: {matchLabels: {app: app}}, template: {metadata: {labels: {app: app}}, spec: {containers: [{name: main, image: none}]}}}}`})
	require.NoError(t, err)
	scaling := awaitTrace("drover-autoscaler: TargetChanged", "drover-provisioner: provider.Create", "drover-observer: NodeAvailable")

	nodes, err := c.NodeGroups.ListNodes(t.Context(), &v1.ListNodesRequest{Id: id})
	require.NoError(t, err)
	_, err = c.Sim.SetCondition(t.Context(), &v1.SetConditionRequest{Node: nodes.GetItems()[0].GetName(), Type: "Hung", Status: "True"})
	require.NoError(t, err)
	repair := awaitTrace("drover-observer: RepairDue", "drover-provisioner: provider.Create", "drover-drainer: NodeDrained", "drover-provisioner: provider.Delete")

	assert.Len(t, map[string]bool{creation: true, scaling: true, repair: true}, 3)
	for trace, deeds := range collector.Deeds() {
		if trace != creation && trace != scaling && trace != repair {
			assert.NotRegexp(t, `provisioner|scheduler|drainer`, deeds, "only an observation may stand alone")
		}
	}
}

func scrape(t *testing.T, server *dev.Server, host, token string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL()+"/metrics", nil)
	require.NoError(t, err)
	if request.Host = host; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

const oneReadyNode = `drover_group_ready_nodes{cluster="dev",group="payroll"} 1`

func assertShowsOnlyTheProcess(t *testing.T, page string) {
	t.Helper()
	assert.Contains(t, page, `drover_ready{service_name="api"}`)
	assert.NotRegexp(t, `payroll|cluster=|drover_(group|node|provider)_`, page)
}

func TestMetricsShowAClusterOnlyToItsTokens(t *testing.T) {
	opts := optionsIn(t.TempDir())
	opts.TokensFile = filepath.Join(t.TempDir(), "tokens.yaml")
	token := func(name string, role configv1.Token_Role, cluster string) string {
		token, err := access.Create(opts.TokensFile, name, role, []string{cluster})
		require.NoError(t, err)
		return token
	}
	owner, viewer, other := token("owner", configv1.Token_OPERATOR, "dev"), token("viewer", configv1.Token_VIEWER, "dev"), token("other", configv1.Token_OPERATOR, "prod")
	server, err := dev.Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	c, err := client.New(server.URL(), client.WithToken(owner))
	require.NoError(t, err)
	create(t, c, `"fixed_node_count": 1`)

	assert.Contains(t, scrape(t, server, "", viewer), oneReadyNode)
	assertShowsOnlyTheProcess(t, scrape(t, server, "", ""))
	assertShowsOnlyTheProcess(t, scrape(t, server, "", other))
	assert.Regexp(t, "^401 the token is wrong", scrape(t, server, "", "guess"))
}

func TestMetricsWithoutTokensShowAClusterOnlyToLocalhost(t *testing.T) {
	server, c := start(t, t.TempDir())
	create(t, c, `"fixed_node_count": 1`)

	assert.Contains(t, scrape(t, server, "localhost", ""), oneReadyNode)
	assertShowsOnlyTheProcess(t, scrape(t, server, "rebound.example", ""))
}
