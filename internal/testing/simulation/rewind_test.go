package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/group"
)

func TestALogThatHasGoneBackPutsItsGroupsOnHold(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		rewind := w.cutLog()
		web.apply("fixed_node_count: 8")
		web.converge()
		rewind()
		assert.Contains(w, web.waitsFor(group.WaitRestored), "gone back")
		web.apply("fixed_node_count: 8")
		web.resumeUnharmed()
		assert.Len(w, web.machines(), 8)

		// The mark has moved on, so a restart finds nothing wrong.
		w.restart("provisioner")
		w.pass(time.Hour)
		assert.Len(w, web.events("NodeGroupRestored"), 1)
	})
}

func TestADrainThatALostCommitCalledOffIsNotCarriedOut(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, strategy: {max_surge: 0, max_unavailable: 1}")
		w.deploy("shop", 1)
		web.rollWithoutDrainer()
		rewind := w.cutLog()
		web.apply("fixed_node_count: 1, deletion_policy: ABANDON")
		web.delete(false)
		rewind()
		assert.Equal(w, 1, w.servingPods("shop"))
	})
}

// rollWithoutDrainer returns once a node is retired. The drainer has run only for the inspection that this takes.
func (p *pool) rollWithoutDrainer() {
	p.kill("drainer")
	p.roll()
	p.await("InspectionRequested")
	p.kill("scheduler")
	p.start("drainer")
	p.await("InspectionFinished")
	p.kill("drainer")
	p.start("scheduler")
	p.await("NodeRetired")
}
