package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAnOutageOfAllKubeletsDeletesNothingThenOrAsTheyComeBack(t *testing.T) {
	scenario(t, func(w *world) {
		web, small := w.ready("web", "fixed_node_count: 10"), w.ready("small", "fixed_node_count: 1")
		all := append(web.nodeNames(), small.nodeNames()...)
		for _, name := range all {
			w.setReady("Unknown", name)
			w.pass(3 * time.Second)
		}
		assert.Contains(w, small.waitsFor("RepairBraked"), "nodes of the cluster were unhealthy at once")
		w.pass(30 * time.Minute)
		w.restart("observer")
		for _, name := range all {
			w.setReady("True", name)
			w.pass(5 * time.Minute)
		}
		w.pass(time.Hour)
		assert.Zero(w, w.cloud.deletes.Load())
		assert.Empty(w, web.status().GetWaitingFor())
		web.converge()
	})
}

func TestWhereTheBrakeHolds(t *testing.T) {
	for name, test := range map[string]struct {
		size, broken, others int
		braked               bool
	}{
		"two nodes are never too many":     {size: 3, broken: 2, braked: false},
		"20% is not more than 20%":         {size: 15, broken: 3, braked: false},
		"more than both in the group":      {size: 14, broken: 3, others: 30, braked: true},
		"all of a cluster's two":           {size: 2, broken: 2, braked: true},
		"all of a group's two, among more": {size: 2, broken: 2, others: 1, braked: false},
		"a cluster's only node":            {size: 1, broken: 1, braked: false},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", fmt.Sprint("fixed_node_count: ", test.size))
				w.ready("others", fmt.Sprint("fixed_node_count: ", test.others))
				w.setReady("False", web.nodeNames()[:test.broken]...)
				w.pass(time.Hour)
				if test.braked {
					assert.Zero(w, w.cloud.deletes.Load())
				} else {
					assert.EqualValues(w, test.broken, w.cloud.deletes.Load())
				}
			})
		})
	}
}

func TestAZoneThatIsCutOffIsBrakedWhileAnotherIsRepaired(t *testing.T) {
	scenario(t, func(w *world) {
		north, south := w.ready("north", "fixed_node_count: 5, zone: north"), w.ready("south", "fixed_node_count: 5, zone: south")
		_, err := w.cloud.StartOutage(w.Context(), "north", 2*time.Hour)
		require.NoError(w, err)
		w.setReady("False", south.nodeNames()[0])
		assert.Contains(w, north.waitsFor("RepairBraked"), "zone north")
		south.await("NodeDeleted")
		south.converge()

		w.pass(3 * time.Hour)
		assert.Empty(w, north.events("NodeRetired"))
		north.converge()
	})
}

func TestTheTimersStartAgainWhenTheBrakeLifts(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4")
		names := web.nodeNames()
		w.setReady("Unknown", names...)
		w.pass(time.Hour)
		w.setReady("True", names[1:]...)
		lifted := time.Now()
		assert.Equal(w, 15*time.Minute, web.await("RepairDue").at.Sub(lifted))
	})
}

func TestABrakedNodeIsRetiredForNoReasonButAUsersWord(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4, strategy: {max_unavailable: 100%}")
		names := web.nodeNames()
		w.setReady("Unknown", names[:3]...)
		web.roll()
		w.pass(time.Hour)
		assert.Subset(w, web.machines(), names[:3])

		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: names[0]}))
		w.pass(time.Minute)
		assert.NotContains(w, web.machines(), names[0])
	})
}

func TestOnlyForceDeletesABrakedGroup(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.setReady("Unknown", web.nodeNames()...)
		web.delete(false)
		w.pass(time.Hour)
		assert.Len(w, web.machines(), 3)
		web.waitsFor("RepairBraked")
		web.delete(true)
		web.converge()
	})
}

func TestAClusterThatHasLostAllItsNodeObjectsLosesNoMachine(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 5")
		w.kill("observer")
		for _, node := range web.nodes() {
			require.NoError(w, w.cluster.DeleteNode(w.Context(), node))
		}
		w.start("observer")
		w.pass(time.Hour)
		assert.Zero(w, w.cloud.deletes.Load())
		assert.Contains(w, web.waitsFor("RepairBraked"), "its Node was deleted")
	})
}

func TestAnOutageInTheMiddleOfARolloutRetiresNoFurtherNode(t *testing.T) {
	for _, outage := range []time.Duration{2 * time.Minute, 40 * time.Minute} {
		t.Run(outage.String(), func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 5, strategy: {max_unavailable: 1, drain_timeout: 1m, startup_timeout: 1h}")
				w.deploy("shop", 10)
				web.roll()
				w.pass(time.Second)
				require.Len(w, web.events("DrainStarted"), 1)

				_, err := w.cloud.StartOutage(w.Context(), "", outage)
				require.NoError(w, err)
				w.pass(outage - time.Second)
				assert.Len(w, web.events("NodeRetired"), 1)
				assert.Zero(w, w.cloud.deletes.Load(), "nor does the drain under way go on")
				web.converge()
			})
		})
	}
}
