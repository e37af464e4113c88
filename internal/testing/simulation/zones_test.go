package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const threeZones = "zones: [a, b, c]"

// byLabel counts the group's Nodes by the value of a label.
func (p *pool) byLabel(key string) map[string]int {
	counts := map[string]int{}
	for _, node := range p.nodes() {
		counts[node.Labels[key]]++
	}
	return counts
}

func (p *pool) byZone() map[string]int { return p.byLabel(corev1.LabelTopologyZone) }

func (p *pool) byPreset() map[string]int { return p.byLabel(kube.LabelPreset) }

func (p *pool) inZone(zone string) (names []string) {
	for _, n := range p.state().Select(func(n *group.Node) bool { return n.Offering.Zone == zone }) {
		names = append(names, n.Name)
	}
	return names
}

// runOutOf has the provider refuse the machines that match, until it is called with nil.
func (w *world) runOutOf(cause error, match func(provider.Request) bool) {
	w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		if machine, err := w.cloud.Provider.Get(ctx, request.Name); err == nil {
			return machine, nil
		}
		if match != nil && match(request) {
			return provider.Machine{}, cause
		}
		return w.cloud.make(ctx, request)
	})
}

// neverReady has the new machines that match stay NotReady.
func (w *world) neverReady(match func(provider.Request) bool) {
	w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		machine, err := w.cloud.make(ctx, request)
		if err == nil && match(request) {
			err = w.cloud.SetCondition(ctx, request.Name, corev1.NodeReady, corev1.ConditionFalse)
		}
		return machine, err
	})
}

func (w *world) restock() { w.runOutOf(nil, nil) }

func zoneIs(zone string) func(provider.Request) bool {
	return func(request provider.Request) bool { return request.Zone == zone }
}

// deployWithVolume runs one pod whose volume is in the zone. The embedded scheduler knows no volumes, so the pod selects the zone too.
func (w *world) deployWithVolume(app, zone string, fields ...string) {
	w.tieVolumeBy(app, corev1.LabelTopologyZone, zone)
	w.deploy(app, 1, append(fields, "volumes: [{name: data, persistentVolumeClaim: {claimName: "+app+"}}]",
		fmt.Sprintf("nodeSelector: {%s: %s}", corev1.LabelTopologyZone, zone))...)
}

func spreadOverZones(app, when string) string {
	return fmt.Sprintf("topologySpreadConstraints: [{maxSkew: 1, topologyKey: %s, whenUnsatisfiable: %s, labelSelector: {matchLabels: {app: %s}}}]",
		corev1.LabelTopologyZone, when, app)
}

func (w *world) podsByZone(app string) map[string]int {
	counts := map[string]int{}
	for _, pod := range w.pods(app) {
		if pod.Spec.NodeName != "" {
			counts[w.node(pod.Spec.NodeName).Labels[corev1.LabelTopologyZone]]++
		}
	}
	return counts
}

func skewOfZones(counts map[string]int) int {
	sizes := []int{counts["a"], counts["b"], counts["c"]}
	return slices.Max(sizes) - slices.Min(sizes)
}

func TestAFixedGroupStaysBalancedAsItGrowsAndShrinks(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 1, "+threeZones)
		for _, size := range []int{7, 5, 12, 2, 3} {
			p.apply(fmt.Sprintf("fixed_node_count: %d, %s", size, threeZones))
			p.converge()
			assert.LessOrEqual(t, skewOfZones(p.byZone()), 1, "at %d nodes: %v", size, p.byZone())
		}
		assert.Empty(t, p.events("SwapStarted"))
	})
}

