package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (w *world) keepOfShop(minAvailable string) {
	w.kubectl(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: shop}, spec: {selector: {matchLabels: {app: shop}}, minAvailable: ` + minAvailable + `}}`)
}

func (w *world) requireOwnPods(app string, replicas int) {
	w.Helper()
	w.pass(time.Minute)
	require.Len(w, w.pods(app), replicas, "extra pod")
	require.False(w, slices.ContainsFunc(w.pods(app), pods.IsReleased), "extra pod: one is outside its ReplicaSet")
	require.Equal(w, replicas, w.servingPods(app))
}

func TestEveryVoluntaryDrainStartsTheSuccessorFirst(t *testing.T) {
	for name, drain := range map[string]func(p *pool, node string){
		"a rollout":   func(p *pool, _ string) { p.roll() },
		"a removal":   (*pool).remove,
		"maintenance": func(p *pool, node string) { p.maintain(node) },
		"a deletion": func(p *pool, _ string) {
			p.ready("other", "fixed_node_count: 1")
			p.delete(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2, maintenance: {policy: RESTART_IN_PLACE}")
				w.deploy("solo", 1)
				first, fewest := w.pods("solo")[0], w.fewestServing("solo")
				drain(web, first.Spec.NodeName)
				web.await("NodeDrained")
				web.converge()
				assert.Equal(w, 1, fewest(), "last pod: it went before its successor was ready")
				w.requireOwnPods("solo", 1)
				assert.NotEqual(w, first.UID, w.pods("solo")[0].UID)
			})
		})
	}
}

func TestABudgetThatNeedsAllReplicasHoldsADrainOnlyIfItSaysNotToMoveThem(t *testing.T) {
	const optIn = `annotations: {drover.dev/successor-first: "true"}`
	for name, c := range map[string]struct {
		budget func(*world)
		pod    []string
		moves  bool
	}{
		"a number":                  {budget: func(w *world) { w.keepOfShop("2") }, moves: true},
		"100%":                      {budget: func(w *world) { w.keepOfShop("100%") }},
		"none unavailable":          {budget: func(w *world) { w.budget("shop", 0) }},
		"100%, and the pod opts in": {budget: func(w *world) { w.keepOfShop("100%") }, pod: []string{optIn}, moves: true},
		"none, and the pod opts in": {budget: func(w *world) { w.budget("shop", 0) }, pod: []string{optIn}, moves: true},
		"the pod opts out":          {budget: func(w *world) { w.keepOfShop("2") }, pod: []string{evictAtOnce}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				w.deploy("shop", 2, c.pod...)
				c.budget(w)
				fewest, forecast := w.fewestServing("shop"), web.plan("fixed_node_count: 2, "+bigger).GetForecast()
				web.apply("fixed_node_count: 2, " + bigger)
				w.pass(time.Hour)
				assert.Equal(w, c.moves, !web.state().Reconciling)
				assert.Equal(w, c.moves, forecast.GetOutcome() == v1.Forecast_COMPLETES)
				assert.Equal(w, 2, fewest())
				w.requireOwnPods("shop", 2)
			})
		})
	}
}

func TestASuccessorThatIsNotNeededAnyMoreIsWithdrawn(t *testing.T) {
	for name, end := range map[string]func(*pool){
		"an undo":                (*pool).undo,
		"a halt":                 func(p *pool) { p.await("RolloutHalted") },
		"an undo after a crash":  func(p *pool) { p.kill("drainer"); p.undo(); p.pass(time.Minute); p.start("drainer") },
		"the group is abandoned": func(p *pool) { p.apply("fixed_node_count: 1, deletion_policy: ABANDON"); p.delete(false) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 1")
				w.deploy("solo", 1, "nodeSelector: {kubernetes.io/hostname: "+web.newest()+"}")
				first := w.pods("solo")[0]
				web.roll()
				w.pass(bootTime + time.Minute)
				require.Len(w, w.pods("solo"), 2)
				assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), "is kept until its successor is ready: pod solo-")
				end(web)
				w.requireOwnPods("solo", 1)
				assert.Equal(w, first.UID, w.pods("solo")[0].UID)
			})
		})
	}
}

func TestASuccessorWithNoRoomIsWithdrawnAndTriedAgain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, maintenance: {policy: RESTART_IN_PLACE}")
		w.deploy("solo", 1)
		fewest := w.fewestServing("solo")
		web.maintain(web.newest())
		w.pass(workloadsWait + time.Minute)
		assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), "its successor is withdrawn until")
		w.requireOwnPods("solo", 1)

		w.ready("other", "fixed_node_count: 1")
		web.await("NodeRestarted")
		assert.Equal(w, 1, fewest())
	})
}

func TestCriticalReplicasWithoutABudgetGoOneAtATime(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, strategy: {max_surge: 2}")
		w.deploy("dns", 3, "priorityClassName: system-cluster-critical", oneToANode)
		fewest := w.fewestServing("dns")
		web.apply("fixed_node_count: 3, strategy: {max_surge: 2, workload_check: OFF}, " + bigger)
		web.converge()
		assert.Equal(w, 2, fewest())
	})
}

func TestAPlanAtAnyMomentOfARolloutSeesThatABudgetNeedsSuccessors(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.deploy("shop", 2)
		w.keepOfShop("2")
		change := "fixed_node_count: 2, " + bigger
		web.apply(change)
		for end := time.Now().Add(workloadsWait); web.state().Reconciling; w.pass(time.Second) {
			require.Equal(w, v1.Forecast_COMPLETES, web.plan(change).GetForecast().GetOutcome())
			require.True(w, time.Now().Before(end))
		}
	})
}

func TestAPlanForeseesThatATimeoutDeletesAPodBeforeItsSuccessorIsReady(t *testing.T) {
	scenario(t, func(w *world) {
		const autoscaled = "autoscaling: {min_node_count: 1, max_node_count: 3}"
		web := w.ready("web", autoscaled)
		w.deploy("shop", 1, asking("cpu: 2500m"))
		change := autoscaled + ", strategy: {max_surge: 0, max_unavailable: 1, drain_timeout: 30s}, " + bigger
		blockers := web.plan(change).GetForecast().GetBlockers()
		require.Len(w, blockers, 1)
		assert.Equal(w, v1.Blocker_PODS_DELETED, blockers[0].GetEffect())
		assert.Contains(w, blockers[0].GetConsequence(), "deletes the pods")
		web.apply(change)
		assert.True(w, web.await("DrainTimedOut").GetDrainTimedOut().GetDeletesPods())
	})
}
