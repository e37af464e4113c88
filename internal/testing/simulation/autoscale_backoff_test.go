package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func hide(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, hiddenTaint) }

func (w *world) whyPod(app string) string {
	w.Helper()
	e, err := w.why.WhyPod(w.Context(), &v1.WhyPodRequest{Namespace: "default", Name: w.pods(app)[0].Name})
	require.NoError(w, err)
	return e.GetSummary()
}

func TestAPodThatTheSchedulerRefusesGetsOneNodeOfEachGroup(t *testing.T) {
	for _, restartEvery := range []time.Duration{3 * time.Minute, 24 * time.Hour} {
		t.Run(fmt.Sprint("restarts every ", restartEvery), func(t *testing.T) {
			scenario(t, func(w *world) {
				l := w.withLens()
				groups := []*pool{w.ready("a", upToTen), w.ready("b", upToTen)}
				w.registerWith(hide)

				w.deploy("web", 1)
				for began := time.Now(); time.Since(began) < time.Hour; l.restart() {
					w.pass(restartEvery)
				}

				for _, p := range groups {
					assert.Equal(t, []int64{1, 0}, p.targets())
					assert.Less(t, p.await("NodeDeleted").at.Sub(p.await("NodeAvailable").at), 5*time.Minute, "it goes without the delay")
					assert.Contains(t, p.waitsFor(group.WaitScaleOutBackoff), "untolerated taint {hidden: }")
				}
				assert.Contains(t, w.lastTold("web"), "did not help the pod, and the scheduler says: 0/1 nodes are available: 1 node(s) had untolerated taint {hidden: }")
				assert.Regexp(t, "Group a adds no more nodes for it, because node a-.* did not help. Group b adds no more", w.whyPod("web"))
			})
		})
	}
}

func TestPodsThatTrickleInWasteNoMoreThanANodeEach(t *testing.T) {
	scenario(t, func(w *world) {
		w.withLens()
		p := w.ready("web", "autoscaling: {max_node_count: 1000}")
		w.registerWith(hide)

		for replicas := 1; replicas <= 100; replicas++ {
			w.deploy("web", replicas, asking("cpu: 3"))
			w.pass(20 * time.Second)
			require.LessOrEqual(t, len(p.events("NodeRequested")), replicas)
		}
		w.pass(time.Hour)

		assert.Less(t, len(p.events("NodeRequested")), 100, "the back-off covers the later pods")
		assert.Empty(t, p.nodes())
	})
}

func TestAChangeEndsABackoff(t *testing.T) {
	for name, change := range map[string]func(*world, *pool){
		"the group":    func(_ *world, p *pool) { p.apply("autoscaling: {max_node_count: 11}") },
		"a DaemonSet":  func(w *world, _ *pool) { w.daemonSet("agent") },
		"the pod":      func(w *world, _ *pool) { w.deploy("web", 1, asking("cpu: 1")) },
		"a new pod":    func(w *world, _ *pool) { require.NoError(w, w.cluster.DeletePod(w.Context(), w.pods("web")[0], 0)) },
		"a newer node": func(w *world, _ *pool) { w.deploy("other", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.withLens()
				p := w.ready("web", upToTen)
				w.registerWith(hide)
				w.deploy("web", 1)
				w.pass(time.Hour)
				w.registerWith(func(*corev1.Node) {})
				w.pass(time.Hour)
				require.Equal(t, []int64{1, 0}, p.targets())

				change(w, p)

				w.awaitServing("web", 1)
				w.pass(time.Minute)
				assert.Empty(t, p.status().GetWaitingFor())
			})
		})
	}
}

func TestAPodThatExistingNodesSeemToSuitGetsANodeOnceTheSchedulerHasRefusedThem(t *testing.T) {
	scenario(t, func(w *world) {
		w.withLens()
		p := w.ready("web", "autoscaling: {min_node_count: 3, max_node_count: 10}")
		for _, name := range p.nodeNames() {
			w.editNode(name, hide)
		}

		w.deploy("web", 3, asking("cpu: 3"))
		assert.Empty(t, p.targets())

		w.awaitServing("web", 3)
		assert.Equal(t, []int64{4, 6}, p.targets(), "one pod gets a node first")
	})
}

