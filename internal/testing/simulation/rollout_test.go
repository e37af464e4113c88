package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/code"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestARolloutKeepsItsBudgetsAndMovesEachPodOnce(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 6, strategy: {max_surge: 2}")
		w.deploy("shop", 18)
		w.budget("shop", 2)
		old := web.nodeNames()

		web.roll()
		w.until("the rollout ends", func() bool {
			require.LessOrEqual(w, len(web.machines()), 8)
			require.GreaterOrEqual(w, web.status().GetReadyNodeCount(), int64(6))
			require.GreaterOrEqual(w, w.servingPods("shop"), 16)
			return !web.state().Reconciling
		})
		web.converge()
		assert.NotSubset(w, web.nodeNames(), old[:1])
		assert.EqualValues(w, 18, w.cluster.Evictions())
		assert.Zero(w, w.network.podDeletes.Load())
	})
}

func TestAGroupAtRestWritesNothing(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.editNode(web.nodeNames()[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
		version := web.state().Version
		w.deploy("shop", 5)
		for _, service := range workers {
			w.restart(service)
		}
		w.pass(time.Hour)
		assert.Equal(w, version, web.state().Version)
	})
}

func TestNodesThatBecomeReadyTogetherRetireAsManyTogether(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, strategy: {max_surge: 35%}")
		web.roll()
		web.converge()
		retired := web.events("NodeRetired")
		assert.Equal(w, retired[0].at, retired[1].at)
		assert.Equal(w, bootTime, retired[2].at.Sub(retired[1].at))
	})
}

func TestAFailingGroupBacksOffAlone(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			if request.Tags.GroupID != web.id {
				return provider.Machine{}, fmt.Errorf("%w in this zone", provider.ErrNoCapacity)
			}
			return w.cloud.Provider.Create(ctx, request)
		})
		scarce := w.create("scarce", "fixed_node_count: 10")
		assert.Contains(w, scarce.waitsFor("NoCapacity"), "in this zone")

		started := time.Now()
		web.roll()
		web.converge()
		assert.Equal(w, 3*bootTime, time.Since(started))

		w.pass(10 * time.Minute)
		before := w.cloud.creates.Load()
		w.pass(20 * time.Minute)
		assert.EqualValues(w, 10, w.cloud.creates.Load()-before, "one try in each two minutes")
		assert.Nil(w, scarce.state().Halt)

		w.cloud.onCreate(nil)
		scarce.converge()
	})
}

func TestABlockedUpgradeShowsTheOldVersionAndTheBlocker(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", `version: "1.31", fixed_node_count: 3`)
		w.deploy("db", 1, "nodeSelector: {kubernetes.io/hostname: "+web.nodeNames()[1]+"}")
		w.budget("db", 0)

		web.apply(`version: "1.32", fixed_node_count: 3`)
		assert.Equal(w, "pod default/"+w.pods("db")[0].Name+" is held by disruption budget default/db; give the workload more ready replicas or relax the budget, or set strategy.drain_timeout", web.waitsFor("DrainBlocked"))
		version := web.state().Version
		w.pass(time.Hour)
		assert.Regexp(w, `^1\.31\.`, web.status().GetVersion())
		assert.Equal(w, version, web.state().Version, "a blocker is recorded once")
		assert.Zero(w, w.network.evictions.Load())
		assert.EqualValues(w, 61, w.network.refusedEvictions.Load(), "an operator's webhook sees one a minute")

		w.deploy("db", 1)
		w.budget("db", 1)
		web.converge()
		assert.Regexp(w, `^1\.32\.`, web.status().GetVersion())
	})
}

func TestUndoLiftsOurCordonAndLeavesAnAdministrators(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, strategy: {max_surge: 2}")
		w.deploy("db", 2)
		w.budget("db", 0)
		old := web.nodeNames()
		w.editNode(old[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })

		web.roll()
		web.waitsFor("DrainBlocked")
		assert.True(w, w.node(old[1]).Spec.Unschedulable)
		assert.Contains(w, w.node(old[1]).Labels, corev1.LabelNodeExcludeBalancers)

		web.undo()
		web.waitsFor(group.WaitNodeCordoned)
		w.pass(time.Hour)
		for i, name := range old {
			node := w.node(name)
			assert.Equal(w, i == 0, node.Spec.Unschedulable)
			assert.NotContains(w, node.Labels, corev1.LabelNodeExcludeBalancers)
			assert.NotContains(w, node.Annotations, "drover.dev/cordon")
			assert.Empty(w, node.Spec.Taints)
		}
		assert.Len(w, web.nodeNames(), 3, "a new node stays, since the cordoned one can't stand in for it")

		w.editNode(old[0], func(node *corev1.Node) { node.Spec.Unschedulable = false })
		web.converge()
		assert.Equal(w, old, web.nodeNames())
	})
}

