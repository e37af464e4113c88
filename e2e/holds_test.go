package e2e_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/drover-project/drover/e2e/testbed"

	corev1 "k8s.io/api/core/v1"
)

func TestRunningJobsOutlastAScaleInAndARollout(t *testing.T) {
	t.Parallel()
	d := install(t)
	u := d.autoscale("", "min_node_count: 0, max_node_count: 3, scale_in_delay: 1s", smallNodes)
	for _, i := range []string{"1", "2"} {
		d.runJob(d.asking("short"+i, "cpu", "3"))
		long := d.asking("long"+i, "cpu", "500m")
		long.Spec.NodeName = d.pods("short" + i)[0].Spec.NodeName
		d.runJob(long)
	}
	d.runJob(d.asking("short3", "cpu", "3"))
	for _, app := range []string{"short1", "short2", "short3"} {
		d.endPod(app, corev1.PodSucceeded)
	}
	u.awaitEvents("NodeDeleted", 1)
	u.awaitRollout()
	require.Len(t, u.nodeNames(), 2, "only the node without a Job has gone")

	u.run("rollout", "restart", u.group)
	for running := []string{"long1", "long2"}; len(running) > 0; {
		var app string
		var pod corev1.Pod
		awaitTrue(t, "a running Job to hold a drain", func() bool {
			for _, app = range running {
				if pod = d.pods(app)[0]; strings.Contains(u.run("describe", u.group), pod.Name+" is a running Job's") {
					return true
				}
			}
			return false
		})
		d.awaitKubeEvent("node/"+pod.Spec.NodeName, "Draining .*outdated")
		d.awaitKubeEvent("pod/"+pod.Name, "DrainBlocked .*safe-to-evict")
		d.endPod(app, corev1.PodSucceeded)
		d.kubectl("wait", "job/"+app, "--for=condition=Complete")
		running = slices.DeleteFunc(running, func(other string) bool { return other == app })
	}
}

func TestWhatHoldsADrainGoesLastAndOnlyForAsLongAsItSays(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 4}
	d.converge(spec)
	nodes := d.nodeNames()
	runOn := func(node string, template corev1.PodTemplateSpec) {
		template.Spec.NodeName = node
		d.createPod(template.Labels["app"], template)
		d.awaitServing(template.Labels["app"], 1)
	}
	runOn(nodes[0], d.podTemplate("lone"))
	runOn(nodes[1], annotated(safeToEvict(d.podTemplate("timed")), "karpenter.sh/do-not-disrupt", "1h"))
	d.kubectl("annotate", "node", nodes[2], "karpenter.sh/do-not-disrupt=true")
	plan := d.planned(spec.changed())
	assert.Contains(t, plan, d.name+"/lone")
	assert.Contains(t, plan, "do-not-disrupt")

	d.apply(spec.changed())
	d.awaitWait("lone is without a controller")
	assert.Equal(t, nodes[3], d.onlyEvent("NodeDeleted").GetNode())
	d.kubectl("annotate", "pod", "lone", "cluster-autoscaler.kubernetes.io/safe-to-evict=true")
	d.awaitWait("timed is annotated karpenter.sh/do-not-disrupt until")
	d.kubectl("annotate", "pod", "timed", "--overwrite", "karpenter.sh/do-not-disrupt=1s")
	d.awaitEvents("NodeDeleted", 3)
	assert.Equal(t, nodes[2], d.awaitWait("its Node is annotated").GetNode())
	assert.True(t, nodeServes(d.kubeNode(nodes[2])))
	d.kubectl("annotate", "node", nodes[2], "karpenter.sh/do-not-disrupt-")
	d.awaitRollout()
	d.assertAtRest(4)
}

