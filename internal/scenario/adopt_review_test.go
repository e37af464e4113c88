package scenario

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

func (p *pool) logHistory() {
	for _, commit := range p.commits(p.view.Get(p.id)) {
		for _, event := range commit.GetEvents() {
			p.Log(commit.GetTime().AsTime().Format(time.TimeOnly), event.GetNode(), group.TypeOf(event), group.Describe(event))
		}
	}
}

// parkedRack has one machine that its owner has shut down.
type parkedRack struct{ *rack }

func (r parkedRack) Get(ctx context.Context, name string) (provider.Machine, error) {
	machine, err := r.rack.Get(ctx, name)
	machine.Stopped = err == nil && name == "parked"
	return machine, err
}

func TestReviewAdoptingSparesAMachineThatWasShutDown(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		w.provider = parkedRack{hosts}
		w.restart("provisioner")
		hosts.kubeadmJoin("a", "one", "two", "parked")
		w.editNode("parked", func(node *corev1.Node) { node.Spec.Unschedulable = true })
		w.setCondition("parked", corev1.NodeReady, corev1.ConditionUnknown)
		w.pass(24 * time.Hour)
		web := &pool{world: w, name: "web"}
		w.Log(web.plan(adopting("a", 3) + ", template: {}"))

		web.apply(adopting("a", 3))
		w.pass(time.Minute)

		if _, exists := hosts.host("parked"); !assert.True(w, exists, "adopting deleted the machine within a minute") {
			web.logHistory()
		}
	})
}

func TestReviewAdoptingSparesANodeThatWasCordonedAndNotReady(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two", "serviced")
		w.editNode("serviced", func(node *corev1.Node) { node.Spec.Unschedulable = true })
		w.setCondition("serviced", corev1.NodeReady, corev1.ConditionUnknown)
		web := w.create("web", adopting("a", 3))
		w.pass(2 * time.Hour)

		if _, exists := hosts.host("serviced"); !assert.True(w, exists, "adopting deleted the machine") {
			web.logHistory()
		}
	})
}

func TestReviewARollBackSparesNodesThatWereAdoptedWithTheFailingTemplate(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "one", "two")
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			if request.Tags.Revision == 2 {
				return provider.Machine{}, fmt.Errorf("%w: no such subnet", provider.ErrInvalid)
			}
			return w.cloud.make(ctx, request)
		})

		web.apply(adopting("a", 3) + ", strategy: {on_failure: ROLL_BACK}, template: {max_pods: 50}")
		w.pass(time.Hour)

		if !assert.Len(w, hosts.hosts, 2, "the template has not changed since their adoption, and nobody restarted the group") {
			web.logHistory()
		}
	})
}

func TestReviewARestoreDoesNotConfirmAnAdoptionThatMatchedTooMuch(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "db1", "db2", "db3")
		restore := w.backUp()
		web.apply(adopting("a", 1))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		restore()
		w.Log(web.waitsFor("OnResume"))
		web.resume()
		w.pass(time.Hour)

		if !assert.Len(w, hosts.hosts, 3, "the restored spec has no adopt, and nobody confirmed these nodes") {
			web.logHistory()
		}
	})
}

func TestReviewDeletingARestoredGroupGivesBackUnconfirmedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "db1", "db2", "db3")
		restore := w.backUp()
		web.apply(adopting("a", 1))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		restore()
		web.waitsFor("OnResume")
		web.delete(false)
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 3)
	})
}

func TestReviewAdoptingDrainsNoNodeForASpare(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two", "three")
		w.deploy("shop", 3, oneToANode)
		web := &pool{world: w, name: "web"}
		spec := adopting("a", 3) + ", maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}, template: {}"
		w.Log(web.plan(spec))
		web.apply(spec)
		w.pass(time.Hour)

		assert.Zero(w, w.network.evictions.Load())
		assert.Equal(w, 3, w.servingPods("shop"))
	})
}

func TestReviewCorrectingTheDraftOutdatesNoUnconfirmedNode(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two", "three")
		web := w.create("web", adopting("a", 1))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		// The user corrects the first draft: the right size, and the right max_pods.
		spec := adopting("a", 3) + ", template: {max_pods: 50}"
		w.Log(web.plan(spec))
		web.apply(spec)
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 3)
	})
}

func TestReviewARolloutsSurgeIsNoSurplusOfAnAdoption(t *testing.T) {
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

func TestReviewATemplateThatNeverBootsHaltsInAGroupWithAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		w.kubeadmJoin("a", "one")
		w.editNode("one", func(node *corev1.Node) { node.Status.Allocatable["nvidia.com/gpu"] = node.Status.Allocatable["cpu"] })
		web := w.create("web", adopting("a", 2)+", template: {ready_resources: [nvidia.com/gpu]}")
		w.pass(12 * time.Hour)

		assert.NotNil(w, web.state().Halt, "%d machines failed to start, and none ever worked", len(web.events("NodeFailed")))
	})
}

func TestReviewANodeThatItsOwnerUncordonsReturnsToLoadBalancers(t *testing.T) {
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

func TestReviewStatusHasTheVersionThatAdoptedNodesRun(t *testing.T) {
	scenario(t, func(w *world) {
		w.kubeadmJoin("a", "one")
		web := w.create("web", adopting("a", 1))
		web.settle()

		assert.Regexp(w, `^1\.31\.`, web.status().GetVersion())
	})
}

// The machine's tags have revision 3, and the restored log calls the same template revision 2.
func TestReviewARestoreKeepsAnAdoptedMachineWhoseRevisionHasAnotherNumber(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 0")
		hosts.kubeadmJoin("a", "one")
		restore := w.backUp()
		web.apply("fixed_node_count: 0, template: {max_pods: 40}")
		current := adopting("a", 1) + ", template: {max_pods: 50}"
		web.apply(current)
		web.settle()

		restore()
		web.apply(current)
		web.waitsFor("OnResume")
		web.resume()
		web.settle()
		if assert.Equal(w, group.Identified, web.state().Node("one").Origin) {
			return
		}

		// Drover now says that it will never delete the machine. Its owner does as the annotation advises.
		web.roll()
		web.await("NodeLeftToOwner")
		assert.NoError(w, w.cluster.DeleteNode(w.Context(), w.node("one")))
		w.pass(2 * time.Hour)
		if !assert.Len(w, hosts.hosts, 1, "the sweep deleted a machine that was left to its owner") {
			web.logHistory()
		}
	})
}
