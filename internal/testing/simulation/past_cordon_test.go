package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const tolerant = "tolerations: [{operator: Exists}]"

// deployTolerant starts small pods that tolerate a cordon. Their annotation puts a release some seconds after the cordon, as
// a slow cluster would.
func (w *world) deployTolerant(name string, replicas int, podSpec ...string) {
	w.deploy(name, replicas, append(podSpec, "annotations: {karpenter.sh/do-not-disrupt: 10s}", tolerant, asking("cpu: 100m"))...)
}

// busy loads a node, so that the scheduler prefers any other.
func (w *world) busy(node string) {
	w.deploy("busy", 3, oneCPU, "nodeSelector: {kubernetes.io/hostname: "+node+"}")
}

// podsMade counts an app's new pods from now on.
func (w *world) podsMade(app string) func() int {
	made := 0
	_, err := w.cluster.WatchPods(w.Context(), func(before, after *corev1.Pod) {
		if before == nil && after.Labels["app"] == app {
			made++
		}
	})
	require.NoError(w, err)
	before := made
	return func() int { return made - before }
}

func (p *pool) remove(node string) {
	p.must(p.api.RemoveNode(p.Context(), &v1.NodeRequest{Name: node}))
}

func TestASuccessorOnTheSameNodeIsNone(t *testing.T) {
	for name, remove := range map[string]func(*pool){
		"a named node": func(web *pool) { web.remove(web.newest()) },
		"a size of 0":  func(web *pool) { web.apply("fixed_node_count: 0") },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.busy(w.ready("other", "fixed_node_count: 1").newest())
				web := w.ready("web", "fixed_node_count: 1")
				w.deployTolerant("solo", 1)
				require.Equal(w, web.newest(), w.pods("solo")[0].Spec.NodeName)
				assert.Regexp(w, "tolerate the cordon: default/solo", web.plan("fixed_node_count: 0").GetNotes())
				fewest := w.fewestServing("solo")
				remove(web)
				w.pass(time.Hour + time.Minute)
				assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), "has landed on "+web.newest())

				w.deploy("busy", 0, oneCPU)
				web.converge()
				assert.Equal(w, 1, fewest())
			})
		})
	}
}

func TestASuccessorOnAnotherDrainedNodeIsNone(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		nodes := web.oldestFirst()
		w.busy(nodes[2])
		w.deployTolerant("solo", 1)
		w.slowStops(30 * time.Second)
		fewest := w.fewestServing("solo")
		web.remove(nodes[0])
		web.remove(nodes[1])
		w.pass(time.Hour)
		assert.Equal(w, 1, fewest())
	})
}

func TestSuccessorsThatPassTheCordonAreTriedAtASlowPace(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		nodes := web.oldestFirst()
		w.deployTolerant("shop", 2)
		w.busy(nodes[1])
		w.keepOfShop("2")
		made := w.podsMade("shop")
		web.remove(nodes[0])
		w.pass(3*workloadsWait - time.Minute)
		assert.Equal(w, 2, made())
		assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), "has landed on "+nodes[0])
	})
}

func TestALastPodThatNamesItsNodeHoldsADrainAndGetsNoSuccessor(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		node := web.newest()
		w.deploy("shop", 1, "nodeName: "+node)
		made := w.podsMade("shop")
		web.remove(node)
		w.pass(time.Hour)
		assert.Zero(w, made())
		assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), "its template sets nodeName")

		w.deploy("shop", 1)
		web.converge()
		assert.NotContains(w, web.machines(), node)
	})
}