func TestWithoutQuotaARolloutWaitsOrDeletesFirst(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		require.NoError(w, w.cloud.SetQuota(new(int64(3))))
		web.roll()
		assert.Contains(w, web.waitsFor("QuotaExceeded"), "max_unavailable")
		w.pass(time.Hour)
		assert.EqualValues(w, 3, web.status().GetOutdatedNodeCount())
		assert.Nil(w, web.state().Halt)

		web.apply("fixed_node_count: 3, strategy: {max_unavailable: 1}")
		web.converge()
	})
}

func TestNodesThatNeverBecomeReadyHaltTheRolloutWithTheOldOnesServing(t *testing.T) {
	for policy, rollsBack := range map[string]bool{"HALT": false, "ROLL_BACK": true} {
		t.Run(policy, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 3")
				old := web.nodeNames()
				web.apply("fixed_node_count: 3, strategy: {on_failure: " + policy + "}, template: {ready_resources: [nvidia.com/gpu]}")
				halt := web.await("RolloutHalted").GetRolloutHalted().GetHalt()
				assert.Contains(w, halt.GetMessage(), "it does not advertise nvidia.com/gpu after 15m0s")
				assert.Equal(w, rollsBack, halt.GetRollBackTo() == 1)

				w.pass(time.Hour)
				assert.Equal(w, old, web.machines())
				assert.EqualValues(w, 3, web.status().GetReadyNodeCount())
				assert.EqualValues(w, code.Code_FAILED_PRECONDITION, web.status().GetOperation().GetStatus().GetCode())
			})
		})
	}
}

func TestAnInvalidMachineHaltsTheRolloutAtOnce(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.cloud.onCreate(func(context.Context, provider.Request) (provider.Machine, error) {
			return provider.Machine{}, fmt.Errorf("%w: no such subnet \xff", provider.ErrInvalid)
		})
		web.roll()
		assert.Contains(w, web.waitsFor("RolloutHalted"), "no such subnet")
		assert.Len(w, web.events("MachineFailed"), 1)

		w.cloud.onCreate(nil)
		web.must(w.api.ResumeRollout(w.Context(), &v1.ResumeRolloutRequest{Id: web.id}))
		web.converge()
	})
}

func TestANodeIsAvailableOnlyAfterItsStartupTaintsAndMinReady(t *testing.T) {
	scenario(t, func(w *world) {
		started := time.Now()
		web := w.create("web", "fixed_node_count: 1, strategy: {min_ready: 1m}, template: {startup_taints: [{key: cni, effect: NoSchedule}]}")
		assert.Equal(w, "it has the startup taint cni", web.await("NodeNotReady").GetNodeNotReady().GetReason())
		assert.Equal(w, 2*bootTime, web.await("NodeReady").at.Sub(started))

		w.pass(30 * time.Second)
		w.setCondition(web.nodeNames()[0], corev1.NodeReady, corev1.ConditionFalse)
		w.setCondition(web.nodeNames()[0], corev1.NodeReady, corev1.ConditionTrue)
		flapped := time.Now()
		assert.Equal(w, time.Minute, web.await("NodeAvailable").at.Sub(flapped))
	})
}

func TestAnObserverThatIsCutOffFailsNoNode(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.create("web", "fixed_node_count: 1, template: {ready_resources: [nvidia.com/gpu]}")
		w.network.down.Store(true)
		w.pass(time.Hour)
		assert.Empty(w, web.events("NodeFailed"))
		w.network.down.Store(false)
		web.await("NodeFailed")
	})
}

