package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAdoptingDisruptsNothingAndMatchesOnlyOnce(t *testing.T) {
	scenario(t, func(w *world) {
		w.useRack().kubeadmJoin("a", "one")
		w.kubeadmJoin("a", "two")
		w.deploy("shop", 2, oneToANode)
		pods := w.pods("shop")

		var web *pool
		w.touchesNothing(func() {
			web = w.create("web", adopting("a", 2)+", template: {taints: [{key: a, effect: NO_EXECUTE}]}")
			assert.Equal(w, []string{"one", "two"}, web.settle())
			w.kubeadmJoin("a", "late")
			web.apply(adopting("a", 2) + ", description: edited, template: {taints: [{key: a, effect: NO_EXECUTE}]}")
			w.restart("provisioner")
			w.pass(time.Hour)
		})

		assert.Equal(w, pods, w.pods("shop"))
		assert.Equal(w, []string{"one", "two"}, web.settle())
		assert.Equal(w, group.Counts{Target: 2, Nodes: 2, Ready: 2, Available: 2}, web.state().Counts())
		assert.Empty(w, w.node("one").Spec, "no taint, cordon or provider ID")
		assert.Empty(w, web.state().Waits())
		detail, err := w.api.GetNode(w.Context(), &v1.NodeRequest{Name: "two"})
		require.NoError(w, err)
		assert.Equal(w, "1.31.2", detail.GetNode().GetVersion())
		web.tells("one", "is in service", "It was adopted because a user created the group", "Its machine is rack://one")
	})
}

func TestAdoptedNodesAreRolledAndOnlyIdentifiedMachinesAreDeleted(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "ours")
		w.kubeadmJoin("a", "theirs", "reused")
		w.deploy("shop", 3, oneToANode)
		w.budget("shop", 1)
		web := w.create("web", adopting("a", 3))
		web.settle()

		web.roll()
		assert.Len(w, web.settle(), 3)
		w.pass(time.Hour)

		assert.Equal(w, 3, w.servingPods("shop"))
		assert.Empty(w, hosts.hosts)
		assert.Len(w, w.cluster.Nodes(), 5)
		left := w.node("theirs")
		assert.Equal(w, corev1.NodeSpec{Unschedulable: true}, left.Spec)
		assert.Contains(w, left.Annotations[kube.AnnotationReleased], "shut its machine down")
		require.Len(w, web.state().Waits(), 2)
		assert.Equal(w, string(group.WaitNodeLeftToOwner), web.state().Waits()[0].GetCode())
		web.tells("theirs", "was drained and left to its owner because it was outdated", "[NodeLeftToOwner]")

		require.NoError(w, w.cluster.DeleteNode(w.Context(), left))
		w.editNode("reused", func(node *corev1.Node) { node.Spec.Unschedulable = false })
		assert.Empty(w, web.state().Waits())
		again := w.create("again", adopting("a", 0))
		assert.Contains(w, group.Describe(again.await("SelectorMatched").Event), "reused is skipped, because Drover has released it")
	})
}

func TestAdoptionSkipsTheControlPlaneAndOtherGroupsNodes(t *testing.T) {
	scenario(t, func(w *world) {
		const labelled = "fixed_node_count: 1, template: {metadata: {labels: {pool: a}}}"
		w.ready("made", labelled)
		abandoned := w.ready("abandoned", labelled+", deletion_policy: ABANDON")
		abandoned.delete(false)
		abandoned.await("NodeGroupDeleted")
		w.kubeadmJoin("a", "stripped")
		w.create("first", adopting("a", 1)).settle()
		w.editNode("stripped", kube.UnmarkAdopted)
		w.kubeadmJoin("a", "plane", "tainted", "free")
		w.editNode("plane", func(node *corev1.Node) { node.Labels["node-role.kubernetes.io/control-plane"] = "" })
		w.editNode("tainted", func(node *corev1.Node) {
			node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/master", Effect: corev1.TaintEffectNoSchedule}}
		})

		web := &pool{world: w, name: "web"}
		plan := web.plan(adopting("a", 2) + ", template: {}")
		assert.Equal(w, []string{"free"}, plan.GetAdoptedNodes())
		assert.Len(w, plan.GetSkippedNodes(), 5)
		assert.Equal(w, v1.Forecast_COMPLETES, plan.GetForecast().GetOutcome())
		assert.EqualValues(w, 1, plan.GetForecast().GetAddedNodeCount())
		assert.Empty(w, w.node("free").Annotations, "a plan changes nothing")

		web.apply(adopting("a", 2))
		assert.Len(w, web.settle(), 2)
		assert.Len(w, web.events("NodeAdopted"), 1)
		assert.EqualValues(w, 5, web.await("SelectorMatched").GetSelectorMatched().GetSkippedCount())
	})
}

