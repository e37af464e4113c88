package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

func TestSwapsStopWhenThePodsThatTheyMovedFail(t *testing.T) {
	for _, size := range []string{"fixed_node_count: 6", upToTen} {
		t.Run(size, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.runOutOf(provider.ErrNoCapacity, isPreemptible)
				w.ready("web", size+", "+preemptibleFirst)
				w.deploy("shop", 6, asking("cpu: 3"), "annotations: {sim.drover.dev/fails-on: drover.dev/preemptible=true}")
				w.awaitServing("shop", 6)
				w.restock()
				w.pass(time.Hour)

				assert.GreaterOrEqual(t, w.servingPods("shop"), 5)
			})
		})
	}
}

func TestAnAutoscaledGroupSwapsBusyNodesWithinItsStrategy(t *testing.T) {
	const spec = "autoscaling: {max_node_count: 30}, strategy: {max_surge: 1, max_unavailable: 0}, " + preemptibleFirst
	for name, start := range map[string]func(*pool){
		"back to preemptible": func(p *pool) { p.restock() },
		"for balance":         func(p *pool) { p.apply(spec + ", " + threeZones) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.runOutOf(provider.ErrNoCapacity, isPreemptible)
				p := w.ready("web", spec+", zone: a")
				w.deploy("shop", 12, asking("cpu: 3"))
				w.awaitServing("shop", 12)
				fewest := w.fewestServing("shop")
				start(p)
				w.pass(time.Hour)

				assert.GreaterOrEqual(t, fewest(), 11)
			})
		})
	}
}

func TestAPodThatPrefersRegularNodesKeepsTheOneThatItGot(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+preemptibleFirst)
		w.deploy("db", 1, asking("cpu: 3"), "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: "+
			"[{weight: 100, preference: {matchExpressions: [{key: drover.dev/preemptible, operator: In, values: ['false']}]}}]}}")
		w.pass(time.Hour)

		assert.Equal(t, map[string]int{"false": 1}, p.byLabel(kube.LabelPreemptible))
	})
}

func TestASwapStartsNoDrainAfterTheWindowHasClosed(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = `fixed_node_count: 2, strategy: {min_ready: 10m}, maintenance: {window: {start_time: "00:00", duration: 1h}}, `
		p := w.ready("web", spec+"zone: a")
		w.deploy("shop", 2, oneToANode)
		w.skipTo(time.Date(2000, time.January, 1, 0, 58, 0, 0, time.UTC))
		p.apply(spec + "zones: [a, b]")
		w.pass(time.Hour)

		assert.Contains(t, p.await("SwapEnded").GetSwapEnded().GetFailure(), "window has closed")
		assert.Empty(t, p.events("SwapConfirmed"))
	})
}

func TestASwapWaitsForTheHooksOfItsNewNode(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 2, hooks: [{name: burn-in, when: BEFORE_READY, timeout: 1h, on_timeout: CONTINUE}], "
		p := w.ready("web", spec+"zone: a")
		p.apply(spec + "zones: [a, b]")
		w.pass(4 * time.Hour)

		assert.Equal(t, map[string]int{"a": 1, "b": 1}, p.byZone())
	})
}

func TestAConsolidationMovesAQuarterOfAWorkloadAtATimeAndHaltsIfThosePodsFail(t *testing.T) {
	for failsOn, halts := range map[string]bool{"none=true": false, "drover.dev/preset=" + preset(16): true} {
		t.Run(failsOn, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "autoscaling: {initial_node_count: 8, max_node_count: 20}, "+sizes(64, 16))
				w.deploy("shop", 8, asking("cpu: 1500m"), "annotations: {sim.drover.dev/fails-on: "+failsOn+"}")
				fewest := w.fewestServing("shop")
				w.pass(5 * time.Hour)

				assert.GreaterOrEqual(t, fewest(), 6)
				assert.Equal(t, 8, w.servingPods("shop"))
				assert.Equal(t, halts, p.state().Halt != nil)
				assert.Len(t, p.events("SwapStarted"), 1)
			})
		})
	}
}

func TestARolloutCountsTheOldNodeOfASwapAsSurge(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 2, hooks: [{name: wait, when: BEFORE_DELETE, timeout: 10m, on_timeout: CONTINUE}], "
		p := w.ready("web", spec+"zone: a")
		p.apply(spec + "zones: [a, b]")
		p.await("SwapConfirmed")
		p.roll()
		w.until("the rollout ends", func() bool {
			require.LessOrEqual(t, len(p.machines()), 3)
			return !p.state().Reconciling
		})
	})
}

func TestARolloutCountsTheNewNodeOfASwapThatItEndsAsSurge(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 2, hooks: [{name: wait, when: BEFORE_DELETE, timeout: 10m, on_timeout: CONTINUE}], strategy: {min_ready: 5m}, "
		p := w.ready("web", spec+"zone: a")
		p.apply(spec + "zones: [a, b]")
		w.pass(2 * bootTime)
		require.True(t, p.state().Swap.Unconfirmed())
		p.roll()
		w.until("the rollout ends", func() bool {
			require.LessOrEqual(t, len(p.machines()), 3)
			return !p.state().Reconciling
		})
	})
}
