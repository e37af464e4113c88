package e2e_test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/e2e/testbed"
)

// catalogWithPrices is a line of a cluster's configuration.
const catalogWithPrices = `catalog: {platforms: [{name: cpu-d3, presets: [` +
	`{name: 4vcpu-16gb, vcpus: 4, memory_gibibytes: 16, price_per_hour: 0.2, preemptible_price_per_hour: 0.05}, {name: 8vcpu-32gb, vcpus: 8, memory_gibibytes: 32}]}], ` +
	`images: [{kubernetes_version: 1.34.0, infra_version: 1, os: ubuntu24.04, platforms: [cpu-d3]}]}`

// requestCPUs runs pods of one CPU each.
func (c *tenant) requestCPUs(count int32) {
	c.t.Helper()
	template := c.podTemplate(workload)
	template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	c.serve(count, template)
}

func (u *user) awaitGetRow(pattern string) {
	u.t.Helper()
	testbed.Await(u.t, "`drover get` to match "+pattern, func(context.Context) error {
		if table := u.run("get", u.group); !regexp.MustCompile(pattern).MatchString(table) {
			return fmt.Errorf("it prints:\n%s", table)
		}
		return nil
	})
}

func TestTheCostAndTheRequestedShareReachEveryReaderPastTheLog(t *testing.T) {
	t.Parallel()
	d := install(t, catalogWithPrices)
	d.converge(groupSpec{nodes: 2})
	aggregator, drainer := d.services["status-aggregator"], d.services["drainer"]
	labels := fmt.Sprintf(`cluster=%q,group=%q`, clusterName, d.group)
	d.awaitGetRow(` 0.40/h +\d+% `)
	id := d.get().GetMetadata().GetId()
	_, before := d.verifyLog(id)

	d.requestCPUs(4)
	d.awaitGetRow(` 0.40/h +5\d% `)
	aggregator.awaitMetric(`drover_group_requested\{%s,resource="cpu"\} 4`, labels)
	aggregator.awaitMetric(`drover_group_cost_per_hour\{%s\} 0.4`, labels)
	promtool(t, aggregator.metrics(), "check", "metrics")
	assert.Regexp(t, `Cost: +0.40 an hour, for 8 vCPUs and 32 GiB\nRequested: +5\d% \(4 of `, d.run("describe", d.group))
	assert.Regexp(t, `Cost: +0.40 an hour, .* -> 0.80 an hour, .*\n +Requested: +5\d% -> 2\d%`, d.planned(groupSpec{nodes: 4}))
	assert.Regexp(t, `PRICE +PREEMPTIBLE\ncpu-d3 +4vcpu-16gb +0.20/h +0.05/h\n\n`, d.run("catalog"))
	_, after := d.verifyLog(id)
	assert.Equal(t, before.Version, after.Version, "the log has nothing of it")

	t.Log("Neither needs Redis.")
	d.redis.Stop()
	assert.Regexp(t, ` 0.40/h +5\d% `, d.run("get", d.group))

	t.Log("Without a drainer the share is unknown, and not 0 or out of date.")
	drainer.Kill()
	d.awaitGetRow(` 0.40/h +unknown `)
	awaitTrue(t, "the share's series to go", func() bool { return !regexp.MustCompile(`drover_group_requested`).MatchString(aggregator.metrics()) })
	drainer.start()
	d.awaitGetRow(` 0.40/h +5\d% `)
}

func TestOneProcessShowsTheRequestedShare(t *testing.T) {
	t.Parallel()
	for _, stores := range []string{"embedded", "NATS"} {
		t.Run(stores, func(t *testing.T) {
			t.Parallel()
			plane := testbed.SharedControlPlane(t)
			d := configureOneProcess(t, newTenant(t, plane), plane.Kubeconfig)
			if stores == "NATS" {
				d.writeStores(plane.Kubeconfig, natsLine(testbed.StartNATS(t)))
				d.serveAll()
				// This one gets no lease, and reads what the first posts.
				d.converge(groupSpec{nodes: 1})
				d.serveAll()
			} else {
				d.serveAll("--data-dir", filepath.Join(d.dir, "data"))
				d.converge(groupSpec{nodes: 1})
			}
			d.requestCPUs(2)
			d.awaitGetRow(` 4vcpu,16gb +5\d% `)
		})
	}
}

func TestTheDashboardShowsCostsAndMachinesAndUndoesANewZoneWithoutAReplacement(t *testing.T) {
	t.Parallel()
	d, b := install(t, catalogWithPrices), openBrowser(t)
	inZones := func(zones string) {
		d.run("apply", "--wait", "-f", d.file(fmt.Sprintf(
			"{metadata: {name: %s}, spec: {fixed_node_count: 1, zones: [%s], template: {resources: {platform: cpu-d3, preset: 4vcpu-16gb}}}}", d.group, zones)))
	}
	inZones("a, b")
	inZones("a, b, c")
	require.Len(t, d.nodeNames(), 1)

	b.do(chromedp.Navigate(d.server))
	b.awaitText(".groups td.cost", `^0.20/h$`)
	b.click(".groups a")
	b.awaitText(".figures", `(?s)0.20/h.*\d+% requested`)
	b.click("#grid .cell")
	b.awaitText("#why", "cpu-d3/4vcpu-16gb in zone a")
	b.click("#undo")
	b.awaitText("dialog", `(?s)none will be replaced.*zones\s+a, b, c\s+a, b`)
}