func TestMoreMatchesThanTheTargetRemoveNothingUntilAUserSaysHow(t *testing.T) {
	givenBack := func(w *world, hosts *rack, names ...string) {
		for _, name := range names {
			host, _ := hosts.host(name)
			assert.Equal(w, "rack://"+name, host.ProviderID)
			assert.Zero(w, host.Tags)
			assert.NotContains(w, w.node(name).Labels, kube.LabelGroupID)
			assert.Empty(w, w.node(name).Annotations)
			assert.Empty(w, w.node(name).Spec)
		}
	}
	const rest = ", project: ml, strategy: {metadata_updates: IN_PLACE}, template: {taints: [{key: a, effect: NO_SCHEDULE}]}"
	for name, answer := range map[string]func(*pool, *rack){
		"a larger size": func(web *pool, _ *rack) {
			web.apply(adopting("a", 3))
			assert.Len(web, web.settle(), 3)
		},
		"a larger minimum": func(web *pool, _ *rack) {
			web.apply("autoscaling: {min_node_count: 3, max_node_count: 5}, adopt: {node_selector: {pool: a}}")
			assert.Len(web, web.settle(), 3)
		},
		"a resume": func(web *pool, hosts *rack) {
			web.resume()
			assert.Len(web, web.settle(), 1)
			assert.Len(web, hosts.hosts, 1)
		},
		"a narrower selector": func(web *pool, hosts *rack) {
			web.apply("fixed_node_count: 1, adopt: {node_selector: {kubernetes.io/hostname: two}}" + rest)
			assert.Equal(web, []string{"two"}, web.settle())
			givenBack(web.world, hosts, "one", "three")
			web.tells("one", "runs on without a group because a user changed spec.adopt")
			assert.Equal(web, []string{"one", "three"}, web.create("other", adopting("a", 2)).settle())
		},
		"no selector": func(web *pool, hosts *rack) {
			web.apply("fixed_node_count: 1" + rest)
			web.converge()
			givenBack(web.world, hosts, "one", "two", "three")
		},
		"a deletion": func(web *pool, hosts *rack) {
			web.delete(true)
			web.await("NodeGroupDeleted")
			givenBack(web.world, hosts, "one", "two", "three")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				hosts := w.useRack()
				hosts.kubeadmJoin("a", "one", "two", "three")
				web := &pool{world: w, name: "web"}
				forecast := web.plan(adopting("a", 1) + rest).GetForecast()
				assert.Equal(w, v1.Forecast_WAITS, forecast.GetOutcome())
				assert.Empty(w, forecast.GetNodes())
				w.touchesNothing(func() {
					web.apply(adopting("a", 1) + rest)
					assert.Contains(w, web.waitsFor(group.WaitAdoptionUnconfirmed), "3 nodes and a target of 1")
					web.apply(adopting("a", 2) + rest)
					web.apply(adopting("a", 1) + rest)
					w.pass(time.Hour)
				})
				assert.Equal(w, forecast.GetReason(), web.waitsFor(group.WaitAdoptionUnconfirmed))
				answer(web, hosts)
			})
		})
	}
}