func TestEachSuccessorIsInItsPredecessorsZoneAndComesFirst(t *testing.T) {
	for _, strategy := range []string{"max_surge: 1", "max_surge: 3", "max_surge: 0, max_unavailable: 2"} {
		t.Run(strategy, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "fixed_node_count: 6, strategy: {"+strategy+"}, "+threeZones)
				// Nodes in zone a take longer, so a successor elsewhere is ready before theirs.
				w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
					if request.Zone == "a" {
						time.Sleep(time.Minute)
					}
					return w.cloud.make(ctx, request)
				})

				p.roll()
				w.until("the rollout ends", func() bool {
					for _, zone := range []string{"a", "b", "c"} {
						available := p.state().Count(func(n *group.Node) bool { return n.Available() && n.Offering.Zone == zone })
						require.True(t, available >= 2 || strings.Contains(strategy, "unavailable"), "zone %s has %d available nodes", zone, available)
					}
					return !p.state().Reconciling
				})

				assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 2}, p.byZone())
				assert.Len(t, p.events("NodeRequested"), 12)
			})
		})
	}
}

func TestARepairKeepsTheZone(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, "+threeZones)
		require.NoError(t, w.cloud.Preempt(p.inZone("b")[0]))
		p.await("NodeDeleted")
		p.converge()
		assert.Equal(t, map[string]int{"a": 1, "b": 1}, p.byZone())
	})
}

func TestAZoneThatIsOutOfStockIsPassedOverAndBalanceReturns(t *testing.T) {
	for _, size := range []string{"fixed_node_count: 6", "autoscaling: {min_node_count: 6, max_node_count: 6}", "autoscaling: {min_node_count: 6, max_node_count: 9}"} {
		t.Run(size, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.runOutOf(provider.ErrNoCapacity, zoneIs("c"))
				p := w.ready("web", size+", "+threeZones)
				w.deploy("web", 12, asking("cpu: 1500m"))
				assert.Equal(t, map[string]int{"a": 3, "b": 3}, p.byZone())
				assert.Contains(t, p.waitsFor(group.WaitOfferingUnavailable), "in zone c: it is out of stock")

				w.pass(24 * time.Hour)
				assert.Empty(t, p.events("DrainStarted"))
				assert.Less(t, len(p.events("SwapStarted")), 30, "it asks less and less often")

				w.restock()
				w.pass(2 * time.Hour)
				p.converge()
				assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 2}, p.byZone())
				assert.Equal(t, 12, w.servingPods("web"))
				assert.Len(t, p.events("DrainStarted"), 2)
				assert.Empty(t, p.state().Waits())
			})
		})
	}
}

func TestAGroupWithoutSurgeRebalancesWithinMaxUnavailableAndSeldomTriesAZoneThatHasNoMachines(t *testing.T) {
	const spec = "fixed_node_count: 6, strategy: {max_surge: 0, max_unavailable: 1}, "
	scenario(t, func(w *world) {
		p := w.ready("web", spec+"zones: [a]")
		w.deploy("web", 8, asking("cpu: 1"))
		w.runOutOf(provider.ErrNoCapacity, zoneIs("c"))

		p.apply(spec + threeZones)
		for range 3600 {
			w.pass(time.Second)
			require.LessOrEqual(t, len(p.machines()), 6)
			require.GreaterOrEqual(t, p.state().Counts().Available, 5)
		}
		drains, evictions := len(p.events("DrainStarted")), w.cluster.Evictions()
		w.pass(48 * time.Hour)

		assert.Equal(t, map[string]int{"a": 3, "b": 3}, p.byZone())
		assert.LessOrEqual(t, len(p.events("DrainStarted")), drains+5)
		assert.Equal(t, evictions, w.cluster.Evictions())

		w.restock()
		w.pass(25 * time.Hour)
		assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 2}, p.byZone())
		assert.Equal(t, 8, w.servingPods("web"))
	})
}

