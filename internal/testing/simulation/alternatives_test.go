package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/pkg/provider"
)

func preset(vcpus int) string { return fmt.Sprintf("%dvcpu-%dgb", vcpus, 4*vcpus) }

// sizes returns a template whose own preset has the first number of vCPUs.
func sizes(vcpus ...int) string {
	alternatives := ""
	for _, count := range vcpus[1:] {
		alternatives += "{preset: " + preset(count) + "}, "
	}
	return fmt.Sprintf("template: {resources: {platform: cpu-e2, preset: %s}, alternatives: [%s]}", preset(vcpus[0]), alternatives)
}

const preemptibleFirst = "template: {preemptible: {}, alternatives: [{preemptible: false}]}"

func presetIs(vcpus int) func(provider.Request) bool {
	return func(request provider.Request) bool { return request.Preset.GetName() == preset(vcpus) }
}

func isPreemptible(request provider.Request) bool { return request.Template.GetPreemptible() != nil }

func (w *world) price(vcpus int, perHour float64) {
	found, _ := catalog.FindPreset(w.settings().GetCatalog(), "cpu-e2", preset(vcpus))
	found.PricePerHour = &perHour
}

func (p *pool) vcpus() int64 { return p.state().SizeOfNodes((*group.Node).HasMachine).VCPUs }

func TestAFixedGroupFallsBackThroughItsAlternativesInOrder(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 1, "+sizes(4, 16, 2))
		w.runOutOf(provider.ErrNoCapacity, presetIs(4))
		p.apply("fixed_node_count: 3, " + sizes(4, 16, 2))
		p.converge()
		w.runOutOf(provider.ErrQuota, func(request provider.Request) bool { return !presetIs(2)(request) })
		p.apply("fixed_node_count: 4, " + sizes(4, 16, 2))
		p.converge()
		assert.Equal(t, map[string]int{preset(4): 1, preset(16): 2, preset(2): 1}, p.byPreset())

		w.restock()
		w.pass(time.Hour)
		p.roll()
		p.converge()
		assert.Equal(t, map[string]int{preset(4): 4}, p.byPreset())
	})
}

func TestWithEveryOfferingOutOfStockTheFirstToReturnIsTaken(t *testing.T) {
	scenario(t, func(w *world) {
		w.runOutOf(provider.ErrNoCapacity, func(provider.Request) bool { return true })
		p := w.create("web", "fixed_node_count: 2, zones: [a, b], "+sizes(4, 8))
		w.pass(time.Hour)
		assert.Less(t, len(p.events("NodeRequested")), 100)

		w.runOutOf(provider.ErrNoCapacity, func(request provider.Request) bool { return request.Zone == "a" || presetIs(4)(request) })
		w.pass(8 * time.Minute)
		assert.Equal(t, map[string]int{preset(8): 2}, p.byPreset())
	})
}

func TestRemovingAnAlternativeOutdatesOnlyItsNodes(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, "+sizes(4))
		first := p.nodeNames()
		w.runOutOf(provider.ErrNoCapacity, presetIs(4))
		p.apply("fixed_node_count: 3, " + sizes(4, 8))
		p.converge()
		w.restock()
		p.apply("fixed_node_count: 3, " + sizes(8, 4, 2))
		p.converge()
		require.Empty(t, p.events("NodeOutdated"))

		p.apply("fixed_node_count: 3, " + sizes(4, 2))
		p.converge()
		assert.Len(t, p.events("NodeOutdated"), 1)
		assert.Subset(t, p.nodeNames(), first)
		assert.Equal(t, map[string]int{preset(4): 3}, p.byPreset())
	})
}

func TestAnAutoscaledGroupTakesTheCheapestSetOfNodes(t *testing.T) {
	for name, c := range map[string]struct {
		pods, daemon string
		replicas     int
		prices       map[int]float64
		want         map[string]int
	}{
		"one small pod":               {pods: "100m", replicas: 1, want: map[string]int{preset(2): 1}},
		"a large node and the rest":   {pods: "1", replicas: 20, want: map[string]int{preset(16): 1, preset(4): 1}},
		"DaemonSets cost on each":     {pods: "1", replicas: 7, daemon: "1", want: map[string]int{preset(8): 1}},
		"the price counts, not sizes": {pods: "1", replicas: 16, prices: map[int]float64{2: 0.3, 4: 0.2, 8: 0.8, 16: 1.6}, want: map[string]int{preset(4): 4}},
		"a price for only some":       {pods: "1", replicas: 16, prices: map[int]float64{4: 0.2}, want: map[string]int{preset(16): 1}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				for vcpus, price := range c.prices {
					w.price(vcpus, price)
				}
				if c.daemon != "" {
					w.daemonSet("agent", asking("cpu: "+c.daemon))
				}
				p := w.ready("web", upToTen+", "+sizes(8, 2, 4, 16))
				w.deploy("web", c.replicas, asking("cpu: "+c.pods))
				w.pass(time.Hour)

				assert.Equal(t, c.want, p.byPreset())
				assert.Len(t, p.events("NodeRequested"), len(p.nodes()))
				assert.Equal(t, c.replicas, w.servingPods("web"))
			})
		})
	}
}

func TestPodsThatComeOneByOneShareOneNode(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+sizes(2, 4, 8, 16))
		for replicas := range 8 {
			_, err := w.cluster.Apply(fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %d, %s}}",
				replicas+1, podTemplate("web", []string{asking("cpu: 1")})))
			require.NoError(t, err)
			w.pass(300 * time.Millisecond)
		}
		w.awaitServing("web", 8)
		assert.Equal(t, map[string]int{preset(8): 1}, p.byPreset())
	})
}