func TestAPodThatToleratesEverythingKeepsItsNodeFromAScaleIn(t *testing.T) {
	t.Parallel()
	d := install(t)
	u := d.autoscale("", "min_node_count: 3, max_node_count: 3", smallNodes)
	u.awaitRollout()
	template := d.asking(workload, "cpu", "500m")
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	d.serve(1, template)
	big := d.asking("big", "cpu", "3")
	big.Spec.NodeName = slices.DeleteFunc(u.nodeNames(), func(node string) bool { return node == d.busyNode() })[0]
	d.serve(1, big)
	w := d.startWitness()

	d.autoscale("", "min_node_count: 1, max_node_count: 3, scale_in_delay: 1s", smallNodes)
	u.awaitEvents("NodeDeleted", 1)
	u.awaitRollout()
	assert.ElementsMatch(t, []string{d.busyNode(), big.Spec.NodeName}, u.nodeNames())
	assert.Equal(t, 1, w.testify().fewestServingPods)

	// A rollout can't keep the node, and its empty surge node draws the successor.
	d.kubectl("delete", "deployment", "big")
	old := d.busyNode()
	u.run("rollout", "restart", u.group, "--timeout", rolloutTimeout)
	d.awaitServing(workload, 1)
	assert.NotEqual(t, old, d.busyNode())
}

func TestAnEmptyNodeGoesWhileASlowDrainLasts(t *testing.T) {
	t.Parallel()
	d := install(t)
	declare := func(least int) {
		d.run("apply", "-f", d.file(fmt.Sprintf(`{metadata: {name: %s}, spec: {autoscaling: {min_node_count: %d, max_node_count: 3, scale_in_delay: 1s},
  strategy: {drain_timeout: 30m}, template: {%s, metadata: {labels: {%s: %[1]s}}}}}`, d.name, least, smallNodes, tenantLabel)))
	}
	declare(3)
	d.awaitRollout()
	d.serve(1, d.asking("keep", "cpu", "3"))
	d.serve(1, d.asking("temp", "cpu", "3600m"))
	slow := annotated(d.asking("slow", "cpu", "500m"), testbed.SlowExitAnnotation, "true")
	slow.Spec.TerminationGracePeriodSeconds = new(int64(600))
	d.serve(1, slow)
	slowNode, tempNode := d.pods("slow")[0].Spec.NodeName, d.pods("temp")[0].Spec.NodeName

	declare(1)
	assert.Equal(t, slowNode, d.awaitWait("is still terminating").GetNode())
	d.kubectl("delete", "deployment", "temp")
	d.awaitEvents("NodeDeleted", 1)
	assert.Equal(t, tempNode, d.onlyEvent("NodeDeleted").GetNode())
	d.kubectl("delete", "pods", "--all", "--force")
}

func TestAPodWhoseBudgetAllowsNothingIsStillAskedToGo(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "")
	asked := make(chan string, 100)
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		asked <- review.Request.Name
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	t.Cleanup(webhook.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	d.kubectl("apply", "-f", d.file(fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: cleaner.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, clientConfig: {url: %q, caBundle: %s},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]}]}`, d.name, webhook.URL, base64.StdEncoding.EncodeToString(authority))))

	d.apply(groupSpec{nodes: 1, bigger: true})
	awaitTrue(t, "the operator's webhook to see an eviction", func() bool { return len(asked) > 0 })
	assert.Equal(t, d.pod, <-asked)
	d.awaitWait(d.blocker())
	d.assertUntouched()
}

func TestARepairWaitsForAHealthyPodAndATimeoutRunsFromWhenItIsAdded(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "")
	const repair = `auto_repair: {conditions: [{type: KernelDeadlock, status: "TRUE", timeout: 1s}]%s}`
	d.convergeWith(1, fmt.Sprintf(repair, ""))
	d.reportDeadlock(d.node, corev1.ConditionTrue)
	assert.Nil(t, d.awaitWait(d.blocker()).GetUntil())
	d.awaitKubeEvent("node/"+d.node, "Repairing .*KernelDeadlock")
	d.assertUntouched()

	d.convergeWith(1, fmt.Sprintf(repair, ", drain_timeout: 2s"))
	updates := d.events("NodeGroupUpdated")
	assert.Equal(t, updates[len(updates)-1].GetTime().AsTime().Add(2*time.Second), d.onlyEvent("DrainTimedOut").GetEvent().GetDrainTimedOut().GetDeadline().AsTime())
}

func TestLoadBalancersGetTheirWaitBeforeAnEmptyNodeGoes(t *testing.T) {
	t.Parallel()
	d := install(t, "drain: {load_balancer_wait: 3s}")
	d.converge(groupSpec{nodes: 2})
	d.converge(groupSpec{nodes: 1})
	assert.GreaterOrEqual(t, d.onlyEvent("NodeDrained").GetTime().AsTime().Sub(d.onlyEvent("LoadBalancersNotified").GetTime().AsTime()), 2900*time.Millisecond)
}
