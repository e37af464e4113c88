package simulation

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// oversized has one node of 64 vCPUs, with a pod of 100 millicores. Fields are more of the spec.
func (w *world) oversized(autoscaling, fields string, podSpec ...string) *pool {
	p := w.ready("web", fmt.Sprintf("autoscaling: {initial_node_count: 1, %s}, %s, %s", autoscaling, sizes(64, 8, 2), fields))
	w.deploy("web", 1, append(podSpec, asking("cpu: 100m"))...)
	w.awaitServing("web", 1)
	return p
}

func TestASmallPodEndsOnASmallNodeWithoutAnOutage(t *testing.T) {
	for _, autoscaling := range []string{"max_node_count: 10", "min_node_count: 1, max_node_count: 1", "max_node_count: 10, limits: {vcpus: 64}"} {
		t.Run(autoscaling, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.price(64, 3)
				w.price(8, 0.5)
				w.price(2, 0.25)
				p := w.oversized(autoscaling, "")
				for range 20 * 60 {
					w.pass(time.Second)
					require.NotZero(t, w.servingPods("web"))
				}

				p.converge()
				assert.Equal(t, map[string]int{preset(2): 1}, p.byPreset())
				require.Len(t, p.events("SwapStarted"), 1)
				saving := p.events("SwapStarted")[0].GetSwapStarted().GetSaving()
				assert.InDelta(t, 2.75, saving.GetPerHour(), 1e-9)
				assert.Equal(t, int64(62), saving.GetVcpus())
				assert.False(t, p.events("DrainStarted")[0].at.Before(p.events("NodeAvailable")[1].at))
			})
		})
	}
}

func TestWhatForbidsAConsolidation(t *testing.T) {
	for name, arrange := range map[string]func(w *world) *pool{
		"ONLY_SCALE_OUT":   func(w *world) *pool { return w.oversized("max_node_count: 10, mode: ONLY_SCALE_OUT", "") },
		"a threshold of 0": func(w *world) *pool { return w.oversized("max_node_count: 10, scale_in_threshold_percent: 0", "") },
		"no room and no surge": func(w *world) *pool {
			return w.oversized("max_node_count: 1", "strategy: {max_surge: 0, max_unavailable: 1}")
		},
		"a closed window": func(w *world) *pool {
			return w.oversized("max_node_count: 10", `maintenance: {window: {start_time: "20:00"}}`)
		},
		"a schedule": func(w *world) *pool {
			return w.oversized(`max_node_count: 10, schedules: [{start_time: "00:00", duration: 10h, min_node_count: 1}]`, "")
		},
		"a pod that is not to be disrupted": func(w *world) *pool {
			return w.oversized("max_node_count: 10", "", "annotations: {karpenter.sh/do-not-disrupt: 'true'}")
		},
		"a closed budget": func(w *world) *pool {
			p := w.oversized("max_node_count: 10", "")
			w.budget("web", 0)
			return p
		},
		"a local volume": func(w *world) *pool {
			p := w.oversized("max_node_count: 10", "")
			w.tieVolume(p.nodeNames()[0])
			return p
		},
		"a pause": func(w *world) *pool {
			p := w.oversized("max_node_count: 10", "")
			p.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: p.id}))
			return p
		},
		"a freeze": func(w *world) *pool {
			p := w.oversized("max_node_count: 10", "")
			w.freeze()
			return p
		},
		"a trifle": func(w *world) *pool {
			w.price(64, 1)
			w.price(8, 0.95)
			w.price(2, 0.92)
			return w.oversized("max_node_count: 10", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := arrange(w)
				w.pass(5 * time.Hour)
				assert.Empty(t, p.events("SwapStarted"))
				assert.Equal(t, map[string]int{preset(64): 1}, p.byPreset())
			})
		})
	}
}

func TestAConsolidationWaitsForTheWindow(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.oversized("max_node_count: 10", `maintenance: {window: {start_time: "03:00"}}`)
		w.pass(4 * time.Hour)
		require.Len(t, p.events("SwapStarted"), 1)
		assert.Equal(t, 3, p.events("SwapStarted")[0].at.UTC().Hour())
	})
}

func TestASwapThatFailsLeavesTheGroupAsItWas(t *testing.T) {
	annotate := func(p *pool) {
		p.editPod(p.pods("web")[0], func(pod *corev1.Pod) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, pods.AnnotationDoNotDisrupt, "true")
		})
	}
	for name, spoil := range map[string]func(p *pool){
		"the pod must stay": annotate,
		"the pod has grown": func(p *pool) {
			p.editPod(p.pods("web")[0], func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("3")
			})
		},
		"the cluster is frozen": func(p *pool) { p.freeze() },
		"the new node is tainted": func(p *pool) {
			p.registerWith(func(node *corev1.Node) {
				node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/other", Effect: corev1.TaintEffectNoSchedule})
			})
		},
		"the new node never turns ready": func(p *pool) {
			added := p.events("MachineCreated")[1]
			require.NoError(p, p.cloud.SetCondition(p.Context(), added.GetNode(), corev1.NodeReady, corev1.ConditionFalse))
		},
	} {
		for _, most := range []int{1, 10} {
			t.Run(fmt.Sprint(name, " at a maximum of ", most), func(t *testing.T) {
				scenario(t, func(w *world) {
					p := w.oversized(fmt.Sprint("max_node_count: ", most), "")
					old := p.nodeNames()
					p.await("SwapStarted")
					spoil(p)

					p.await("SwapEnded")
					w.thaw()
					annotate(p)
					w.pass(time.Hour)

					p.converge()
					assert.Equal(t, old, p.nodeNames())
					assert.NotEmpty(t, p.events("SwapEnded")[0].GetSwapEnded().GetFailure())
					assert.Empty(t, p.events("SwapConfirmed"), "swaps: it is confirmed all the same")
				})
			})
		}
	}
}

