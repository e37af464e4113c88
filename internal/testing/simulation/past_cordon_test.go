package simulation

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// deployTolerant starts small pods that tolerate a cordon. Their annotation puts a release some seconds after the cordon, as
// a slow cluster would.
func (w *world) deployTolerant(name string, replicas int, podSpec ...string) {
	w.deploy(name, replicas, append(podSpec, "annotations: {karpenter.sh/do-not-disrupt: 10s}", "tolerations: [{operator: Exists}]", asking("cpu: 100m"))...)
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
	for name, deploy := range map[string]func(w *world, nodes []string){
		"a budget that needs all": func(w *world, nodes []string) {
			w.deployTolerant("shop", 2)
			w.busy(nodes[1])
			w.keepOfShop("2")
		},
		"a template with nodeName": func(w *world, nodes []string) { w.deploy("shop", 1, "nodeName: "+nodes[0]) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				nodes := web.oldestFirst()
				deploy(w, nodes)
				made := w.podsMade("shop")
				web.remove(nodes[0])
				w.pass(3*workloadsWait - time.Minute)
				assert.Equal(w, 2, made())
				assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), "has landed on "+nodes[0])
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

func TestAPlanForeseesThatAPodTiedToItsNodeHasNowhereToGo(t *testing.T) {
	const byName = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: %s, values: [NODE]}]}]}}}"
	for name, c := range map[string]struct {
		pod, spec string
		outcome   v1.Forecast_Outcome
	}{
		"by a selector":         {pod: "nodeSelector: {kubernetes.io/hostname: NODE}", outcome: v1.Forecast_HALTS},
		"by an affinity":        {pod: fmt.Sprintf(byName, "In"), outcome: v1.Forecast_HALTS},
		"by nodeName":           {pod: "nodeName: NODE", outcome: v1.Forecast_WAITS},
		"in a group that grows": {pod: "nodeSelector: {kubernetes.io/hostname: NODE}", spec: "autoscaling: {min_node_count: 2, max_node_count: 5}", outcome: v1.Forecast_HALTS},
		"only kept off a node":  {pod: fmt.Sprintf(byName, "NotIn"), outcome: v1.Forecast_COMPLETES},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				spec := cmp.Or(c.spec, "fixed_node_count: 2")
				web := w.ready("web", spec)
				w.deploy("shop", 1, strings.ReplaceAll(c.pod, "NODE", web.newest()))
				forecast := web.plan(spec + ", " + bigger).GetForecast()
				assert.Equal(w, c.outcome, forecast.GetOutcome())
				web.apply(spec + ", " + bigger)
				w.pass(time.Hour)
				g := web.state()
				assert.Equal(w, c.outcome == v1.Forecast_HALTS, g.Halt != nil)
				assert.Equal(w, c.outcome == v1.Forecast_COMPLETES, !g.Any(g.Outdated))
				if c.outcome != v1.Forecast_COMPLETES {
					assert.Equal(w, v1.Blocker_NO_ROOM, forecast.GetBlockers()[0].GetKind())
					assert.Regexp(w, `^\[default/shop-\S+]$`, forecast.GetBlockers()[0].GetPods())
				}
			})
		})
	}
}