func TestARolloutGoesOnElsewhereWhileAZoneWithVolumesHasNoMachines(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 3, "+threeZones)
		w.deployWithVolume("db", "a")
		w.awaitServing("db", 1)
		old := p.inZone("a")
		w.runOutOf(provider.ErrNoCapacity, zoneIs("a"))

		p.roll()
		w.pass(2 * time.Hour)
		assert.Equal(t, 1, p.state().Counts().Outdated)
		assert.Contains(t, p.nodeNames(), old[0], "volumes: their zone has lost its node")
		assert.Equal(t, 1, w.servingPods("db"))
		assert.Contains(t, p.waitsFor("NoCapacity"), "in zone a")

		w.restock()
		p.converge()
		assert.Equal(t, map[string]int{"a": 1, "b": 1, "c": 1}, p.byZone())
		assert.Equal(t, 1, w.servingPods("db"))
	})
}

func TestAFixedGroupMovesANodeToTheZoneThatAPodNeeds(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, "+threeZones)
		w.deployWithVolume("first", "a")
		w.deployWithVolume("second", "c")
		w.deploy("huge", 1, asking("cpu: 100"))
		w.pass(time.Hour)

		assert.Equal(t, map[string]int{"a": 1, "c": 1}, p.byZone())
		assert.Equal(t, 2, w.servingPods("first")+w.servingPods("second"))
		assert.Len(t, p.events("SwapStarted"), 1)
	})
}

func TestAddingAZoneOutdatesNoNodeAndRemovingOneOnlyItsOwn(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, zone: a")
		p.roll()
		p.converge()
		outdated := len(p.events("NodeOutdated"))

		p.apply("fixed_node_count: 4, zones: [b, a]")
		p.converge()
		inA := p.inZone("a")
		assert.Len(t, p.events("NodeOutdated"), outdated)
		assert.Zero(t, p.status().GetOutdatedNodeCount())
		assert.Equal(t, map[string]int{"a": 2, "b": 2}, p.byZone())

		p.apply("fixed_node_count: 4, zones: [a]")
		p.converge()
		assert.Len(t, p.events("NodeOutdated"), outdated+2)
		assert.Equal(t, map[string]int{"a": 4}, p.byZone())
		assert.Subset(t, p.nodeNames(), inA)
	})
}

func TestPodsChooseTheZonesOfAnAutoscaledGroup(t *testing.T) {
	for _, when := range []string{"DoNotSchedule", "ScheduleAnyway"} {
		t.Run(when, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "autoscaling: {max_node_count: 30}, "+threeZones)
				for i := range 3 {
					w.deployWithVolume(fmt.Sprint("db", i), "c", asking("cpu: 4"))
				}
				w.awaitServing("db2", 1)
				require.Equal(t, map[string]int{"c": 3}, p.byZone())

				w.deploy("web", 6, asking("cpu: 3"), spreadOverZones("web", when))
				w.pass(time.Hour)

				assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 2}, w.podsByZone("web"))
				assert.Len(t, p.events("NodeRequested"), 9)
			})
		})
	}
}

func TestAScaleInKeepsTheZonesBalancedAndTheSoftSpread(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {max_node_count: 30}, "+threeZones)
		w.deploy("web", 18, asking("cpu: 1500m"), spreadOverZones("web", "ScheduleAnyway"))
		w.awaitServing("web", 18)
		require.Equal(t, map[string]int{"a": 3, "b": 3, "c": 3}, p.byZone())

		// The pods that are left fill two zones, and leave a single one in the third.
		w.deploy("web", 18, asking("cpu: 100m"), spreadOverZones("web", "ScheduleAnyway"))
		w.pass(3 * time.Hour)

		assert.Equal(t, map[string]int{"a": 1, "b": 1, "c": 1}, p.byZone())
		assert.Len(t, w.podsByZone("web"), 3)
	})
}

func TestABusyNodeGoesInPlaceOfAnEmptyOneInAZoneThatHasFewer(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {initial_node_count: 6, max_node_count: 6}, "+threeZones)
		for _, name := range p.inZone("c") {
			w.editNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
		}
		w.deploy("web", 4, asking("cpu: 3"))
		w.awaitServing("web", 4)
		for _, name := range p.inZone("c") {
			w.editNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = false })
		}
		w.pass(3 * time.Hour)

		assert.Equal(t, []int{1, 1, 2}, slices.Sorted(maps.Values(p.byZone())))
		assert.Len(t, p.events("NodeRequested"), 6)
	})
}