func TestAnAutoscaledGroupRemovesNoAdoptedNodeUntilItIsResumed(t *testing.T) {
	scenario(t, func(w *world) {
		w.kubeadmJoin("a", "one", "two", "three")
		w.deploy("shop", 2, oneToANode)
		web := w.create("web", "autoscaling: {max_node_count: 5, scale_in_threshold_percent: 0}, adopt: {node_selector: {pool: a}}")
		w.touchesNothing(func() {
			assert.Contains(w, web.waitsFor(group.WaitAdoptionUnconfirmed), "let the autoscaler remove")
			w.pass(time.Hour)
		})

		web.resume()
		assert.Len(w, web.settle(), 3)
		web.await("NodeLeftToOwner")
		assert.Len(w, web.settle(), 2)
		assert.Zero(w, w.network.evictions.Load())
		assert.Empty(w, web.events("CapacityMeasured"), "an adopted node says nothing of the template")
	})
}

func TestMaintenanceRestartsAnIdentifiedMachineAndReplacesAnother(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "ours")
		w.kubeadmJoin("a", "theirs")
		hosts.silent.Store(true)
		web := w.create("web", adopting("a", 2)+", maintenance: {policy: RESTART_IN_PLACE}")
		assert.Contains(w, web.waitsFor("NodeStalled"), "the provider can't say whether it has its machine")

		w.touchesNothing(func() {
			for _, name := range []string{"ours", "theirs"} {
				web.must(w.api.MaintainNode(w.Context(), &v1.MaintainNodeRequest{Name: name}))
			}
			w.pass(time.Hour)
		})
		hosts.silent.Store(false)

		assert.Contains(w, web.settle(), "ours")
		assert.Equal(w, "ours", web.await("NodeRestarted").GetNode())
		assert.Equal(w, "theirs", web.await("NodeLeftToOwner").GetNode())
	})
}

func TestAnAdoptedMachineIsSparedOnceAnotherNodeHasItsName(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two")
		web := w.create("web", adopting("a", 2))
		web.settle()

		w.editNode("one", func(node *corev1.Node) { node.Status.NodeInfo.SystemUUID = "after a move" })
		w.deploy("shop", 2, oneToANode)

		assert.True(w, web.await("NodeLeftToOwner").GetNodeLeftToOwner().GetGone())
		w.pass(time.Hour)
		host, running := hosts.host("one")
		assert.True(w, running)
		assert.Zero(w, host.Tags)
		assert.False(w, w.node("one").Spec.Unschedulable)
		assert.Equal(w, 2, w.servingPods("shop"))
	})
}

func TestAnAbandonedGroupsAdoptedNodesRunOnAndAreNotAdoptedAgain(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one")
		web := w.create("web", adopting("a", 1)+", deletion_policy: ABANDON")
		web.settle()

		w.touchesNothing(func() {
			web.delete(false)
			web.await("NodeGroupDeleted")
			assert.Empty(w, w.create("web", adopting("a", 0)).settle())
			w.pass(time.Hour)
		})
		assert.Zero(w, hosts.hosts["one"].Tags)
		assert.Contains(w, w.node("one").Annotations, kube.AnnotationReleased)
	})
}

func TestASoleTenantGroupKeepsStrangersOffItsAdoptedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		w.kubeadmJoin("a", "one")
		w.create("web", adopting("a", 1)+", project: ml").settle()

		w.deploy("stranger", 1, "tolerations: [{operator: Exists}]")
		w.pass(time.Minute)

		assert.Zero(w, w.servingPods("stranger"))
		assert.Equal(w, "ml", w.node("one").Labels[kube.LabelProject])
	})
}

func TestARestoreKeepsAdoptedNodesAndFindsThoseThatWereAdoptedSince(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "ours")
		w.kubeadmJoin("a", "theirs", "left")
		hosts.kubeadmJoin("b", "ours-too")
		w.kubeadmJoin("b", "theirs-too")
		web := w.create("web", adopting("a", 3))
		web.settle()
		restore := w.backUp()
		web.apply(adopting("b", 5))
		web.settle()
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: "left"}))
		before := web.settle()

		restore()
		w.touchesNothing(func() {
			web.apply("fixed_node_count: 5")
			assert.Contains(w, web.waitsFor("OnResume"), keepsAll)
			web.resume()
			assert.Equal(w, before, web.settle())
			w.pass(time.Hour)
		})
		assert.Equal(w, group.Identified, web.state().Node("ours-too").Origin)
		assert.Equal(w, group.Unmanaged, web.state().Node("theirs-too").Origin)
	})
}
