package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestAMachinesOwnWordsSayWhyItDoesNotJoin(t *testing.T) {
	scenario(t, func(w *world) {
		w.useRack().output = "the kubelet ended with 1: token abcdef.0123456789abcdef is refused"
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			machine, err := w.cloud.make(ctx, request)
			_ = w.cloud.SetCondition(ctx, request.Name, corev1.NodeReady, corev1.ConditionFalse)
			return machine, err
		})
		began := time.Now()
		web := w.create("web", "fixed_node_count: 1")

		const shown = "its machine reported: the kubelet ended with 1: token abcdef.<token> is refused"
		assert.Contains(w, web.waitsFor("JoinFailing"), shown)
		assert.Less(w, time.Since(began), time.Minute)
		failed := web.await("NodeFailed")
		assert.Contains(w, failed.GetNodeFailed().GetReason(), shown)
		assert.Len(w, web.events("JoinFailureSeen"), 1, "the same words are recorded once")
		web.tells(failed.GetNode(), "", "Its machine reported: the kubelet ended")
	})
}

func TestStatusSaysThatNodesHaveNoDNSUntilTheyAreReplaced(t *testing.T) {
	scenario(t, func(w *world) {
		w.joinWarning = "there was no DNS"
		w.useTokens()
		web := w.ready("web", "fixed_node_count: 2")
		assert.Contains(w, web.waitsFor("NoClusterDNS"), "when 2 nodes joined, there was no DNS")

		w.joinWarning = ""
		web.roll()
		web.converge()
		assert.Empty(w, web.state().Waits())
	})
}

func TestANodeIsClosedToPodsUntilItHasItsSystemLabels(t *testing.T) {
	scenario(t, func(w *world) {
		const worker = "node-role.kubernetes.io/worker"
		w.deploy("shop", 1)
		web := w.create("web", `fixed_node_count: 1, template: {system_labels: {node-role.kubernetes.io/worker: "", kueue.x-k8s.io/flavor: a}}`)
		name := web.await("MachineCreated").GetNode()
		w.kill("provisioner")
		w.pass(2 * bootTime)
		assert.Equal(w, "a", w.node(name).Labels["kueue.x-k8s.io/flavor"], "a kubelet may set this one")
		assert.NotContains(w, w.node(name).Labels, worker)
		assert.Empty(w, w.pods("shop")[0].Spec.NodeName)
		assert.Contains(w, web.waitsFor("NodeStarting"), kube.LabelsPendingTaint.Key)

		w.start("provisioner")
		web.converge()
		w.awaitServing("shop", 1)
		assert.Contains(w, w.node(name).Labels, worker)

		web.apply(`fixed_node_count: 1, strategy: {metadata_updates: IN_PLACE}, template: {system_labels: {node-role.kubernetes.io/edge: ""}}`)
		web.converge()
		assert.Contains(w, w.node(name).Labels, "node-role.kubernetes.io/edge")
		assert.NotContains(w, w.node(name).Labels, worker)
	})
}

func TestAGroupGrowsFromZeroForAPodThatSelectsASystemLabel(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", `autoscaling: {max_node_count: 5}, template: {system_labels: {node-role.kubernetes.io/worker: ""}}`)
		w.deploy("shop", 1, `nodeSelector: {node-role.kubernetes.io/worker: ""}`)
		w.awaitServing("shop", 1)
		assert.Len(w, web.events("NodeRequested"), 1)
	})
}

func TestTheAutoscalerCountsATemplatesReservationsBeforeItHasSeenANode(t *testing.T) {
	scenario(t, func(w *world) {
		const reserving = "autoscaling: {max_node_count: 5}, template: {kubelet: {kubeReserved: {cpu: 1}, system_reserved: {cpu: 500m}}}"
		web := w.ready("web", reserving)
		w.deploy("large", 1, "containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]")
		w.pass(time.Hour)
		require.Empty(w, web.events("NodeRequested"))

		w.deploy("small", 2, "containers: [{name: main, image: app, resources: {requests: {cpu: 2}}}]")
		w.awaitServing("small", 2)
		assert.EqualValues(w, 2, web.events("TargetChanged")[0].GetTargetChanged().GetTo())
		assert.Equal(w, "2500m", web.nodes()[0].Status.Allocatable.Cpu().String())
	})
}

func TestPlanCountsTheReservationsOfANewTemplate(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.kubectl(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: default}
spec:
  replicas: 3
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: c, image: x, resources: {requests: {cpu: 2500m}}}]}`)
		w.budget("shop", 1)
		w.awaitServing("shop", 3)
		const spec = "fixed_node_count: 3, template: {kubelet: {kubeReserved: {cpu: 3}}}"
		forecast := web.plan(spec).GetForecast()
		web.apply(spec)
		w.pass(time.Hour)

		assert.Equal(w, v1.Forecast_HALTS, forecast.GetOutcome())
		assert.Equal(w, v1.Halt_WORKLOADS_UNHEALTHY, web.state().Halt.GetReason())
	})
}
