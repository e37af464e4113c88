package simulation

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestNothingRemovesARunningMachineWithALocalVolume(t *testing.T) {
	for name, c := range map[string]struct {
		act  func(p *pool, node string)
		left int
	}{
		"a rollout":  {func(p *pool, _ string) { p.roll() }, 3},
		"a scale-in": {func(p *pool, _ string) { p.apply("fixed_node_count: 0") }, 1},
		"a repair": {func(p *pool, node string) {
			require.NoError(p, p.cloud.SetCondition(p.Context(), node, corev1.NodeReady, corev1.ConditionUnknown))
		}, 3},
		"a replacement": {func(p *pool, node string) { p.must(p.api.ReplaceNode(p.Context(), &v1.NodeRequest{Name: node})) }, 3},
		"a removal":     {(*pool).remove, 2},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				db := w.ready("db", "fixed_node_count: 2")
				node := db.oldestFirst()[0]
				w.tieVolume(node)
				c.act(db, node)
				w.pass(2 * time.Hour)
				require.Contains(w, db.machines(), node, "data: the machine is deleted with its local volume")
				assert.Len(w, db.machines(), c.left)
				assert.False(w, w.node(node).Spec.Unschedulable)
				assert.Contains(w, db.waitsFor(group.WaitLocalVolume), "local volume disk-"+node+" of claim default/"+node)
				assert.Contains(w, eventReasons(w.cluster.Events(w.node(node))), "LocalVolume")
				db.tells(node, "*waits for its local volumes to be given up (local volume disk-"+node)

				require.NoError(w, w.cluster.DeleteClaim(w.Context(), "default", node, w.claims()[node]))
				db.converge()
				assert.NotContains(w, db.machines(), node)
			})
		})
	}
}

func eventReasons(events []*corev1.Event) (reasons []string) {
	for _, event := range events {
		reasons = append(reasons, event.Reason)
	}
	return reasons
}

func TestWhatGivesUpALocalVolume(t *testing.T) {
	for name, c := range map[string]struct {
		act          func(p *pool, node string)
		deletesClaim bool
	}{
		"local_volumes: DELETE": {func(p *pool, _ string) { p.apply("fixed_node_count: 1, strategy: {local_volumes: DELETE}, " + bigger) }, true},
		"--force": {act: func(p *pool, node string) {
			p.must(p.api.ReplaceNode(p.Context(), &v1.NodeRequest{Name: node, Force: true}))
		}},
		"deleting the group": {act: func(p *pool, _ string) { p.delete(false) }},
		"a machine that is gone": {act: func(p *pool, node string) {
			require.NoError(p, p.cloud.Preempt(node))
			p.await("MachineLost")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				db := w.ready("db", "fixed_node_count: 1")
				node := db.newest()
				w.tieVolume(node)
				c.act(db, node)
				db.converge()
				assert.NotContains(w, db.machines(), node)
				assert.Equal(w, c.deletesClaim, len(w.claims()) == 0)
				db.tells(node, "was deleted*local volume disk-"+node)
			})
		})
	}
}

func TestAVolumeThatIsBoundDuringADrainCallsItOff(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 1")
		node := db.newest()
		w.deploy("shop", 1)
		w.budget("shop", 0)
		db.roll()
		db.await("DrainBlocked")
		w.tieVolume(node)
		w.budget("shop", 1)
		w.pass(time.Hour)
		assert.Equal(w, node, w.pods("shop")[0].Spec.NodeName)
		assert.False(w, w.node(node).Spec.Unschedulable)
	})
}

func TestANodeWithALocalVolumeMayComeBackLateFromItsRestart(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 3, auto_repair: {action: RESTART}")
		node := db.newest()
		w.tieVolume(node)
		w.cloud.restartsNothing.Store(true)
		require.NoError(w, w.cloud.SetCondition(w.Context(), node, corev1.NodeReady, corev1.ConditionUnknown))
		db.waitsFor(group.WaitLocalVolume)
		w.pass(time.Hour)
		assert.Equal(w, 3, db.state().Counts().Available, "another stands in for it")

		require.NoError(w, w.cloud.Provider.Restart(w.Context(), node))
		db.converge()
		assert.Contains(w, db.machines(), node)
	})
}

