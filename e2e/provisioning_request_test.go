package e2e_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/e2e/testbed"
)

func (c *tenant) requestRoom(name, class string, count int) {
	c.t.Helper()
	c.applyManifests(fmt.Sprintf(`
{apiVersion: v1, kind: PodTemplate, metadata: {name: %[1]s}, template: {spec: {containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
---
{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: %[1]s},
  spec: {provisioningClassName: %[2]s.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: %[1]s}, count: %[3]d}]}}`, name, class, count))
}

func (c *tenant) awaitRequest(name, condition string) {
	c.t.Helper()
	c.kubectl("wait", "provreq/"+name, "--for=condition="+condition, "--timeout="+testbed.Patience.String())
}

// Every autoscaler of a cluster would answer its requests, so this test has a control plane to itself.
func TestNodesComeAllTogetherOrAreGivenBack(t *testing.T) {
	t.Parallel()
	c := newTenant(t, testbed.StartControlPlane(t))
	c.kubectl("apply", "-f", filepath.Join(testbed.Root(t), "deploy/provisioning-request.yaml"))
	c.kubectl("wait", "crd/provisioningrequests.autoscaling.x-k8s.io", "--for=condition=Established")
	_, u := startDev(t, c.name, "--kubeconfig", c.plane.Kubeconfig)
	u.run("apply", "-f", u.file(fmt.Sprintf("{metadata: {name: %s}, spec: {autoscaling: {max_node_count: 10, out_of_stock_delay: 1s}, "+
		"template: {%s, metadata: {labels: {%s: %[1]s}}}}}", c.name, gpuNodes, tenantLabel)))
	u.run("sim", "quota", "5")

	c.requestRoom("first", "best-effort-atomic-scale-up", 8)

	c.awaitRequest("first", "Failed")
	assert.Contains(t, c.kubectl("describe", "provreq", "first"), "out of stock")
	u.awaitNodeCount(0)
	assert.Len(t, u.events("MachineCreated"), 5)
	assert.Empty(t, c.kubeNodes())

	u.run("sim", "quota", "8")
	c.requestRoom("second", "best-effort-atomic-scale-up", 8)

	c.awaitRequest("second", "Provisioned")
	assert.Len(t, c.kubeNodes(), 8)
	c.requestRoom("check", "check-capacity", 1)
	c.awaitRequest("check", "Provisioned=false")
	c.serve(8, annotated(c.asking("train", gpuResource, "1"), "autoscaling.x-k8s.io/consume-provisioning-request", "second"))
	assert.Len(t, u.events("MachineCreated"), 13)

	c.kubectl("delete", "provreq", "second")
	c.kubectl("scale", "deployment", "train", "--replicas=7")
	c.awaitRequest("check", "Provisioned")
}

func TestNodesThatStayEmptyBesideAGangAreGivenBack(t *testing.T) {
	t.Parallel()
	d := install(t, "autoscaler: {scheduler_timeout: 2s}")
	d.autoscale("", "max_node_count: 5", gpuNodes)
	gang := d.scheduledBy(d.asking("train", gpuResource, "1"), func([]string) string { return "" })

	d.runReplicas(8, gang)

	d.awaitWait("and the scheduler says: 5 nodes will not do")
	d.awaitEvent(d.pods("train")[0].Name, "and the scheduler says: 5 nodes will not do")
	d.awaitNodeCount(0)
	assert.Len(t, d.events("NodeRequested"), 5)
	assert.Equal(t, corev1.PodPending, d.pods("train")[0].Status.Phase)
}
