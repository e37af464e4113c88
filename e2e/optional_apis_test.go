package e2e_test

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

const (
	requestManifest = `
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: job, namespace: default, labels: {unread: text}}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  parameters: {ValidUntilSeconds: "60"}
  podSets: [{podTemplateRef: {name: worker}, count: 4}]
`
	deviceClassManifest = "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: 'true'}}]}}"
)

// schedulingWatch is the autoscaler's view of a control plane that the test has to itself.
type schedulingWatch struct {
	kube.Scheduling

	t          *testing.T
	kubeconfig string
	cluster    kube.Cluster
	changes    atomic.Int64
}

func watchScheduling(t *testing.T, plane *testbed.ControlPlane, kubeconfig string) *schedulingWatch {
	t.Helper()
	w := &schedulingWatch{t: t, kubeconfig: plane.Kubeconfig}
	var err error
	w.cluster, err = kube.Connect(kube.Options{Kubeconfig: kubeconfig})
	require.NoError(t, err)
	w.Scheduling, err = w.cluster.WatchScheduling(t.Context(), nil, func() { w.changes.Add(1) })
	require.NoError(t, err)
	return w
}

func (w *schedulingWatch) tryKubectl(stdin string, args ...string) (string, error) {
	cmd := exec.Command(testbed.Tool(w.t, "kubectl"), append([]string{"--kubeconfig", w.kubeconfig, "--cache-dir", w.t.TempDir()}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (w *schedulingWatch) kubectl(stdin string, args ...string) string {
	w.t.Helper()
	output, err := w.tryKubectl(stdin, args...)
	require.NoError(w.t, err, output)
	return output
}

// defineRequests runs `kubectl apply` or `kubectl delete` on the definition that Drover ships.
func (w *schedulingWatch) defineRequests(verb string) {
	w.t.Helper()
	file := filepath.Join(testbed.Root(w.t), "deploy/provisioning-request.yaml")
	w.kubectl("", verb, "-f", file)
	if verb == "apply" {
		awaitTrue(w.t, "ProvisioningRequests to be served", func() bool { _, err := w.tryKubectl("", "get", "provreqs"); return err == nil })
	}
}

// create returns once the object is cached, and the change has been reported.
func (w *schedulingWatch) create(manifest string, cached func() bool) {
	w.t.Helper()
	before := w.changes.Load()
	// Without the dashes, kubectl takes a manifest that starts with a brace for JSON.
	w.kubectl("---\n"+manifest, "create", "-f", "-")
	awaitTrue(w.t, "the cache to hold "+manifest, func() bool { return cached() && w.changes.Load() > before })
}

func (w *schedulingWatch) request() *kube.ProvisioningRequest {
	return w.ProvisioningRequests.Get("default/job")
}

func (w *schedulingWatch) hasRequest() bool { return w.request() != nil }

// It replaces the default logger, so it can't run in parallel.
func TestTheCachesFollowOptionalAPIsQuietlyAndOnlyWithWatches(t *testing.T) {
	plane := testbed.StartAuditedControlPlane(t)
	plane.RestartAPIServer("resource.k8s.io/v1=false")
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))

	w := watchScheduling(t, plane.ControlPlane, plane.AuditedKubeconfig)
	require.Empty(t, w.DeviceClasses.All())
	require.Empty(t, w.ProvisioningRequests.All())
	awaitProbe := func() {
		began := time.Now()
		awaitTrue(t, "a probe", func() bool {
			for _, request := range plane.Requests(t, began) {
				if request.Resource == "provisioningrequests" && request.Status == http.StatusNotFound {
					return true
				}
			}
			return false
		})
	}
	synced := time.Now()
	awaitProbe()
	for _, request := range plane.Requests(t, synced) {
		assert.Equal(t, "watch", request.Verb, request.Resource)
	}

	w.defineRequests("apply")
	w.create(requestManifest, w.hasRequest)
	last := w.request()
	w.defineRequests("delete")
	awaitTrue(t, "the request to go", func() bool { return !w.hasRequest() })
	awaitProbe()
	assert.True(t, apierrors.IsNotFound(w.cluster.SetRequestConditions(t.Context(), last, nil)))
	w.defineRequests("apply")
	w.create(requestManifest, w.hasRequest)
	logged, err := os.ReadFile(log.Name())
	require.NoError(t, err)
	assert.Empty(t, string(logged))

	plane.RestartAPIServer("resource.k8s.io/v1=true")
	w.create(deviceClassManifest, func() bool { return w.DeviceClasses.Get("gpu") != nil })
	// Unlike a deleted definition, this deletes no object.
	plane.RestartAPIServer("resource.k8s.io/v1=false")
	awaitTrue(t, "the device class to go", func() bool { return w.DeviceClasses.Get("gpu") == nil })
	assert.True(t, w.hasRequest())
}

func TestAProvisioningRequestGetsItsConditionsAndKeepsItsSpec(t *testing.T) {
	t.Parallel()
	plane := testbed.StartBareAPIServer(t)
	(&schedulingWatch{t: t, kubeconfig: plane.Kubeconfig}).defineRequests("apply")
	w := watchScheduling(t, plane.ControlPlane, plane.Kubeconfig)
	w.create(requestManifest, w.hasRequest)
	first := w.request()
	assert.Equal(t, "worker", first.Spec.PodSets[0].PodTemplateRef.Name)
	assert.EqualValues(t, 4, first.Spec.PodSets[0].Count)
	assert.Equal(t, "best-effort-atomic-scale-up.autoscaling.x-k8s.io", first.Spec.ProvisioningClassName)
	assert.Equal(t, map[string]string{"ValidUntilSeconds": "60"}, first.Spec.Parameters)
	assert.EqualValues(t, 1, first.Generation)
	assert.NotZero(t, first.CreationTimestamp)
	assert.Empty(t, first.Labels)

	w.kubectl("", "patch", "provreq", "job", "--subresource=status", "--type=merge", "-p", `{"status": {"provisioningClassDetails": {"note": "kept"}}}`)
	awaitTrue(t, "the details", func() bool { return w.request().ResourceVersion != first.ResourceVersion })
	for _, kind := range []string{"Accepted", "Provisioned"} {
		conditions := []metav1.Condition{{Type: kind, Status: metav1.ConditionTrue, Reason: "Tested", LastTransitionTime: metav1.Unix(1e9, 0)}}
		assert.True(t, apierrors.IsConflict(w.cluster.SetRequestConditions(t.Context(), first, conditions)))
		assert.True(t, apierrors.IsConflict(w.cluster.SetRequestConditions(t.Context(), &kube.ProvisioningRequest{}, conditions)))
		require.NoError(t, w.cluster.SetRequestConditions(t.Context(), w.request(), conditions))
		awaitTrue(t, "only "+kind, func() bool { return assert.ObjectsAreEqual(conditions, w.request().Status.Conditions) })
	}
	assert.Equal(t, "kept", w.kubectl("", "get", "provreq", "job", "-o", "jsonpath={.status.provisioningClassDetails.note}"))
	assert.Regexp(t, `(?s)CLASS +ACCEPTED +PROVISIONED.*job +best-effort\S+ +True`, w.kubectl("", "get", "provreqs"))

	for _, c := range []struct{ from, to, refusal string }{
		{"count: 4", "count: 5", "the spec is immutable"},
		{`parameters: {ValidUntilSeconds: "60"}`, "", "the spec is immutable"},
		{"count: 4", "count: 0", "greater than or equal to 1"},
		{"[{podTemplateRef: {name: worker}, count: 4}]", "[]", "at least 1"},
		{"podSets: [", "podSets: [" + strings.Repeat("{podTemplateRef: {name: a}, count: 1}, ", 32), "at most 32"},
	} {
		output, err := w.tryKubectl(strings.Replace(requestManifest, c.from, c.to, 1), "replace", "-f", "-")
		require.Error(t, err)
		assert.Contains(t, output, c.refusal)
	}
}

func TestTheAutoscalerSeesDevicesVolumeLimitsAndPodTemplates(t *testing.T) {
	t.Parallel()
	const claimSpec = "{devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}"
	plane := testbed.StartBareAPIServer(t)
	w := watchScheduling(t, plane.ControlPlane, plane.Kubeconfig)

	w.create("{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: disk.test, nodeID: i-1, allocatable: {count: 7}}]}}",
		func() bool { return w.CSINodes.Get("a") != nil })
	driver := w.CSINodes.Get("a").Spec.Drivers[0]
	assert.Equal(t, []any{"disk.test", "", new(int32(7))}, []any{driver.Name, driver.NodeID, driver.Allocatable.Count})

	w.create("{apiVersion: v1, kind: PodTemplate, metadata: {name: worker}, template: {spec: {containers: [{name: main, image: pause}]}}}",
		func() bool { return w.PodTemplates.Get("default/worker") != nil })
	assert.Equal(t, "pause", w.PodTemplates.Get("default/worker").Template.Spec.Containers[0].Image)

	for node, selection := range map[string]string{"a": "nodeName: a", "": "allNodes: true"} {
		w.create("{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {generateName: gpus-}, spec: {"+selection+
			", driver: gpu.test, pool: {name: p, resourceSliceCount: 1}, devices: [{name: first, attributes: {model: {string: big}}}]}}",
			func() bool { return len(w.ResourceSlices.Indexed(node)) == 1 })
		assert.Equal(t, new("big"), w.ResourceSlices.Indexed(node)[0].Spec.Devices[0].Attributes["model"].StringValue)
	}

	w.create(deviceClassManifest, func() bool { return w.DeviceClasses.Get("gpu") != nil })
	assert.Equal(t, "true", w.DeviceClasses.Get("gpu").Spec.Selectors[0].CEL.Expression)

	w.create("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: "+claimSpec+"}}",
		func() bool { return w.ResourceClaimTemplates.Get("default/gpu") != nil })
	w.create("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu}, spec: "+claimSpec+"}",
		func() bool { return w.ResourceClaims.Get("default/gpu") != nil })
	assert.Equal(t, "gpu", w.ResourceClaims.Get("default/gpu").Spec.Devices.Requests[0].Exactly.DeviceClassName)
	assert.Equal(t, w.ResourceClaims.Get("default/gpu").Spec, w.ResourceClaimTemplates.Get("default/gpu").Spec.Spec)
	w.kubectl("", "patch", "resourceclaim", "gpu", "--subresource=status", "--type=merge", "-p", `{"status": {
		"allocation": {"devices": {"results": [{"request": "one", "driver": "gpu.test", "pool": "p", "device": "first"}]}},
		"reservedFor": [{"resource": "pods", "name": "web", "uid": "1"}]}}`)
	awaitTrue(t, "the allocation", func() bool {
		status := w.ResourceClaims.Get("default/gpu").Status
		return status.Allocation != nil && len(status.ReservedFor) == 1
	})
}

func TestTheDeploymentsOfKubeSystemHaveASharedInformerOfTheirOwn(t *testing.T) {
	t.Parallel()
	plane := testbed.StartBareAPIServer(t)
	for _, namespace := range []string{metav1.NamespaceSystem, metav1.NamespaceDefault} {
		(&schedulingWatch{t: t, kubeconfig: plane.Kubeconfig}).kubectl("", "create", "deployment", "dns", "--image=pause", "--namespace", namespace)
	}
	cluster, err := kube.Connect(kube.Options{Kubeconfig: plane.Kubeconfig, ShareInformers: true})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()

	scheduling, err := cluster.WatchScheduling(ctx, nil, func() {})
	require.NoError(t, err)
	workloads, err := cluster.WatchWorkloads(ctx, func() {}, func() {})
	require.NoError(t, err)

	assert.Len(t, scheduling.SystemDeployments.All(), 1)
	assert.Len(t, workloads.Deployments.All(), 2)
}