func TestPodsThatRepelEachOtherGetSmallNodes(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+sizes(16, 2, 8))
		w.deploy("web", 5, asking("cpu: 1500m"), "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
			"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}")
		w.awaitServing("web", 5)
		assert.Equal(t, map[string]int{preset(2): 5}, p.byPreset())
	})
}

func TestASizeThatIsOutOfStockStopsNoOtherAndIsPlannedAnew(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+sizes(2, 4, 16))
		w.runOutOf(provider.ErrNoCapacity, presetIs(16))
		w.deploy("web", 8, asking("cpu: 2"))
		w.deploy("large", 1, asking("cpu: 10"))
		w.pass(2 * time.Minute)

		assert.Equal(t, 8, w.servingPods("web"))
		assert.Equal(t, int64(16), p.vcpus())
		assert.Contains(t, p.waitsFor(group.WaitPodsPending), "as cpu-e2/16vcpu-64gb, it is out of stock")

		w.restock()
		w.pass(10 * time.Minute)
		assert.Equal(t, 1, w.servingPods("large"))
	})
}

func TestASizeWhoseNodesNeverJoinStopsNoOther(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+sizes(4, 8))
		w.neverReady(presetIs(4))
		w.deploy("web", 1, asking("cpu: 3"))
		w.pass(25 * time.Minute)

		assert.Equal(t, 1, w.servingPods("web"))
		assert.Equal(t, map[string]int{preset(8): 1}, p.byPreset())
	})
}

func TestABackoffCoversOnlyTheOfferingThatDidNotHelp(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+sizes(4, 8))
		w.registerWith(func(node *corev1.Node) {
			if node.Labels[kube.LabelPreset] == preset(4) {
				node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/small", Effect: corev1.TaintEffectNoSchedule})
			}
		})
		w.deploy("web", 1, asking("cpu: 3"))
		w.pass(45 * time.Minute)

		assert.Equal(t, 1, w.servingPods("web"))
		assert.Equal(t, map[string]int{preset(8): 1}, p.byPreset())
		assert.Len(t, p.events("NodeRequested"), 2)
	})
}

func TestAPreemptedGroupEndsOnRegularNodesAndReturnsWithTheStock(t *testing.T) {
	for _, size := range []string{"fixed_node_count: 4", upToTen, "autoscaling: {min_node_count: 4, max_node_count: 4}"} {
		t.Run(size, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", size+", zones: [a, b], "+preemptibleFirst)
				w.deploy("web", 4, asking("cpu: 3"))
				w.budget("web", 1)
				w.awaitServing("web", 4)
				require.Equal(t, map[string]int{"true": 4}, p.byLabel(kube.LabelPreemptible))

				w.runOutOf(provider.ErrNoCapacity, isPreemptible)
				for _, name := range p.nodeNames() {
					require.NoError(t, w.cloud.Preempt(name))
				}
				w.pass(4 * time.Minute)
				assert.Equal(t, map[string]int{"false": 4}, p.byLabel(kube.LabelPreemptible))
				assert.Equal(t, 4, w.servingPods("web"))

				w.pass(3 * time.Hour)
				w.restock()
				for range 2 * 360 {
					w.pass(10 * time.Second)
					require.GreaterOrEqual(t, w.servingPods("web"), 3)
				}
				assert.Equal(t, map[string]int{"true": 4}, p.byLabel(kube.LabelPreemptible))
				assert.Equal(t, map[string]int{"a": 2, "b": 2}, p.byZone())
			})
		})
	}
}

func TestAPodThatSelectsRegularNodesKeepsOne(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+preemptibleFirst)
		w.deploy("db", 1, asking("cpu: 3"), "nodeSelector: {drover.dev/preemptible: 'false'}")
		w.deploy("web", 1, asking("cpu: 3"))
		w.pass(5 * time.Hour)

		assert.Equal(t, map[string]int{"true": 1, "false": 1}, p.byLabel(kube.LabelPreemptible))
		assert.Empty(t, p.events("SwapStarted"))
	})
}

func TestAFrozenGroupGivesUpAPlaceThatIsOutOfStock(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+sizes(4, 8))
		w.freeze()
		w.runOutOf(provider.ErrNoCapacity, presetIs(4))
		w.deploy("web", 1, asking("cpu: 3"))
		w.pass(time.Hour)

		assert.Equal(t, map[string]int{preset(8): 1}, p.byPreset())
		assert.Empty(t, p.events("RemovalCalledOff"))
	})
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

func TestTheNodesOfAScheduleGoBackToPreemptibleOnesOfTheirOwnSize(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", `autoscaling: {max_node_count: 10, schedules: [{start_time: "00:00", duration: 10h, min_node_count: 2}]}, `+
			"template: {alternatives: [{preset: 2vcpu-8gb, preemptible: true}, {preemptible: true}]}")
		w.pass(time.Hour)

		assert.Equal(t, map[string]int{"true": 2}, p.byLabel(kube.LabelPreemptible))
		assert.Equal(t, map[string]int{preset(4): 2}, p.byPreset())
	})
}

func TestAPlaceThatIsTiedToAnInvalidOfferingIsNotRequestedWithoutEnd(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", "+sizes(4, 8))
		w.kill("provisioner")
		w.deploy("web", 1, asking("cpu: 3"))
		w.kill("autoscaler")
		w.runOutOf(provider.ErrInvalid, presetIs(4))
		w.start("provisioner")
		w.pass(10 * time.Minute)
		assert.LessOrEqual(t, len(p.events("NodeRequested")), 11)

		w.start("autoscaler")
		w.awaitServing("web", 1)
	})
}
