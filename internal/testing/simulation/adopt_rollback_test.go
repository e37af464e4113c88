package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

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

func TestARollBackSparesNodesThatWereAdoptedWithTheFailingTemplate(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "one", "two")
		w.refuseRevision(2)

		web.apply(adopting("a", 3) + ", strategy: {on_failure: ROLL_BACK}, template: {max_pods: 50}")
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 2, "the template has not changed since their adoption, and nobody restarted the group")
	})
}

func TestATemplateThatNeverBootsHaltsInAGroupWithAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		w.kubeadmJoin("a", "one")
		w.editNode("one", func(node *corev1.Node) { node.Status.Allocatable["nvidia.com/gpu"] = node.Status.Allocatable["cpu"] })
		web := w.create("web", adopting("a", 2)+", template: {ready_resources: [nvidia.com/gpu]}")
		w.pass(12 * time.Hour)

		assert.NotNil(w, web.state().Halt, "%d machines failed to start, and none ever worked", len(web.events("NodeFailed")))
	})
}

func TestUndoAfterARollBackSparesAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "one", "two")
		w.refuseRevision(2)
		web.apply(adopting("a", 3) + ", strategy: {on_failure: ROLL_BACK}, template: {max_pods: 50}")
		w.pass(time.Hour)
		web.waitsFor("RolloutHalted")

		web.undo()
		w.pass(time.Hour)
		assert.Len(w, hosts.hosts, 2)
	})
}

func TestARollBackDoesNotPassOverTheRevisionOfAdoptedNodes(t *testing.T) {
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

func TestASecondRollBackSparesAdoptedNodes(t *testing.T) {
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

func TestRollBackRefillsAGroupOfAdoptedNodes(t *testing.T) {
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