func TestGroupsThatDifferOnlyInTheirZoneAreBalanced(t *testing.T) {
	scenario(t, func(w *world) {
		var pools []*pool
		for _, zone := range []string{"a", "b", "c"} {
			pools = append(pools, w.ready("gen-"+zone, "autoscaling: {min_node_count: 1, max_node_count: 10}, zone: "+zone))
		}
		targets := func() (all []int) {
			for _, p := range pools {
				all = append(all, p.state().Target())
			}
			return all
		}
		w.deploy("web", 9, asking("cpu: 3"))
		w.pass(time.Hour)
		assert.Equal(t, []int{3, 3, 3}, targets())

		w.runOutOf(provider.ErrNoCapacity, zoneIs("c"))
		w.deploy("web", 15, asking("cpu: 3"))
		w.pass(time.Hour)
		assert.Equal(t, []int{6, 6, 3}, targets())

		w.restock()
		w.pass(3 * time.Hour)
		assert.Equal(t, []int{5, 5, 5}, targets())
		assert.Equal(t, 15, w.servingPods("web"))
	})
}

func TestAnAutoscaledGroupGrowsElsewhereDuringAZonesOutageAndIsBalancedAfterwards(t *testing.T) {
	for _, perZone := range []int{1, 3} {
		t.Run(fmt.Sprint(perZone, " in each zone"), func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "autoscaling: {max_node_count: 30}, "+threeZones)
				w.deploy("web", 3*perZone, asking("cpu: 3"))
				w.awaitServing("web", 3*perZone)

				_, err := w.cloud.StartOutage(w.Context(), "c", time.Hour)
				require.NoError(t, err)
				w.pass(5 * time.Minute)
				// The embedded cluster has no taint manager.
				for _, pod := range w.pods("web") {
					if slices.Contains(p.inZone("c"), pod.Spec.NodeName) {
						require.NoError(t, w.cluster.DeletePod(w.Context(), pod, 0))
					}
				}
				w.pass(7 * time.Minute)
				assert.Equal(t, 3*perZone, w.servingPods("web"))
				assert.Len(t, p.inZone("c"), perZone)

				w.pass(5 * time.Hour)
				p.converge()
				assert.Equal(t, map[string]int{"a": perZone, "b": perZone, "c": perZone}, p.byZone())
				assert.Equal(t, 3*perZone, w.servingPods("web"))
			})
		})
	}
}

func TestAZoneThatTheProviderCallsInvalidNeedsAPersonAndStopsNoOther(t *testing.T) {
	scenario(t, func(w *world) {
		w.runOutOf(provider.ErrInvalid, zoneIs("c"))
		p := w.ready("web", "fixed_node_count: 12, "+threeZones)
		requested := len(p.events("NodeRequested"))
		w.pass(24 * time.Hour)

		assert.Equal(t, map[string]int{"a": 6, "b": 6}, p.byZone())
		assert.Empty(t, p.events("RolloutHalted"))
		assert.Len(t, p.events("NodeRequested"), requested)
		require.Len(t, p.state().Waits(), 1)
		assert.Equal(t, v1.Wait_NEEDS_PERSON, p.state().Waits()[0].GetSeverity())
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

func TestARolloutGoesOnWhenItsSurgeShrinksUnderItsSuccessors(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, zones: [a, b], strategy: {max_surge: 2}")
		p.roll()
		w.pass(time.Second)
		p.apply("fixed_node_count: 4, zones: [a, b]")
		p.converge()
		assert.Equal(t, map[string]int{"a": 2, "b": 2}, p.byZone())
	})
}
