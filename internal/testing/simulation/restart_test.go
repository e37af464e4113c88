package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
)

func TestARepairDoesNotWaitForAMaintenanceThatABudgetHolds(t *testing.T) {
	for _, policy := range []string{"RESTART_IN_PLACE", "MIGRATE_WITHIN_NODE_GROUP"} {
		t.Run(policy, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 4, maintenance: {policy: "+policy+"}, "+deadlockRule("RESTART"))
				w.deploy("shop", 1)
				w.budget("shop", 0)
				busy := w.pods("shop")[0].Spec.NodeName
				web.maintain(busy)
				web.waitsFor("DrainBlocked")

				broken := web.state().Select((*group.Node).Available)[0].Name
				w.setCondition(broken, deadlock, "True")
				assert.Equal(w, broken, web.await("NodeRestarted").GetNode())
				w.budget("shop", 1)
				web.converge()
				assert.Equal(w, busy, web.events("NodeRestarted")[1].GetNode())
			})
		})
	}
}

func TestANodeThatTheProviderDoesNotRestartIsReplaced(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, "+deadlockRule("RESTART"))
		w.cloud.refusesToStop.Store(true)
		w.setCondition(web.nodeNames()[0], deadlock, "True")
		giveUpAt := web.await("NodeStalled").at.Add(15 * time.Minute)
		assert.WithinDuration(w, giveUpAt, web.waitsUntil("NodeStalled"), 0)
		assert.WithinDuration(w, giveUpAt, web.await("NodeRetired").at, 0)
		w.cloud.refusesToStop.Store(false)
		web.converge()
	})
}

func TestTwoStallsOfOneNodeDoNotTakeTurnsInTheLog(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, maintenance: {policy: RESTART_IN_PLACE}")
		w.cloud.refusesToStop.Store(true)
		web.maintain(web.nodeNames()[0])
		web.await("NodeStalled")
		w.network.refusesPatches.Store(true)
		web.roll()
		w.pass(5 * time.Minute)
		assert.Len(w, web.events("NodeStalled"), 3, "one node's restart and deletion, and the other's taint")
	})
}

func TestASpareIsDrainedAgainBeforeItRestarts(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}")
		spare := web.heldBack()[0]
		w.deploy("shop", 1, "nodeName: "+spare, "tolerations: [{operator: Exists}]", evictAtOnce)
		w.budget("shop", 0)
		web.maintain(spare)
		w.pass(time.Hour)
		require.Empty(w, web.events("MachineRestarted"))
		w.budget("shop", 1)
		web.converge()
		assert.Len(w, web.events("MachineRestarted"), 1)
	})
}