func TestASwapWhoseRemovalIsCalledOffGivesBackItsNewNode(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.oversized("max_node_count: 1", "hooks: [{name: wait, when: BEFORE_DRAIN, timeout: 1m, on_timeout: CONTINUE}]")
		old := p.nodeNames()
		p.await("SwapConfirmed")
		w.editPod(w.pods("web")[0], func(pod *corev1.Pod) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, pods.AnnotationDoNotDisrupt, "true")
		})
		w.pass(time.Hour)

		p.converge()
		assert.Equal(t, old, p.nodeNames())
		assert.Contains(t, p.events("SwapEnded")[0].GetSwapEnded().GetFailure(), "do-not-disrupt")
	})
}

func TestAConsolidationTakesTheNextSizeIfTheCheapestIsOutOfStock(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.oversized("max_node_count: 10", "")
		w.runOutOf(provider.ErrNoCapacity, presetIs(2))
		w.pass(20 * time.Minute)
		assert.Equal(t, map[string]int{preset(8): 1}, p.byPreset())
	})
}

func TestPodsMoveToACheaperNodeOfAnotherGroupUnlessThatHasALowerPriority(t *testing.T) {
	for priority, want := range map[int][2]int{0: {0, 1}, 10: {1, 0}} {
		t.Run(fmt.Sprint("priority ", priority), func(t *testing.T) {
			scenario(t, func(w *world) {
				large := w.ready("large", fmt.Sprintf("autoscaling: {initial_node_count: 1, max_node_count: 5, priority: %d}, %s", priority, sizes(64)))
				small := w.ready("small", upToTen)
				w.deploy("web", 2, asking("cpu: 1"))
				w.pass(time.Hour)

				assert.Equal(t, want, [2]int{len(large.nodes()), len(small.nodes())})
				assert.Equal(t, 2, w.servingPods("web"))
				assert.Equal(t, want[1], len(small.events("NodeRequested")))
			})
		})
	}
}

func TestSeveralNodesGoForOneAndABudgetPacesTheirPodsWithoutMovingAnyTwice(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {initial_node_count: 5, max_node_count: 10}, "+sizes(64, 8, 2))
		w.deploy("web", 5, asking("cpu: 1500m"))
		w.budget("web", 1)
		w.awaitServing("web", 5)
		for range 3 * 360 {
			w.pass(10 * time.Second)
			require.GreaterOrEqual(t, w.servingPods("web"), 4)
		}

		assert.Equal(t, map[string]int{preset(8): 1}, p.byPreset())
		assert.EqualValues(t, 5, w.cluster.Evictions())
	})
}

// The benchmark Cost runs this job on a real control plane, whose machines boot at once.
func TestAFleetEndsCheapAfterItsLoadFallsAndNoPodIsMovedTwice(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "autoscaling: {max_node_count: 200, scale_in_threshold_percent: 100}, "+sizes(2, 4, 8, 16, 32))
				paidAt := func(divisor int) float64 {
					dice, requested, count := rand.New(rand.NewPCG(seed, 0)), 0, 0
					for i := range 30 {
						replicas, millicores := 3*(1+dice.IntN(3))/divisor, []int{250, 500, 1000, 1500, 2500, 3000}[dice.IntN(6)]
						w.deploy(fmt.Sprint("app", i), replicas, asking(fmt.Sprintf("cpu: %dm", millicores)))
						requested, count = requested+replicas*millicores, count+replicas
					}
					w.pass(5 * time.Minute)
					before, evicted := map[string]bool{}, w.cluster.Evictions()
					for _, pod := range w.cluster.Pods() {
						before[pod.Name] = pods.IsActive(pod)
					}
					w.pass(50 * time.Minute)
					for _, pod := range w.cluster.Pods() {
						require.True(t, pods.IsReady(pod), pod.Name)
						if before[pod.Name] {
							count--
						}
					}
					assert.EqualValues(t, count, w.cluster.Evictions()-evicted, "one eviction for each pod that has moved")
					return float64(1000*p.vcpus()) / float64(requested)
				}

				assert.LessOrEqual(t, paidAt(1), 1.04)
				assert.LessOrEqual(t, paidAt(3), 1.10)
				assert.LessOrEqual(t, int(w.cluster.Evictions()), 50)
				assert.Empty(t, p.events("RemovalCalledOff"))
				assert.False(t, p.state().Any((*group.Node).Draining))
			})
		})
	}
}

func TestASmallPodEndsOnASmallNodeBesideASpare(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {max_node_count: 10, spare_node_count: 1}, "+sizes(16, 2))
		w.deploy("shop", 1, asking("cpu: 500m"))
		w.pass(3 * time.Hour)

		assert.LessOrEqual(t, p.vcpus(), int64(16+2))
	})
}