func TestAPlanForeseesWhatBecomesOfALocalVolume(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 2")
		w.tieVolume(db.newest())
		kept := db.plan("fixed_node_count: 2, " + bigger).GetForecast()
		assert.Equal(w, v1.Forecast_WAITS, kept.GetOutcome())
		assert.Contains(w, kept.String(), "disk-"+db.newest())

		lost := db.plan("fixed_node_count: 2, strategy: {local_volumes: DELETE}, " + bigger).GetForecast()
		assert.Equal(w, v1.Forecast_COMPLETES, lost.GetOutcome())
		assert.Regexp(w, "disk-"+db.newest()+".*DATA_LOST|DATA_LOST.*disk-"+db.newest(), lost.String())
	})
}

func TestAMirroredVolumeKeepsEachOfItsNodes(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 3")
		mirrors := db.oldestFirst()[:2]
		w.tieVolumeBy(mirrors[0], corev1.LabelHostname, mirrors...)
		db.apply("fixed_node_count: 1")
		w.pass(time.Hour)
		assert.ElementsMatch(w, mirrors, db.machines())
	})
}

func TestAMachineWhoseNodeIsDeletedKeepsItsVolume(t *testing.T) {
	for name, tie := range map[string]func(w *world, node string){
		"by its name": func(w *world, node string) { w.tieVolume(node) },
		"by another label": func(w *world, node string) {
			w.editNode(node, func(node *corev1.Node) { node.Labels["lvm.example.com/host"] = "17" })
			w.tieVolumeBy(node, "lvm.example.com/host", "17")
		},
		"by a host name that is not its name": func(w *world, node string) {
			w.editNode(node, func(node *corev1.Node) { node.Labels[corev1.LabelHostname] = "short" })
			w.tieVolumeBy(node, corev1.LabelHostname, "short")
		},
		"as one of two mirrors": func(w *world, node string) {
			w.editNode(node, func(node *corev1.Node) { node.Labels["lvm.example.com/host"] = "17" })
			w.editNode(w.ready("other", "fixed_node_count: 1").newest(), func(node *corev1.Node) { node.Labels["lvm.example.com/host"] = "18" })
			w.tieVolumeBy(node, "lvm.example.com/host", "17", "18")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				db := w.ready("db", "fixed_node_count: 3")
				node := db.newest()
				tie(w, node)
				require.NoError(w, w.cluster.DeleteNode(w.Context(), w.node(node)))
				w.pass(time.Hour)
				require.Contains(w, db.machines(), node)
				assert.Contains(w, db.waitsFor(group.WaitLocalVolume), "disk-"+node)

				for strategy, effect := range map[string]v1.Blocker_Effect{"": v1.Blocker_WAITS_FOR_EVER, "local_volumes: DELETE": v1.Blocker_DATA_LOST} {
					blockers := db.plan("fixed_node_count: 3, strategy: {" + strategy + "}, " + bigger).GetForecast().GetBlockers()
					require.Len(w, blockers, 1)
					assert.Equal(w, effect, blockers[0].GetEffect())
					assert.Contains(w, blockers[0].String(), "disk-"+node)
				}
			})
		})
	}
}

func TestTwoDrainersThatSeeANodeDifferentlyDoNotFillTheLog(t *testing.T) {
	beside(t, "drainer", 0, 10*time.Second, func(s *simulation) {
		db := s.quiet("fixed_node_count: 2")
		kept := db.newest()
		s.tieVolume(kept)
		db.apply("fixed_node_count: 0")
		s.pass(time.Hour)
		s.editNode(kept, func(node *corev1.Node) { node.Annotations[pods.AnnotationDoNotDisrupt] = "true" })
		s.pass(time.Minute)
		assert.Less(s, len(db.events("NodeInspected")), 30)
		assert.Equal(s, []string{kept}, db.machines())
	})
}

func TestAGuessedVolumesClaimIsNeverDeleted(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 3, strategy: {local_volumes: DELETE}")
		node := db.newest()
		w.tieVolumeBy("elsewhere", "lvm.example.com/host", "17")
		require.NoError(w, w.cluster.DeleteNode(w.Context(), w.node(node)))
		w.pass(time.Hour)
		assert.NotContains(w, db.machines(), node)
		assert.Len(w, w.claims(), 1)
	})
}

func TestCriticalPodsGoOneAtATimeBesideAVolumeThatIsGivenUp(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		template := podTemplate("dns", []string{"priorityClassName: system-cluster-critical"})
		w.kubectl(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: dns}, spec: {replicas: 2, strategy: {type: Recreate}, ` + template + `}}`)
		w.tieVolume(web.newest())
		fewest := w.fewestServing("dns")
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: web.newest(), Force: true}))
		web.converge()
		assert.Equal(w, 1, fewest())
	})
}