func TestNodesThatGoToOtherPodsDontKeepComingForOnePod(t *testing.T) {
	for name, test := range map[string]struct {
		others         string
		register, late func(*corev1.Node)
		want           int
	}{
		"with room left":          {others: "cpu: 100m", register: hide, want: 1},
		"a small pod spoils each": {others: "cpu: 600m", register: hide, want: 3},
		"a large pod takes each":  {others: "cpu: 2100m", register: hide, want: 3},
		"during a long setup":     {others: "cpu: 2100m", register: addAgentTaint, want: 3},
		"and are tainted then":    {others: "cpu: 100m", register: hide, late: addAgentTaint, want: 3},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.withLens()
				p := w.ready("web", "autoscaling: {max_node_count: 100}")
				w.registerWith(test.register)
				w.deploy("wide", 1, asking("cpu: 3500m"))

				joined := map[string]time.Time{}
				for range 25 * 12 {
					for _, node := range p.nodes() {
						if at, seen := joined[node.Name]; !seen {
							joined[node.Name] = time.Now()
							w.kubectl(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %[1]s, %s}}", node.Name, asking(test.others)))
						} else if test.late != nil && time.Since(at) > 20*time.Second && !kube.HasTaint(node.Spec.Taints, agentTaint) {
							w.editNode(node.Name, test.late)
						}
					}
					w.pass(5 * time.Second)
				}

				assert.Len(t, p.nodes(), test.want)
				assert.Len(t, p.events("ScaleOutBackedOff"), 1)
			})
		})
	}
}

func TestANodeThatStaysCordonedIsTriedAgainOnlyIfItsLikeHaveWorked(t *testing.T) {
	for worked, want := range map[bool]int{false: 0, true: 1} {
		t.Run(fmt.Sprint(worked), func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", upToTen)
				if worked {
					p.useOnce()
				}
				w.registerWith(func(node *corev1.Node) { node.Spec.Unschedulable = true })
				w.deploy("web", 1)
				w.pass(5 * time.Minute)
				w.registerWith(func(*corev1.Node) {})

				w.pass(6 * time.Hour)

				assert.Len(t, p.events("ScaleOutBackedOff"), 1)
				assert.Equal(t, want, w.servingPods("web"))
			})
		})
	}
}

func TestANodeIsNotJudgedWhileItsDaemonsAreStarting(t *testing.T) {
	scenario(t, func(w *world) {
		w.withLens()
		p := w.ready("web", upToTen)
		w.daemonSet("driver", "tolerations: [{operator: Exists}]")
		w.registerWith(hide)
		w.deploy("web", 1)
		w.awaitServing("driver", 1)
		w.setPodReady(w.pods("driver")[0], corev1.ConditionFalse)

		w.pass(10 * time.Minute)
		w.setPodReady(w.pods("driver")[0], corev1.ConditionTrue)
		w.pass(time.Minute)
		w.editNode(p.nodeNames()[0], func(node *corev1.Node) { kube.RemoveTaints(node, hiddenTaint) })

		w.awaitServing("web", 1)
		assert.Equal(t, []int64{1}, p.targets())
	})
}

func TestTheNodesOfAGangThatCantStartAreGivenBackAndTriedAgainLater(t *testing.T) {
	scenario(t, func(w *world) {
		w.withLens()
		p := w.ready("gpu", upToTen)
		require.NoError(t, w.cloud.SetQuota(new(int64(5))))
		w.registerWith(hide)

		w.deploy("train", 8, asking("cpu: 3"))
		w.pass(5 * time.Minute)

		assert.Len(t, p.events("MachineCreated"), 5)
		assert.Empty(t, p.machines())
		w.pass(8 * time.Hour)
		assert.Len(t, p.events("ScaleOutBackedOff"), 5, "the pause doubles")

		require.NoError(t, w.cloud.SetQuota(nil))
		w.registerWith(func(*corev1.Node) {})
		w.pass(9 * time.Hour)
		assert.Equal(t, 8, w.servingPods("train"))
	})
}

func TestAGangKeepsItsFirstNodesWhileItsLastIsSlow(t *testing.T) {
	scenario(t, func(w *world) {
		w.withLens()
		p := w.ready("gpu", upToTen)
		slow, registered := corev1.Taint{Key: "installing", Effect: corev1.TaintEffectNoSchedule}, 0
		w.registerWith(func(node *corev1.Node) {
			if hide(node); registered == 0 {
				node.Spec.Taints = append(node.Spec.Taints, slow)
			}
			registered++
		})

		w.deploy("train", 4, asking("cpu: 3"))
		w.pass(10 * time.Minute)
		for _, taint := range []corev1.Taint{slow, hiddenTaint} {
			for _, name := range p.nodeNames() {
				w.editNode(name, func(node *corev1.Node) { kube.RemoveTaints(node, taint) })
			}
			w.pass(10 * time.Second)
		}

		assert.Equal(t, 4, w.servingPods("train"))
		assert.Equal(t, []int64{4}, p.targets())
	})
}

