package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/pkg/provider"
)

// parkedRack has one machine that its owner has shut down.
type parkedRack struct{ *rack }

func (r parkedRack) Get(ctx context.Context, name string) (provider.Machine, error) {
	machine, err := r.rack.Get(ctx, name)
	machine.Stopped = err == nil && name == "parked"
	return machine, err
}

func TestAdoptingSparesAMachineThatWasShutDown(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		w.provider = parkedRack{hosts}
		w.restart("provisioner")
		hosts.kubeadmJoin("a", "one", "two", "parked")
		w.editNode("parked", func(node *corev1.Node) { node.Spec.Unschedulable = true })
		w.setCondition("parked", corev1.NodeReady, corev1.ConditionUnknown)
		w.pass(24 * time.Hour)
		web := w.create("web", adopting("a", 3))

		assert.Equal(w, "parked", web.await("NodeLeftToOwner").GetNode())
		w.pass(time.Hour)
		host, exists := hosts.host("parked")
		assert.True(w, exists)
		assert.Zero(w, host.Tags)
	})
}

func TestAnAdoptedMachineBecomesDroversOnlyOnceItsNodeIsReady(t *testing.T) {
	scenario(t, func(w *world) {
		w.useRack().kubeadmJoin("a", "one", "two", "serviced")
		w.setCondition("serviced", corev1.NodeReady, corev1.ConditionUnknown)
		assert.Contains(w, fmt.Sprint((&pool{world: w, name: "web"}).plan(adopting("a", 3)+", template: {}")), "serviced: it is not Ready")
		web := w.create("web", adopting("a", 3))
		w.pass(time.Minute)
		assert.Equal(w, group.Unidentified, web.state().Node("serviced").Origin)

		w.setCondition("serviced", corev1.NodeReady, corev1.ConditionTrue)
		web.settle()
		assert.Equal(w, group.Identified, web.state().Node("serviced").Origin)
	})
}

func TestAdoptingDrainsNoNodeForASpare(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two", "three")
		w.deploy("shop", 3, oneToANode)
		web := &pool{world: w, name: "web"}
		spec := adopting("a", 3) + ", maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}, template: {}"
		web.apply(spec)
		w.pass(time.Hour)

		assert.False(w, web.state().Reconciling)
		assert.Zero(w, w.network.evictions.Load())
		assert.Equal(w, 3, w.servingPods("shop"))
	})
}

func TestCorrectingTheDraftOutdatesNoUnconfirmedNode(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two", "three")
		web := w.create("web", adopting("a", 1))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		// The user corrects the first draft: the right size, and the right max_pods.
		spec := adopting("a", 3) + ", template: {max_pods: 50}"
		web.apply(spec)
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 3)
	})
}

func TestARolloutsSurgeIsNoSurplusOfAnAdoption(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 2")
		hosts.kubeadmJoin("a", "one")
		web.roll()
		w.pass(10 * time.Second)
		web.apply(adopting("a", 3))
		w.pass(time.Hour)

		assert.Empty(w, web.state().Waits(), "two nodes and one adopted fit a target of 3; the fourth is the rollout's surge")
	})
}

func TestANodeThatItsOwnerUncordonsReturnsToLoadBalancers(t *testing.T) {
	scenario(t, func(w *world) {
		w.kubeadmJoin("a", "theirs")
		web := w.create("web", adopting("a", 1))
		web.settle()
		web.roll()
		web.await("NodeLeftToOwner")

		w.editNode("theirs", func(node *corev1.Node) { node.Spec.Unschedulable = false })
		web.await("OwnerTookOver")

		assert.NotContains(w, w.node("theirs").Labels, corev1.LabelNodeExcludeBalancers)
	})
}

func TestStatusHasTheVersionThatAdoptedNodesRun(t *testing.T) {
	scenario(t, func(w *world) {
		w.kubeadmJoin("a", "one")
		web := w.create("web", adopting("a", 1))
		web.settle()

		assert.Regexp(w, `^1\.31\.`, web.status().GetVersion())
	})
}
