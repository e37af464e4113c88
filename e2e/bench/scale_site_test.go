package bench_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

const (
	// scaleName names the installation and its cluster.
	scaleName = "scale"
	// scalePatience is for a million commits on a busy machine.
	scalePatience = 10 * time.Minute
)

// scaleSite is the configuration that the services of one Drover share.
type scaleSite struct {
	b      *testing.B
	config string
}

func newScaleSite(b *testing.B, nats *testbed.Server, kubeconfig string) scaleSite {
	site := scaleSite{b, filepath.Join(b.TempDir(), "drover.yaml")}
	require.NoError(b, os.WriteFile(site.config, fmt.Appendf(nil, `
installation: %s
nats: {url: %q}
redis: {url: %q}
api: {requests_per_second: 100000}
clusters: [{name: %[1]s, kubeconfig: %[4]q, requests_per_second: 1000, provider: {sim: {state_dir: sim}}}]
`, scaleName, nats.URL, testbed.StartRedis(b).URL, kubeconfig), 0o600))
	return site
}

func (s scaleSite) serve(service string) *gauged {
	return startGauged(s.b, "serve", service, "--config", s.config)
}

// gauged is a Drover process whose costs can be read.
type gauged struct {
	*testbed.Process

	b   *testing.B
	pid int
	url string
	api *client.Client
	// startUp is the time from its start until /readyz said yes.
	startUp time.Duration
}

// startGauged returns once the process is ready.
func startGauged(b *testing.B, args ...string) *gauged {
	return startBuild(b, testbed.Drover(b), args...)
}

func startBuild(b *testing.B, binary string, args ...string) *gauged {
	address := testbed.FreeAddress(b)
	command := exec.Command(binary, append(args, "--listen", address)...)
	g, began := &gauged{b: b, url: "http://" + address}, time.Now()
	g.Process = testbed.Start(b, strings.Join(args[:2], " "), command)
	g.awaitReady()
	g.pid, g.startUp = command.Process.Pid, time.Since(began)
	var err error
	g.api, err = client.New(g.url)
	require.NoError(b, err)
	return g
}

func (g *gauged) awaitReady() {
	began := time.Now()
	for status, body := g.get("/readyz"); status != http.StatusOK; status, body = g.get("/readyz") {
		require.True(g.b, g.Running() && time.Since(began) < scalePatience, "%s is not ready: %s", g.url, body)
		// This is exact to 2%, and the questions cost a long start nothing.
		time.Sleep(max(time.Millisecond, time.Since(began)/50))
	}
}

func (g *gauged) get(path string) (status int, body string) {
	response, err := http.Get(g.url + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (g *gauged) number(text, name string) float64 {
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindStringSubmatch(text)
	require.NotNil(g.b, match, "no %s in %s", name, text)
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(g.b, err)
	return value
}

func (g *gauged) cpuSeconds() float64 {
	_, metrics := g.get("/metrics")
	return g.number(metrics, "process_cpu_seconds_total")
}

// peakMB is the most that was ever resident. The figure of getrusage would start from that of the parent.
func (g *gauged) peakMB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.pid))
	require.NoError(g.b, err, "peak memory is measured on Linux only")
	return g.number(string(status), "VmHWM:") * 1024 / 1e6
}

// converge applies groups, and waits until each has so many available nodes and no outdated one.
func (g *gauged) converge(groups []*v1.NodeGroup, nodes int) {
	for _, id := range g.apply(groups) {
		group, err := g.api.Wait(g.b.Context(), id, nil)
		require.NoError(g.b, err)
		require.EqualValues(g.b, nodes, group.GetStatus().GetAvailableNodeCount())
		require.Zero(g.b, group.GetStatus().GetOutdatedNodeCount())
	}
}

func (g *gauged) apply(groups []*v1.NodeGroup) (ids []string) {
	for batch := range slices.Chunk(groups, 100) {
		applied, err := g.api.NodeGroups.Apply(g.b.Context(), &v1.ApplyRequest{NodeGroups: batch})
		require.NoError(g.b, err)
		for _, item := range applied.GetItems() {
			ids = append(ids, item.GetId())
		}
	}
	return ids
}

// scaleGroups returns groups with these fields of a spec. Another preset outdates their nodes.
func scaleGroups(b *testing.B, count int, preset, fields string) (groups []*v1.NodeGroup) {
	for i := range count {
		file := fmt.Sprintf("{metadata: {name: pool-%d}, spec: {%s, template: {resources: {platform: cpu-d3, preset: %s}}}}", i, fields, preset)
		documents, err := protofile.Read[*v1.NodeGroup]("group", strings.NewReader(file))
		require.NoError(b, err)
		groups = append(groups, documents[0].Message)
	}
	return groups
}

// scaleSamples holds measurements by their unit.
type scaleSamples map[string][]float64

func (s scaleSamples) add(unit string, value float64) { s[unit] = append(s[unit], value) }

func (s scaleSamples) median(unit string) float64 {
	return slices.Sorted(slices.Values(s[unit]))[len(s[unit])/2]
}

// report shows the median of each unit.
func (s scaleSamples) report(b *testing.B) {
	for unit := range s {
		b.ReportMetric(s.median(unit), unit)
	}
	b.ReportMetric(0, "ns/op")
}

// compare shows how many times the median of "large-" + unit is that of "small-" + unit.
func (s scaleSamples) compare(b *testing.B, unit, as string) {
	b.ReportMetric(s.median("large-"+unit)/s.median("small-"+unit), as)
}
