package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

const failsOnBadNodes = "annotations: {sim.drover.dev/fails-on: bad=true}"

// spoilNewRevisions has the pods with failsOnBadNodes fail on the nodes of every revision but the first.
func (w *world) spoilNewRevisions() {
	w.registerWith(func(node *corev1.Node) {
		if node.Labels[kube.LabelRevision] != "1" {
			node.Labels["bad"] = "true"
		}
	})
}

func TestARollBackAfterAnAddedAlternativeReturnsToTheGoodTemplate(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 4, strategy: {on_failure: ROLL_BACK}, zones: [a, b]"
		p := w.ready("web", spec)
		w.deploy("shop", 4, oneToANode, failsOnBadNodes)
		w.spoilNewRevisions()
		p.apply(spec + ", template: {max_pods: 99}")
		p.await("NodeDrained")
		p.apply(spec + ", template: {max_pods: 99, alternatives: [{preset: 8vcpu-32gb}]}")
		w.pass(time.Hour)

		assert.EqualValues(t, 1, p.await("RolloutHalted").GetRolloutHalted().GetHalt().GetRollBackTo())
		assert.Equal(t, 4, w.servingPods("shop"))
	})
}

func TestAddingAZoneLiftsNoHalt(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 4, zones: [a, b]")
		w.deploy("shop", 4, oneToANode, failsOnBadNodes)
		w.spoilNewRevisions()
		p.apply("fixed_node_count: 4, zones: [a, b], " + badImage)
		p.await("RolloutHalted")
		p.apply("fixed_node_count: 4, zones: [a, b, c], " + badImage)
		w.pass(time.Hour)

		assert.Equal(t, 3, w.servingPods("shop"))
	})
}
