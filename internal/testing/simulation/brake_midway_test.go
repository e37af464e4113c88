package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestADrainThatTheBrakeStoppedGetsItsWholeTimeoutAgain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4, strategy: {drain_timeout: 10m}")
		w.deploy("shop", 8)
		w.budget("shop", 0)
		web.roll()
		web.waitsFor("DrainBlocked")
		_, err := w.cloud.StartOutage(w.Context(), "", 30*time.Minute)
		require.NoError(w, err)
		back := time.Now().Add(30 * time.Minute)
		assert.Equal(w, 10*time.Minute, web.await("DrainTimedOut").at.Sub(back))
	})
}

func TestAnOutageDuringARestartDeletesNothing(t *testing.T) {
	for name, size := range map[string]string{"of two nodes": "2", "of five nodes": "5"} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: "+size+", maintenance: {policy: RESTART_IN_PLACE}")
				web.maintain(web.nodeNames()[0])
				web.await("MachineRestarted")
				_, err := w.cloud.StartOutage(w.Context(), "", time.Hour)
				require.NoError(w, err)
				web.converge()
				assert.Zero(w, w.cloud.deletes.Load())
			})
		})
	}
}

func TestARestartedNodeGetsItsWholeTimeoutWhenTheBrakeLifts(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4, maintenance: {policy: RESTART_IN_PLACE}")
		names := web.nodeNames()
		w.cloud.restartsNothing.Store(true)
		web.maintain(names[0])
		web.await("MachineRestarted")
		w.setReady("Unknown", names...)
		w.pass(time.Hour)
		w.setReady("True", names[1:]...)
		lifted := time.Now()
		assert.Equal(w, 15*time.Minute, web.await("NodeRetired").at.Sub(lifted))
		web.converge()
	})
}

func TestReplaceOverridesTheBrakeWhileAScaleInWaitsForIt(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 6")
		w.deploy("shop", 12)
		w.budget("shop", 0)
		web.apply("fixed_node_count: 5")
		web.waitsFor("DrainBlocked")
		w.setReady("Unknown", web.nodeNames()...)
		web.apply("fixed_node_count: 2")
		named := web.state().Select((*group.Node).Active)[0].Name
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: named}))
		w.pass(time.Second)
		assert.Equal(w, v1.NodeRetired_REPLACED, web.events("NodeRetired")[len(web.events("NodeRetired"))-1].GetNodeRetired().GetReason())
	})
}

func TestABrakedNodeThatAUserNamesIsRepairedIfABudgetHoldsItsDrain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 5")
		w.deploy("shop", 3)
		w.budget("shop", 0)
		named := w.pods("shop")[0].Spec.NodeName
		w.setReady("False", web.nodeNames()...)
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: named}))
		assert.Equal(w, named, web.await("NodeDeleted").GetNode())
		w.pass(time.Hour)
		assert.EqualValues(w, 1, w.cloud.deletes.Load(), "the brake holds the other four")
	})
}