func TestPodsThatComeBackOneByOneAreEvictedAtASlowPace(t *testing.T) {
	deleteGroup := func(p *pool, _ string) { p.delete(false) }
	for name, c := range map[string]struct {
		pod   string
		drain func(p *pool, node string)
	}{
		"nodeName, and a deletion":     {"nodeName: NODE", deleteGroup},
		"a toleration, and a deletion": {tolerant, deleteGroup},
		"nodeName, and a removal":      {"nodeName: NODE", (*pool).remove},
		"a toleration, and a removal":  {tolerant, (*pool).remove},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				nodes := web.oldestFirst()
				w.busy(nodes[1])
				w.deploy("shop", 2, strings.ReplaceAll(c.pod, "NODE", nodes[0]), asking("cpu: 100m"), evictAtOnce)
				w.budget("shop", 1)
				made, fewest := w.podsMade("shop"), w.fewestServing("shop")
				c.drain(web, nodes[0])
				w.pass(3*workloadsWait - time.Minute)
				assert.LessOrEqual(w, made(), 6)
				assert.Equal(w, 1, fewest())
				assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), "budget default/shop can't let all such pods go at once")

				w.budget("shop", 2)
				web.converge()
				assert.NotContains(w, web.machines(), nodes[0])
			})
		})
	}
}

func TestNoPodThatComesBackIsEvictedAgainAndAgainWhileADrainIsHeld(t *testing.T) {
	for name, hold := range map[string]func(w *world, busy string){
		"by a budget whose other pods stay": func(w *world, busy string) {
			w.deploy("shop", 4, tolerant, asking("cpu: 100m"))
			w.busy(busy)
			w.budget("shop", 1)
		},
		"by a successor that lands beside its pod": func(w *world, busy string) {
			w.busy(busy)
			w.deployTolerant("shop", 1)
		},
		"by critical pods that go in turn": func(w *world, busy string) {
			w.deploy("shop", 4, tolerant, asking("cpu: 100m"), "priorityClassName: system-cluster-critical")
			w.busy(busy)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				nodes := web.oldestFirst()
				hold(w, nodes[1])
				w.deploy("agent", 1, tolerant, asking("cpu: 100m"), evictAtOnce)
				shop, agent := w.podsMade("shop"), w.podsMade("agent")
				web.remove(nodes[0])
				w.pass(2*workloadsWait - time.Minute)
				require.Contains(w, web.machines(), nodes[0])
				assert.LessOrEqual(w, shop(), 4)
				assert.LessOrEqual(w, agent(), 2)

				w.deploy("busy", 0, oneCPU)
				w.deploy("shop", 0)
				web.converge()
			})
		})
	}
}

func TestAPlanNamesThePodsOfABudgetThatMayComeBack(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("shop", 2, tolerant, evictAtOnce)
		w.budget("shop", 1)
		assert.Regexp(w, "tolerate the cordon: default/shop", web.plan("fixed_node_count: 1, "+bigger).GetNotes())
	})
}

func TestAControllerThatPutsItsPodBackHoldsNoDrain(t *testing.T) {
	for name, metadata := range map[string]string{
		"an operator":                 "ownerReferences: [{apiVersion: example.com/v1, kind: Cache, name: own, uid: own, controller: true}]",
		"a Job that is safe to evict": ofAJob + `, annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}`,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				node := web.newest()
				w.slowStops(3 * time.Second)
				made := 1
				w.runOn(node, "own-1", metadata)
				for web.remove(node); len(web.events("NodeDrained")) == 0; w.pass(time.Second) {
					if !slices.ContainsFunc(w.pods(fmt.Sprint("own-", made)), pods.IsActive) {
						made++
						require.Less(w, made, 5)
						_, err := w.cluster.Apply(podOn(node, fmt.Sprint("own-", made), metadata))
						require.NoError(w, err)
					}
				}
				web.converge()
				assert.NotContains(w, web.machines(), node)
			})
		})
	}
}

func TestPodsThatCanRunOnlyOnAGroupDoNotHoldItsDeletion(t *testing.T) {
	for name, deploy := range map[string]func(w *world, node string){
		"by nodeName":   func(w *world, node string) { w.deploy("shop", 2, "nodeName: "+node) },
		"and opted out": func(w *world, node string) { w.deploy("shop", 2, "nodeName: "+node, evictAtOnce) },
		"by a selector": func(w *world, node string) {
			w.deployTolerant("shop", 2, "nodeSelector: {kubernetes.io/hostname: "+node+"}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.ready("other", "fixed_node_count: 1")
				web := w.ready("web", "fixed_node_count: 1")
				deploy(w, web.newest())
				web.delete(false)
				assert.Less(w, web.drainTime(), time.Minute)
			})
		})
	}
}