func TestLabelsAndTaintsChangeInPlaceAndKeepWhatOthersPutThere(t *testing.T) {
	scenario(t, func(w *world) {
		const group = "fixed_node_count: 1, strategy: {metadata_updates: IN_PLACE}, "
		web := w.ready("web", group+"template: {metadata: {labels: {a: one, b: one}}, taints: [{key: old, effect: NoSchedule}, {key: gpu, effect: NoSchedule}]}")
		name, foreign := web.nodeNames()[0], corev1.Taint{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}
		w.editNode(name, func(node *corev1.Node) {
			node.Labels["theirs"], node.Spec.Taints = "kept", append(node.Spec.Taints, foreign)
		})

		web.apply(group + "template: {metadata: {labels: {b: two, c: two}}, taints: [{key: new, effect: NoSchedule}, {key: gpu, effect: NoExecute}]}")
		web.converge()
		node := w.node(name)
		assert.NotContains(w, node.Labels, "a")
		assert.Subset(w, node.Labels, map[string]string{"b": "two", "c": "two", "theirs": "kept", kube.LabelGroup: "web"})
		assert.ElementsMatch(w, []corev1.Taint{foreign, {Key: "new", Effect: "NoSchedule"}, {Key: "gpu", Effect: "NoSchedule"}}, node.Spec.Taints)

		web.apply(group)
		web.converge()
		assert.NotContains(w, w.node(name).Labels, "c")
		assert.Equal(w, []corev1.Taint{foreign}, w.node(name).Spec.Taints)
	})
}

func TestAMachineGetsItsLabelsItsTagsAndItsUserData(t *testing.T) {
	const userData = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	scenario(t, func(w *world) {
		asked := make(chan provider.Request, 1)
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			asked <- request
			return w.cloud.Provider.Create(ctx, request)
		})
		web := w.ready("web", "fixed_node_count: 1, zone: north, template: {preemptible: {}, cloud_init_user_data: "+userData+
			", metadata: {labels: {team: shop, node.kubernetes.io/role: dropped}}}")
		request := <-asked
		assert.Equal(w, userData, request.UserData)
		assert.Empty(w, request.Template.GetCloudInitUserData())
		assert.EqualValues(w, 110, request.Template.GetMaxPods())
		assert.Equal(w, provider.Tags{Installation: "test", Cluster: "dev", GroupID: web.id, Revision: 1}, request.Tags)
		assert.Regexp(w, "^[0-9a-f]{20}$", request.Labels["drover.dev/revision-digest"])
		delete(request.Labels, "drover.dev/revision-digest")
		assert.Equal(w, map[string]string{
			"drover.dev/node-group": "web", "drover.dev/node-group-id": web.id, "drover.dev/revision": "1", "drover.dev/preset": "4vcpu-16gb",
			"drover.dev/preemptible": "true", "node.kubernetes.io/instance-type": "cpu-e2", "topology.kubernetes.io/zone": "north", "team": "shop",
		}, request.Labels)

		secret := web.state().Spec.GetTemplate().GetCloudInitUserData()
		web.delete(false)
		web.converge()
		_, err := w.secrets.Get(w.Context(), web.id, secret)
		assert.Error(w, err, "a deleted group's secrets are forgotten")
	})
}

func TestAnEmptiedStatusStoreIsWrittenAgain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.status.Flush()
		assert.EqualValues(w, 2, web.status().GetReadyNodeCount(), "the api answers from its own fold meanwhile")
		w.pass(time.Second)
		web.converge()
	})
}

func TestARolloutSurvivesEveryServiceDyingAgainAndAgain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 5, strategy: {max_surge: 2}")
		w.deploy("shop", 10)
		w.budget("shop", 1)
		web.roll()
		for turn := 0; web.state().Reconciling; turn++ {
			require.Less(w, turn, 1000)
			service := workers[turn%len(workers)]
			w.kill(service)
			w.pass(3 * time.Second)
			w.start(service)
			require.GreaterOrEqual(w, w.servingPods("shop"), 9)
		}
		w.pass(time.Second)
		web.converge()
		assert.Len(w, web.events("MachineCreated"), 10)
	})
}

func TestTheConfiguredThresholdsReachTheScheduler(t *testing.T) {
	scenario(t, func(w *world) {
		w.settings().Rollout = &v1.RolloutThresholds{FailuresToHalt: 1}
		w.restart("scheduler")
		web := w.create("web", "fixed_node_count: 1, template: {ready_resources: [nvidia.com/gpu]}")
		web.await("RolloutHalted")
		assert.Len(w, web.events("NodeFailed"), 1)
	})
}
