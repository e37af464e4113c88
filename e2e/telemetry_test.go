package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/testing/telemetrytest"
)

// startTraced starts a service whose spans reach the collector only when it stops.
func (d *guarded) startTraced(service string, collector *telemetrytest.Collector) *replica {
	r := &replica{t: d.t, address: testbed.FreeAddress(d.t), args: []string{"serve", service, "--config", d.path("drover.yaml")}}
	cmd := droverCommand(d.t, append(r.args, "--listen", r.address)...)
	cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_BSP_SCHEDULE_DELAY=3600000")
	if service == "provisioner" {
		cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	}
	r.Process = testbed.Start(d.t, "drover serve "+service, cmd)
	return r
}

func (r *replica) metrics() string {
	r.t.Helper()
	status, page := r.probe("/metrics")
	require.Equal(r.t, http.StatusOK, status, page)
	return page
}

func (r *replica) awaitMetric(pattern string, args ...any) {
	r.t.Helper()
	line := regexp.MustCompile("(?m)^" + fmt.Sprintf(pattern, args...) + "$")
	testbed.Await(r.t, line.String(), func(context.Context) error {
		if page := r.metrics(); !line.MatchString(page) {
			return fmt.Errorf("%s serves:\n%s", r.args[1], page)
		}
		return nil
	}, r.Process)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(testbed.Tool(t, "promtool"), args...)
	cmd.Dir, cmd.Stdin = testbed.Root(t), strings.NewReader(input)
	r := runToEnd(t, cmd)
	assert.Zero(t, r.exitCode, "promtool %v\n%s%s", args, r.stdout, r.stderr)
}

func TestTheAlertRulesPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", "deploy/alerts_test.yaml")
}

// assertServed checks that each of Drover's metrics that a file names is on the pages, with the labels that it selects.
func assertServed(t *testing.T, pages, file string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testbed.Root(t), file))
	require.NoError(t, err)
	selectors := regexp.MustCompile(`(drover_[a-z_]+)(\{\w+="[\w-]+"\})?`).FindAllString(string(text), -1)
	require.NotEmpty(t, selectors, file)
	for _, selector := range selectors {
		assert.True(t, regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(selector)+`(_count)?[{ ]`).MatchString(pages), "%s names %s, which no service has", file, selector)
	}
}

func TestARolloutIsOneTraceThroughEveryServiceAndShowsInTheMetrics(t *testing.T) {
	t.Parallel()
	const nodes, secret = 2, marker("Zq7hunter2Xv9LmPa4")
	collector := telemetrytest.Start(t)
	d := configureGuarded(t, catalogWithPrices)
	replicas := map[string]*replica{}
	for _, name := range serviceNames {
		replicas[name] = d.startTraced(name, collector)
	}
	d.use(replicas)
	d.awaitReady(serviceNames...)
	d.rollOut(d.groupFile(nodes, sshKey))
	held := d.nodeNames()[0]
	d.pin(held)
	d.deploy(2, 1)
	ofCluster, ofGroup := fmt.Sprintf(`\{cluster=%q\}`, clusterName), fmt.Sprintf(`\{cluster=%q,group=%q\}`, clusterName, d.group)
	// It folds what has happened and all that follows, and never gets the lease.
	replicas["observer"].awaitMetric("drover_node_provision_duration_seconds_count%s %d", ofCluster, nodes)
	standby := d.startTraced("observer", collector)
	standby.await("/readyz")

	d.run("apply", "-f", d.groupFile(nodes, sshKey+" "+string(secret)))

	aggregator := replicas["status-aggregator"]
	aggregator.awaitMetric("drover_group_longest_drain_seconds%s [1-9].*", ofGroup)
	aggregator.awaitMetric("drover_group_outdated_nodes%s [12]", ofGroup)
	d.unpin(held)
	d.awaitRollout()
	aggregator.awaitMetric("drover_group_longest_drain_seconds%s 0", ofGroup)
	aggregator.awaitMetric("drover_group_ready_nodes%s %d", ofGroup, nodes)
	aggregator.awaitMetric("drover_group_requested_ratio%s .*", ofGroup)
	replicas["drainer"].awaitMetric("drover_node_drain_duration_seconds_count%s %d", ofCluster, nodes)
	standby.awaitMetric(`drover_log_lag_commits\{service_name="observer"\} 0`)
	provisioned := 0
	for _, observer := range []*replica{replicas["observer"], standby} {
		var count int
		_, line, _ := strings.Cut(observer.metrics(), "drover_node_provision_duration_seconds_count")
		_, err := fmt.Sscanf(line, `{cluster="`+clusterName+`"} %d`, &count)
		require.NoError(t, err)
		provisioned += count
	}
	assert.Equal(t, 2*nodes, provisioned)

	var pages string
	for name, r := range replicas {
		r.awaitMetric(`drover_log_lag_seconds\{service_name=%q\} 0`, name)
		pages += r.metrics()
	}
	promtool(t, aggregator.metrics(), "check", "metrics")
	assertServed(t, pages, "deploy/alerts.yaml")
	assertServed(t, pages, "docs/telemetry.md")
	assert.NotRegexp(t, d.group+"|cluster=", replicas["api"].metrics())
	assert.NotContains(t, pages, d.nodeNames()[0])

	replicas["standby"] = standby
	for name, r := range replicas {
		require.Zero(t, r.Terminate(t), "%s\n%s", name, r.Output())
	}

	var rollouts [][]string
	for _, deeds := range collector.Deeds() {
		if slices.Contains(deeds, "drover-api: NodeGroupUpdated") {
			rollouts = append(rollouts, deeds)
		}
	}
	require.Len(t, rollouts, 1)
	assert.Subset(t, rollouts[0], []string{
		"drover-api: drover.v1.NodeGroupService/Apply",
		"drover-scheduler: NodeRequested", "drover-scheduler: NodeRetired", "drover-scheduler: NodeGroupConverged",
		"drover-provisioner: create the machine", "drover-provisioner: provider.Create", "drover-provisioner: provider.Delete",
		"drover-observer: NodeReady", "drover-drainer: evict the pod", "drover-drainer: NodeDrained",
		"drover-status-aggregator: write the status", "drover-autoscaler: fold",
	})
	assert.NotContains(t, rollouts[0], "drover-api: NodeGroupCreated")
	byID := map[string]telemetrytest.Span{}
	for _, span := range collector.Spans() {
		byID[span.ID] = span
	}
	for _, span := range byID {
		if span.Parent != "" {
			assert.Equal(t, span.Trace, byID[span.Parent].Trace, "the parent of %s", span.Name)
		}
		if span.Name == "provider.Create" {
			assert.Equal(t, "create the machine", byID[span.Parent].Name)
		}
	}
	assert.False(t, secret.in(collector.Wire()) || marker(d.operatorToken).in(collector.Wire()), "a span has the user data or the token")
}
