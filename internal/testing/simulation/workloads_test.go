package simulation

import (
	"cmp"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	badImage      = "template: {max_pods: 99}"
	failsOnIt     = "annotations: {sim.drover.dev/fails-on: drover.dev/revision=2}"
	oneCPU        = "containers: [{name: main, image: app, resources: {requests: {cpu: 1}}}]"
	workloadsWait = 10 * time.Minute
)

// fewestServing follows an app, and returns how to ask for the fewest ready pods that it has had since.
func (w *world) fewestServing(app string) func() int {
	var mu sync.Mutex
	serving, fewest := sets.New[types.UID](), w.servingPods(app)
	for _, pod := range w.pods(app) {
		if pods.IsReady(pod) {
			serving.Insert(pod.UID)
		}
	}
	_, err := w.cluster.WatchPods(w.Context(), func(before, after *corev1.Pod) {
		mu.Lock()
		defer mu.Unlock()
		if pod := cmp.Or(after, before); pod.Labels["app"] == app {
			if serving.Delete(pod.UID); after != nil && pods.IsActive(after) && pods.IsReady(after) {
				serving.Insert(pod.UID)
			}
			fewest = min(fewest, len(serving))
		}
	})
	require.NoError(w, err)
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return fewest
	}
}

func (w *world) setPodReady(pod *corev1.Pod, status corev1.ConditionStatus) {
	w.editPod(pod, func(pod *corev1.Pod) {
		for i, c := range pod.Status.Conditions {
			if c.Type == corev1.PodReady {
				pod.Status.Conditions[i].Status = status
			}
		}
	})
}

func TestAnImageOnWhichNoPodStartsHaltsAfterOneNode(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 6")
		w.deploy("shop", 6, oneToANode, failsOnIt)
		web.apply("fixed_node_count: 6, " + badImage)
		w.pass(workloadsWait)
		require.Len(w, web.events("NodeRetired"), 1, "workloads: the rollout goes on although they are unhealthy")
		assert.Contains(w, web.waitsFor(group.WaitWorkloads), "Deployment default/shop")

		w.pass(time.Hour)
		assert.Regexp(w, `Deployment default/shop \(5 of 6 pods ready, and pod shop-.* is not ready on web-`, web.waitsFor(group.WaitRolloutHalted))
		assert.Equal(w, workloadsWait, web.await("RolloutHalted").at.Sub(web.await("DrainStarted").at))
		assert.Len(w, web.machines(), 6, "no machine waits for a turn that may never come")
		web.tells(web.oldestFirst()[0], "*waits for the end of the halt (1 moved workload did not recover within 10m: Deployment default/shop")
	})
}

func TestARollBackEvictsTheBrokenPodsThatTheirBudgetHolds(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.deploy("shop", 3, oneToANode, failsOnIt)
		w.budget("shop", 1)
		fewest := w.fewestServing("shop")
		web.apply("fixed_node_count: 3, strategy: {on_failure: ROLL_BACK}, " + badImage)
		web.await("RolloutHalted")
		// With a pod that fails elsewhere, the budget is not met, and Kubernetes evicts not even a broken one.
		w.budget("shop", 0)
		w.until("the bad node is gone", func() bool { return !web.state().Reconciling })

		assert.Equal(w, 3, w.servingPods("shop"))
		assert.Equal(w, 2, fewest())
		assert.Len(w, web.events("BudgetsWaived"), 1)
		assert.Zero(w, web.state().Count(func(n *group.Node) bool { return n.Revision != 1 }))
	})
}

func TestPodsThatFailAfterTheyWereReadyHaltARollout(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 5")
		w.deploy("shop", 5, oneToANode)
		web.roll()
		w.until("two nodes are replaced", func() bool { return len(web.events("WorkloadsRecovered")) == 2 })
		for _, pod := range w.pods("shop") {
			if n := web.state().Node(pod.Spec.NodeName); n != nil && n.Revision == 2 {
				w.setPodReady(pod, corev1.ConditionFalse)
			}
		}
		assert.Contains(w, web.waitsFor(group.WaitRolloutHalted), "3 of 5 pods ready")
		assert.Len(w, web.events("NodeRetired"), 2)
	})
}

