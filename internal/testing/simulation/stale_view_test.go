package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

func TestADrainedNodeThatHasNoCordonIsDrainedAgain(t *testing.T) {
	for name, reopen := range map[string]func(*pool){
		"somebody lifts it": func(web *pool) {
			web.converge()
			web.delete(false)
			web.editNode(web.await("NodeDrained").GetNode(), func(node *corev1.Node) { node.Spec.Unschedulable = false })
		},
		"its Node registers late": func(web *pool) {
			web.await("MachineCreated")
			web.delete(false)
			web.await("NodeDrained")
			web.pass(bootTime)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.cloud.refusesToStop.Store(true)
				web := w.create("web", "fixed_node_count: 1")
				w.deploy("shop", 0)
				w.budget("shop", 0)
				w.cloud.beforeStop.Store(new(func(string) { assert.Zero(w, w.servingPods("shop")) }))
				reopen(web)
				assert.True(w, web.nodes()[0].Spec.Unschedulable)

				w.kill("drainer")
				w.editNode(web.nodeNames()[0], func(node *corev1.Node) { node.Spec.Unschedulable = false })
				w.deploy("shop", 1)
				w.cloud.refusesToStop.Store(false)
				w.pass(time.Hour)
				w.start("drainer")
				assert.Contains(w, web.waitsFor("DrainBlocked"), "budget")
				w.budget("shop", 1)
				web.converge()
			})
		})
	}
}

// stalledWatch is a cluster whose watch shows the Nodes of one moment for ever.
type stalledWatch struct {
	kube.Cluster
	kube.Cache[*corev1.Node]

	node *corev1.Node
}

func (s stalledWatch) Get(string) *corev1.Node { return s.node }

func (s stalledWatch) WatchNodes(context.Context, kube.Handler[*corev1.Node]) (kube.Cache[*corev1.Node], error) {
	return s, nil
}

func TestAnObserverWhoseWatchHasStalledCondemnsNothingOnAnOldRead(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		name := web.nodeNames()[0]
		w.setReady("False", name)
		w.kill("observer")
		service := w.serviceOn("observer", stalledWatch{Cluster: w.cluster, node: w.node(name)}, nil, nil)
		w.runService(w.log, "observer", service)
		for _, status := range []corev1.ConditionStatus{"True", "False", "True"} {
			w.pass(2 * time.Minute)
			w.setReady(status, name)
		}
		w.pass(time.Hour)
		assert.Empty(w, web.events("RepairDue"))
	})
}