func TestABrakedZoneIsPassedOver(t *testing.T) {
	scenario(t, func(w *world) {
		dead, beside := w.ready("a", "zone: north, autoscaling: {min_node_count: 3, max_node_count: 10}"), w.ready("b", "zone: north, "+upToTen)
		other := w.ready("c", "zone: south, "+upToTen)
		_, err := w.cloud.StartOutage(w.Context(), "north", time.Hour)
		require.NoError(t, err)
		dead.await("RepairBraked")

		w.deploy("web", 3, asking("cpu: 3"))

		assert.Equal(t, []int64{3}, other.targets())
		assert.Contains(t, group.Describe(other.await("TargetChanged").Event), "not a: so many of its nodes are down that repairs are braked; not b: repairs are braked in its zone")
		w.awaitServing("web", 3)
		assert.Empty(t, append(dead.targets(), beside.targets()...))
	})
}

func TestAGroupWhoseNewNodesFailIsPassedOverAndStopsTrying(t *testing.T) {
	for name, breakIt := range map[string]func(*pool){
		"they never join": func(p *pool) {
			_, err := p.cloud.StartOutage(p.Context(), "north", 24*time.Hour)
			require.NoError(p, err)
		},
		"the provider fails": func(p *pool) { p.refuse(context.DeadlineExceeded) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				failing, other := w.ready("a", "zone: north, "+upToTen), w.ready("b", "zone: south, "+upToTen)
				failing.useOnce()
				breakIt(failing)

				w.deploy("web", 2, asking("cpu: 3"))
				w.pass(20 * time.Minute)

				assert.Equal(t, 2, w.servingPods("web"))
				assert.Equal(t, []int64{1, 0, 1, 0}, failing.targets(), "the two groups share the pods, as they differ only in their zones")
				w.deploy("web", 3, asking("cpu: 3"))
				assert.Equal(t, 3, other.state().Target())
			})
		})
	}
}

func TestTheOnlyGroupIsTriedAlthoughItsNodesFail(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		p.useOnce()
		p.refuse(context.DeadlineExceeded)
		w.deploy("web", 1)
		w.pass(time.Hour)

		w.cloud.onCreate(nil)

		w.awaitServing("web", 1)
		assert.Equal(t, []int64{1, 0, 1}, p.targets())
	})
}

func TestAFailingGroupAtItsMaximumKeepsThePlacesThatPodsWaitFor(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "zone: north, autoscaling: {max_node_count: 1}, strategy: {min_ready: 5m, max_surge: 0, max_unavailable: 1}")
		w.deploy("held", 1, asking("cpu: 3"))
		w.budget("held", 0)
		w.awaitServing("held", 1)
		w.deploy("waiting", 1, asking("cpu: 3"))

		_, err := w.cloud.StartOutage(w.Context(), "north", time.Hour)
		require.NoError(t, err)
		p.await("DrainBlocked")
		w.pass(time.Minute)

		assert.Equal(t, []int64{1}, p.targets())
	})
}

func TestANodeThatStartsAfterAFailedOneStaysWhileTheLogIsBehind(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		_, err := w.cloud.StartOutage(w.Context(), "", 16*time.Minute)
		require.NoError(t, err)
		w.deploy("web", 1)
		p.await("NodeDeleted")
		w.kill("observer")

		w.awaitServing("web", 1)
		w.pass(time.Minute)

		assert.Len(t, p.events("NodeFailed"), 1)
		assert.Equal(t, []int64{1}, p.targets())
	})
}

func TestOneFailedNodeOfManySendsNoPodElsewhere(t *testing.T) {
	scenario(t, func(w *world) {
		first, second := w.ready("a", upToTen), w.ready("b", upToTen)
		first.useOnce()
		w.deploy("web", 5, asking("cpu: 3"))
		w.pass(10 * time.Second)
		n := first.state().Nodes[0]

		require.NoError(t, w.cloud.Provider.Delete(w.Context(), n.Name))

		w.awaitServing("web", 5)
		assert.LessOrEqual(t, second.state().Target(), 1)
	})
}
