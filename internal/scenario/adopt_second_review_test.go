package scenario

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/eventlog"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func (w *world) refuseRevision(number int64) {
	w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		if request.Tags.Revision == number {
			return provider.Machine{}, fmt.Errorf("%w: no such subnet", provider.ErrInvalid)
		}
		return w.cloud.make(ctx, request)
	})
}

func TestReviewApplyingTheCurrentFileAfterARestoreConfirmsNoSurplus(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "db1", "db2", "db3")
		w.pass(time.Hour)
		web := w.ready("web", "fixed_node_count: 1")
		restore := w.backUp()
		web.apply("fixed_node_count: 4")
		web.converge()
		web.apply(adopting("a", 4))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		restore()
		web.apply(adopting("a", 4))
		w.Log(web.waitsFor("OnResume"))
		web.resume()
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 3, "seven nodes for a target of 4, and nobody confirmed that")
	})
}

func TestReviewUndoAfterARollBackSparesAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "one", "two")
		w.refuseRevision(2)
		web.apply(adopting("a", 3) + ", strategy: {on_failure: ROLL_BACK}, template: {max_pods: 50}")
		w.pass(time.Hour)
		w.Log(web.waitsFor("RolloutHalted"))

		web.undo()
		w.pass(time.Hour)
		assert.Len(w, hosts.hosts, 2)
	})
}

func TestReviewARollBackDoesNotPassOverTheRevisionOfAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		web.apply("fixed_node_count: 0")
		web.converge()
		hosts.kubeadmJoin("a", "one", "two")
		web.apply(adopting("a", 2) + ", template: {max_pods: 50}")
		web.settle()
		w.refuseRevision(3)
		web.apply(adopting("a", 2) + ", strategy: {on_failure: ROLL_BACK}, template: {max_pods: 60}")
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 2, web.state().Halt.GetMessage())
	})
}

func TestReviewALostLogKeepsNodesOfAnEarlierSelector(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "a1", "a2")
		hosts.kubeadmJoin("b", "b1")
		web := w.create("web", adopting("a", 2))
		web.settle()
		web.apply(adopting("b", 3))
		web.settle()
		w.pass(time.Hour)

		w.stopDrover()
		w.startDrover(&eventlog.Memory{})
		web.apply(adopting("b", 3))
		w.pass(3 * time.Hour)

		w.Log(web.state().Waits(), web.state().Strays, web.nodeNames())
		assert.Len(w, hosts.hosts, 3)
		assert.NotNil(w, web.state().Node("a1"))
		assert.Empty(w, web.events("NodeRequested"))
	})
}

func TestReviewASecondRollBackSparesAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "one", "two")
		w.refuseRevision(2)
		web.apply(adopting("a", 3) + ", strategy: {on_failure: ROLL_BACK}, template: {max_pods: 50}")
		w.pass(time.Hour)
		w.refuseRevision(3)
		web.apply(adopting("a", 3) + ", strategy: {on_failure: ROLL_BACK}, template: {max_pods: 60}")
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 2, web.state().Halt.GetMessage())
	})
}

func TestReviewRestoreMatchesNoNodeThatWasLabelledLater(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two")
		web := w.ready("web", "fixed_node_count: 0")
		restore := w.backUp()
		web.apply(adopting("a", 2))
		web.settle()
		hosts.kubeadmJoin("a", "later1", "later2")
		restore()
		web.apply(adopting("a", 2))
		w.Log(web.waitsFor("OnResume"))
		web.resume()
		w.pass(time.Hour)
		assert.Len(w, hosts.hosts, 4)
	})
}

func TestReviewRollBackRefillsAGroupOfAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		w.useRack().kubeadmJoin("a", "one", "two", "three")
		const strategy = ", strategy: {max_surge: {count: 0}, max_unavailable: {count: 1}, on_failure: ROLL_BACK}"
		web := w.create("web", adopting("a", 3)+strategy)
		web.settle()
		w.refuseRevision(2)
		web.apply(adopting("a", 3) + strategy + ", template: {max_pods: 50}")
		w.pass(3 * time.Hour)

		assert.Len(w, web.nodeNames(), 3, web.state().Waits())
	})
}

func TestReviewMaintenanceMakesNoSpareOfAnAdoptedNode(t *testing.T) {
	scenario(t, func(w *world) {
		w.useRack().kubeadmJoin("a", "one", "two")
		web := w.create("web", adopting("a", 3)+", maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}")
		web.settle()
		web.must(w.api.MaintainNode(w.Context(), &v1.MaintainNodeRequest{Name: "one"}))
		w.pass(time.Hour)

		assert.NotContains(w, web.heldBack(), "one")
	})
}

func TestReviewPlanCountsTheReservationsOfANewTemplate(t *testing.T) {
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
		w.Log(forecast.GetOutcome(), forecast.GetReason())
		web.apply(spec)
		w.pass(time.Hour)
		w.Log(web.state().Waits(), w.servingPods("shop"))

		assert.Equal(w, web.state().Reconciling, forecast.GetOutcome() != v1.Forecast_COMPLETES)
	})
}
