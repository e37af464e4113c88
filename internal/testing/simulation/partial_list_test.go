package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAProviderThatListsOnlySomeMachinesStillScalesButEndsNoHold(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.create("web", "fixed_node_count: 1")
		web.converge()
		w.cloud.listsPart.Store(true)
		w.restart("provisioner")

		web.apply("fixed_node_count: 2")
		web.converge()

		w.backUp()()
		w.pass(time.Hour)
		assert.False(w, web.state().Hold.Surveyed)
		w.cloud.listsPart.Store(false)
		w.until("the survey ends", func() bool { return web.state().Hold.Surveyed })
	})
}
