package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	withoutSurge    = "strategy: {max_surge: 0, max_unavailable: 1}"
	failsOnBadNodes = "annotations: {sim.drover.dev/fails-on: bad=true}"
)

// spoilNewRevisions has the pods with failsOnBadNodes fail on the nodes of every revision but the first.
func (w *world) spoilNewRevisions() {
	w.registerWith(func(node *corev1.Node) {
		if node.Labels[kube.LabelRevision] != "1" {
			node.Labels["bad"] = "true"
		}
	})
}

// loseNodeInStockOut preempts a node of zone a, which has no machines for a while.
func (p *pool) loseNodeInStockOut(lasting time.Duration) {
	p.runOutOf(provider.ErrNoCapacity, zoneIs("a"))
	require.NoError(p, p.cloud.Preempt(p.inZone("a")[0]))
	p.pass(lasting)
	p.restock()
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

func TestANodeThatWorksIsNotGivenUpForASuccessorTooSmallForItsPods(t *testing.T) {
	scenario(t, func(w *world) {
		w.ready("web", upToTen+", maintenance: {max_node_age: 2h}, "+sizes(16, 2))
		w.deploy("db", 1, asking("cpu: 12"), evictAtOnce)
		w.awaitServing("db", 1)
		w.runOutOf(provider.ErrNoCapacity, presetIs(16))
		w.pass(3 * time.Hour)

		assert.Equal(t, 1, w.servingPods("db"))
	})
}

func TestSmallNodesMakeWayForLargeOnesWhenPodsWaitAtTheMaximum(t *testing.T) {
	t.Run("after a consolidation", func(t *testing.T) {
		scenario(t, func(w *world) {
			w.oversized("min_node_count: 1, max_node_count: 1", "")
			w.pass(time.Hour)
			w.deploy("api", 4, asking("cpu: 1"))
			w.pass(3 * time.Hour)

			assert.Equal(t, 4, w.servingPods("api"))
		})
	})
	t.Run("after slow growth", func(t *testing.T) {
		scenario(t, func(w *world) {
			w.ready("web", "autoscaling: {max_node_count: 3}, "+sizes(16, 2))
			for i := range 10 {
				w.deploy("api", i+1, asking("cpu: 1500m"))
				w.pass(5 * time.Minute)
			}
			w.pass(3 * time.Hour)

			assert.Equal(t, 10, w.servingPods("api"))
		})
	})
}

func TestANodeReturnsToTheZoneOfAVolumeOnceThatHasStock(t *testing.T) {
	for name, field := range map[string]string{
		"without surge":      withoutSurge,
		"outside the window": `maintenance: {window: {start_time: "03:00", days: [fri]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "fixed_node_count: 3, "+threeZones+", "+field)
				w.deployWithVolume("db", "a", asking("cpu: 3"))
				w.awaitServing("db", 1)
				p.loseNodeInStockOut(20 * time.Minute)
				w.pass(6 * time.Hour)

				assert.Equal(t, 1, w.servingPods("db"))
			})
		})
	}
	t.Run("although the zones are even", func(t *testing.T) {
		scenario(t, func(w *world) {
			p := w.ready("web", "fixed_node_count: 2, zone: a")
			w.deployWithVolume("db0", "a", asking("cpu: 3"))
			w.deployWithVolume("db1", "a", asking("cpu: 3"))
			p.apply("fixed_node_count: 2, zones: [a, b]")
			p.loseNodeInStockOut(2 * time.Minute)
			w.pass(6 * time.Hour)

			assert.Equal(t, 2, w.servingPods("db0")+w.servingPods("db1"))
		})
	})
}

func TestAFixedGroupShrinksByAnEmptyNodeRatherThanStrandAVolume(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 4, "+threeZones)
		w.deployWithVolume("db0", "a", asking("cpu: 3"))
		w.deployWithVolume("db1", "a", asking("cpu: 3"))
		require.Equal(t, 2, w.servingPods("db0")+w.servingPods("db1"))
		p.apply("fixed_node_count: 3, " + threeZones)
		w.pass(3 * time.Hour)

		assert.Equal(t, 2, w.servingPods("db0")+w.servingPods("db1"))
	})
}

func TestAHaltOverAnOldNodesDrainLasts(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, maintenance: {max_node_age: 2h}, "+
			"strategy: {max_surge: 0, max_unavailable: 1, drain_timeout: 5m, on_drain_timeout: HALT}")
		w.deploy("shop", 2, oneToANode)
		w.budget("shop", 0)
		w.pass(3 * time.Hour)

		assert.Equal(t, 1, len(p.events("RolloutHalted")))
	})
}

func TestAGroupAtItsMinimumKeepsToItsLimits(t *testing.T) {
	t.Run("when a schedule begins", func(t *testing.T) {
		scenario(t, func(w *world) {
			p := w.ready("web", `autoscaling: {max_node_count: 10, limits: {vcpus: 16}, schedules: [{start_time: "01:00", duration: 10h, min_node_count: 4}]}, `+sizes(4, 16))
			w.deploy("big", 1, asking("cpu: 12"))
			w.pass(3 * time.Hour)

			assert.LessOrEqual(t, p.vcpus(), int64(16), "its status says %v", p.state().Waits())
		})
	})
	t.Run("when they are lowered", func(t *testing.T) {
		scenario(t, func(w *world) {
			p := w.ready("web", "autoscaling: {min_node_count: 3, max_node_count: 10}, "+sizes(16, 4))
			w.deploy("shop", 36, asking("cpu: 1"))
			p.apply("autoscaling: {min_node_count: 3, max_node_count: 10, limits: {vcpus: 24}}, " + sizes(16, 4))
			w.pass(3 * time.Hour)

			assert.LessOrEqual(t, p.vcpus(), int64(24), "its status says %v", p.state().Waits())
		})
	})
}

func TestAtAThresholdOfZeroAScaleInTakesOnlyEmptyNodesOfGroupsInTwoZones(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "autoscaling: {initial_node_count: 2, max_node_count: 2, scale_in_threshold_percent: 0}, zone: "
		w.ready("gen-a", spec+"a")
		w.deploy("web", 2, asking("cpu: 3"))
		w.awaitServing("web", 2)
		w.ready("gen-b", spec+"b")
		w.pass(time.Hour)

		assert.Zero(t, w.cluster.Evictions())
	})
}

func TestASpareInOneOfTwoZonalGroupsStartsNoSwapThatMustFail(t *testing.T) {
	scenario(t, func(w *world) {
		a := w.ready("gen-a", "autoscaling: {max_node_count: 10, spare_node_count: 1}, zone: a")
		w.ready("gen-b", upToTen+", zone: b")
		w.deploy("shop", 3, asking("cpu: 1"))
		w.pass(3 * time.Hour)

		assert.LessOrEqual(t, len(a.events("SwapStarted")), 1)
	})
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

func TestAGroupWithoutSurgeReturnsToPreemptibleNodes(t *testing.T) {
	for _, size := range []string{"fixed_node_count: 2", "autoscaling: {min_node_count: 2, max_node_count: 2}"} {
		t.Run(size, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.runOutOf(provider.ErrNoCapacity, isPreemptible)
				p := w.ready("web", size+", "+withoutSurge+", "+preemptibleFirst)
				w.restock()
				w.pass(3 * time.Hour)

				assert.Equal(t, map[string]int{"true": 2}, p.byLabel(kube.LabelPreemptible))
			})
		})
	}
}

func TestASwapStartsNoDrainAfterTheWindowHasClosed(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = `fixed_node_count: 2, strategy: {min_ready: 10m}, maintenance: {window: {start_time: "00:00", duration: 1h}}, `
		p := w.ready("web", spec+"zone: a")
		w.deploy("shop", 2, oneToANode)
		w.skipTo(time.Date(2000, time.January, 1, 0, 58, 0, 0, time.UTC))
		p.apply(spec + "zones: [a, b]")
		w.pass(time.Hour)

		assert.Empty(t, p.events("DrainStarted"))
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

func TestASmallPodEndsOnASmallNodeBesideASpare(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {max_node_count: 10, spare_node_count: 1}, "+sizes(16, 2))
		w.deploy("shop", 1, asking("cpu: 500m"))
		w.pass(3 * time.Hour)

		assert.LessOrEqual(t, p.vcpus(), int64(16+2))
	})
}