func TestWhatARolloutDidNotBreakHoldsNothing(t *testing.T) {
	const spec = "fixed_node_count: 3, " + badImage
	for name, story := range map[string]func(*world, *pool){
		"broken before": func(w *world, web *pool) {
			for _, pod := range w.pods("shop") {
				w.setPodReady(pod, corev1.ConditionFalse)
			}
			web.apply(spec)
		},
		"short of room before": func(w *world, web *pool) {
			w.deploy("shop", 0, oneToANode, failsOnIt)
			w.deploy("batch", 20, oneCPU)
			web.apply(spec)
		},
		"scaled down": func(w *world, web *pool) {
			web.apply(spec)
			web.waitsFor(group.WaitWorkloads)
			w.deploy("shop", 0, oneToANode, failsOnIt)
		},
		"deleted": func(w *world, web *pool) {
			web.apply(spec)
			web.waitsFor(group.WaitWorkloads)
			_, err := w.cluster.Delete(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}}`)
			require.NoError(w, err)
		},
		"the check is off": func(w *world, web *pool) {
			for _, pod := range w.pods("shop") {
				w.editPod(pod, func(pod *corev1.Pod) { pod.Annotations[pods.AnnotationSuccessorFirst] = "false" })
			}
			web.apply(spec + ", strategy: {workload_check: OFF}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 3")
				w.deploy("shop", 3, oneToANode, failsOnIt)
				story(w, web)
				web.converge()
				assert.Empty(w, web.events("RolloutHalted"))
			})
		})
	}
}

func TestEditingTheTemplateDuringARolloutKeepsToMaxSurge(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4, strategy: {max_surge: 2}")
		for i := range 8 {
			for _, node := range web.nodeNames() {
				if len(w.pods(node)) == 0 {
					w.runOn(node, node, "")
				}
			}
			web.apply(fmt.Sprintf("fixed_node_count: 4, strategy: {max_surge: 2, min_ready: 2m}, template: {max_pods: %d}", 50+i))
			w.pass(bootTime + 10*time.Second)
			require.LessOrEqual(w, len(web.machines()), 6, "surge at the provider")
		}
	})
}

func TestACordonedOrTaintedNodeStandsInForNoOther(t *testing.T) {
	for name, closeIt := range map[string]func(*corev1.Node){
		"cordoned": func(node *corev1.Node) { node.Spec.Unschedulable = true },
		"tainted": func(node *corev1.Node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "suspect", Effect: corev1.TaintEffectNoSchedule})
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 3, strategy: {min_ready: 1m}")
				w.deploy("shop", 3, evictAtOnce)
				web.roll()
				w.pass(bootTime + time.Second)
				fresh := web.newest()
				before := w.node(fresh).Spec
				w.editNode(fresh, closeIt)
				w.pass(time.Hour)
				require.Empty(w, web.events("NodeRetired"), "stand-in: a node is retired for one that takes no pods")
				assert.Contains(w, web.waitsFor(group.WaitNodeCordoned), "stands in for no node")

				w.editNode(fresh, func(node *corev1.Node) { node.Spec = before })
				web.converge()
			})
		})
	}
}

func TestAShrinkingGroupGivesUpACordonedNodeAndThenAnEmptyOne(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4")
		nodes := web.oldestFirst()
		for i, node := range []string{nodes[0], nodes[1], nodes[3]} {
			w.deploy(fmt.Sprint("app-", i), 1, evictAtOnce, "nodeSelector: {kubernetes.io/hostname: "+node+"}")
		}
		w.editNode(nodes[3], func(node *corev1.Node) { node.Spec.Unschedulable = true })
		web.apply("fixed_node_count: 3")
		web.converge()
		assert.Equal(w, nodes[:3], web.oldestFirst())
		web.apply("fixed_node_count: 2")
		web.converge()
		assert.Equal(w, nodes[:2], web.oldestFirst())

		web.remove(nodes[1])
		web.converge()
		assert.Equal(w, nodes[:1], web.oldestFirst())
		assert.EqualValues(w, 1, web.state().Spec.GetFixedNodeCount())
		web.tells(nodes[1], "was deleted because a user")
	})
}

func TestAJobThatCannotStartOnABadImageHoldsNoRollBack(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.deploy("shop", 3, oneToANode, failsOnIt)
		web.apply("fixed_node_count: 3, strategy: {on_failure: ROLL_BACK}, " + badImage)
		web.await("NodeDrained")
		bad := web.newest()
		w.runOn(bad, "cron", ofAJob+", "+failsOnIt)
		web.await("NodeGroupSettled")
		assert.NotContains(w, web.machines(), bad)
	})
}

func TestAPodThatFlapsInAnotherGroupHoldsNoRollout(t *testing.T) {
	scenario(t, func(w *world) {
		w.ready("other", "fixed_node_count: 1")
		w.deploy("shop", 1, oneToANode)
		flapper, web := w.pods("shop")[0], w.ready("web", "fixed_node_count: 3")
		w.deploy("shop", 4, oneToANode)
		web.roll()
		for range 30 {
			w.pass(20 * time.Second)
			w.setPodReady(flapper, corev1.ConditionFalse)
			w.pass(10 * time.Second)
			w.setPodReady(flapper, corev1.ConditionTrue)
		}
		assert.Len(w, web.events("NodeDeleted"), 3)
	})
}

func TestAPodThatFailsWhileOnlyKeptNodesRemainRollsNothingBack(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.deploy("shop", 3, oneToANode)
		w.tieVolume(web.oldestFirst()[0])
		web.apply("fixed_node_count: 3, strategy: {on_failure: ROLL_BACK}, " + bigger)
		w.pass(72 * time.Hour)
		for _, pod := range w.pods("shop") {
			w.setPodReady(pod, corev1.ConditionFalse)
		}
		w.pass(time.Hour)
		assert.Empty(w, web.events("RolloutHalted"))
	})
}

func TestOnlyItsOwnSuccessorsCordonHoldsAReplacement(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, strategy: {min_ready: 1m}")
		nodes := web.oldestFirst()
		cordon := func(on bool) func(*corev1.Node) { return func(node *corev1.Node) { node.Spec.Unschedulable = on } }
		w.editNode(nodes[2], cordon(true))
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: nodes[0]}))
		w.pass(bootTime + time.Second)
		w.editNode(web.newest(), cordon(true))
		w.pass(time.Hour)
		require.Empty(w, web.events("NodeRetired"))
		w.editNode(web.newest(), cordon(false))
		web.converge()
	})
}

func TestWithoutASurgeACordonedSuccessorHoldsTheNextReplacement(t *testing.T) {
	for name, replace := range map[string]func(web *pool, node string){
		"by name": func(web *pool, node string) {
			web.must(web.api.ReplaceNode(web.Context(), &v1.NodeRequest{Name: node}))
		},
		"by maintenance": func(web *pool, node string) { web.maintain(node) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 3, "+noSurge)
				w.deploy("shop", 3, oneToANode, evictAtOnce)
				w.registerWith(func(node *corev1.Node) { node.Spec.Unschedulable = true })
				for _, node := range web.oldestFirst() {
					replace(web, node)
				}
				w.pass(time.Hour)
				assert.Equal(w, 2, w.servingPods("shop"))
				assert.Contains(w, web.waitsFor(group.WaitNodeCordoned), "cordoned")
			})
		})
	}
}
