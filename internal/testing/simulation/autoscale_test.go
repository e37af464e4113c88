package simulation

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	upToTen    = "autoscaling: {max_node_count: 10}"
	oneGPU     = "resources: {platform: gpu-h100-sxm, preset: 1gpu-16vcpu-200gb}"
	scaleDelay = 10 * time.Minute
)

func asking(requests string) string {
	return "containers: [{name: main, image: app, resources: {requests: {" + requests + "}}}]"
}

const askingForAGPU = "containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]"

func preferring(name string) string {
	return fmt.Sprintf("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: "+
		"[{weight: 50, preference: {matchExpressions: [{key: %s, operator: In, values: [%s]}]}}]}}", kube.LabelGroup, name)
}

// targets lists the sizes that the autoscaler has chosen.
func (p *pool) targets() []int64 {
	var sizes []int64
	for _, change := range p.events("TargetChanged") {
		sizes = append(sizes, change.GetTargetChanged().GetTo())
	}
	return sizes
}

func (w *world) awaitServing(app string, count int) {
	w.Helper()
	w.until(fmt.Sprint(count, " pods of ", app, " serve"), func() bool { return w.servingPods(app) == count })
}

// told returns the Events of an app's first pod.
func (w *world) told(app string) []string {
	var messages []string
	for _, event := range w.cluster.Events(w.pods(app)[0]) {
		messages = append(messages, event.Reason+": "+event.Message)
	}
	return messages
}

// refuse has the provider fail the creates of a group.
func (p *pool) refuse(err error) {
	p.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		if request.Tags.GroupID == p.id {
			return provider.Machine{}, err
		}
		return p.cloud.Provider.Create(ctx, request)
	})
}

// registerWith changes each new Node before anybody sees it.
func (w *world) registerWith(edit func(*corev1.Node)) { w.kubelets.edit.Store(&edit) }

func TestAGroupAtZeroScalesOutAfterARestartForAPodThatSelectsItsLabels(t *testing.T) {
	scenario(t, func(w *world) {
		blue := w.ready("blue", upToTen+", template: {metadata: {labels: {team: blue}}}")
		red := w.ready("red", upToTen+", template: {metadata: {labels: {team: red}}}")
		w.stopDrover()
		w.deploy("web", 1, "nodeSelector: {team: red, kubernetes.io/os: linux}")

		w.startDrover(w.log)

		change := red.events("TargetChanged")[0].GetTargetChanged()
		assert.Equal(t, []string{"default/" + w.pods("web")[0].Name}, change.GetPods())
		w.awaitServing("web", 1)
		assert.Equal(t, []int64{1}, red.targets())
		assert.Empty(t, blue.targets())
		assert.Equal(t, []string{"TriggeredScaleUp: group red grows from 0 to 1 for this pod; not blue: a node lacks the label team=red"}, w.told("web"))
	})
}

func TestPodsThatTrickleInGetJustTheNodesThatTheyNeed(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {max_node_count: 200}")
		began := time.Now()

		for replicas := 1; replicas < 500; replicas += 37 {
			w.deploy("web", replicas, asking("cpu: 800m"))
			require.Equal(t, (replicas+4)/5, p.state().Target())
			w.restart("autoscaler")
		}
		w.deploy("web", 500, asking("cpu: 800m"))

		w.awaitServing("web", 500)
		p.converge()
		assert.Len(t, p.events("NodeRequested"), 100)
		assert.Len(t, p.events("CapacityMeasured"), 1)
		assert.WithinDuration(t, began, p.events("TargetChanged")[0].at, 0)
	})
}

func TestNoNodeIsOrderedTwiceWhileAServiceIsAway(t *testing.T) {
	for _, service := range []string{"scheduler", "provisioner", "observer"} {
		t.Run(service, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", upToTen)
				w.kill(service)
				w.deploy("web", 2, asking("cpu: 3"))
				w.pass(5 * time.Minute)
				w.deploy("web", 3, asking("cpu: 3"))
				w.start(service)

				w.awaitServing("web", 3)
				assert.Len(t, p.events("NodeRequested"), 3)
			})
		})
	}
}

func TestGrowingInARolloutOrdersOneNodeEvenIfTheSchedulerIsSlow(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		w.deploy("web", 2, asking("cpu: 3"))
		w.awaitServing("web", 2)
		p.roll()
		w.pass(time.Second)
		w.kill("scheduler")

		w.deploy("web", 4, asking("cpu: 3"))

		assert.Equal(t, 3, p.state().Target(), "the surge node takes one pod")
		w.start("scheduler")
		w.until("the rollout ends", func() bool { return !p.state().Reconciling && w.servingPods("web") == 4 })
		assert.Equal(t, int64(4), slices.Max(p.targets()))
	})
}

func TestANodeThatIsReadyBeforeItsGPUsGetsNoSecond(t *testing.T) {
	for name, template := range map[string]string{"with drivers": oneGPU + ", gpu_settings: {drivers_preset: cuda12.8}", "left to an operator": oneGPU} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("gpu", upToTen+", template: {"+template+"}")
				w.registerWith(func(node *corev1.Node) { delete(node.Status.Allocatable, group.GPUResource) })

				// The second node comes when the size of the first is known.
				for replicas := 1; replicas <= 2; replicas++ {
					w.deploy("train", replicas, askingForAGPU)
					w.pass(bootTime + time.Minute)
					require.Len(t, p.nodes(), replicas)
					require.Equal(t, replicas-1, w.servingPods("train"))
					for _, name := range p.nodeNames() {
						w.editNode(name, func(node *corev1.Node) { node.Status.Allocatable[group.GPUResource] = resource.MustParse("1") })
					}
					w.awaitServing("train", replicas)
				}

				assert.Equal(t, []int64{1, 2}, p.targets())
				assert.Len(t, p.events("CapacityMeasured"), 1)
			})
		})
	}
}

func TestANodeWithATaintThatWillGoGetsNoSecond(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen+", template: {startup_taints: [{key: network, effect: NO_SCHEDULE}]}")
		undeclared := corev1.Taint{Key: "agent", Effect: corev1.TaintEffectNoSchedule}
		w.registerWith(func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, undeclared) })

		w.deploy("web", 1)
		p.converge()
		w.pass(time.Minute)
		w.editNode(p.nodeNames()[0], func(node *corev1.Node) { kube.RemoveTaints(node, undeclared) })

		w.awaitServing("web", 1)
		assert.Equal(t, []int64{1}, p.targets())
	})
}

func TestPodsWaitOnlyBrieflyForANodeThatHasFailed(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {min_node_count: 1, max_node_count: 10}")
		w.setCondition(p.nodeNames()[0], corev1.NodeReady, corev1.ConditionUnknown)

		w.deploy("web", 1)
		w.pass(time.Minute)
		assert.Empty(t, p.targets())
		w.pass(time.Minute)
		assert.Equal(t, []int64{2}, p.targets())
	})
}

func TestADaemonSetsOverheadIsCountedAndNodesDontChurn(t *testing.T) {
	for name, daemon := range map[string][]string{
		"limits only":          {"containers: [{name: main, image: agent, resources: {limits: {cpu: 1}}}]", "tolerations: [{key: team}]"},
		"tolerates everything": {asking("cpu: 1"), "tolerations: [{operator: Exists}]"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", upToTen+", template: {taints: [{key: team, effect: NO_SCHEDULE}]}")
				w.daemonSet("agent", daemon...)

				w.deploy("large", 1, asking("cpu: 3500m"), "tolerations: [{key: team}]")
				assert.Empty(t, p.targets())
				w.deploy("web", 4, asking("cpu: 2"), "tolerations: [{key: team}]")
				assert.Equal(t, 4, p.state().Target())

				w.pass(2 * time.Hour)
				assert.Equal(t, 4, w.servingPods("web"))
				assert.Len(t, p.events("NodeRequested"), 4)
				assert.Empty(t, p.events("NodeRetired"))
				assert.Contains(t, w.told("large")[0], "a node offers 3 cpu after DaemonSets, and the pod asks for 3500m")
			})
		})
	}
}

func TestOneNodeIsTriedForAPodThatIsSlightlyTooLarge(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		w.registerWith(func(node *corev1.Node) { node.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("15Gi") })

		w.deploy("web", 1, asking("memory: 15500Mi"))
		w.pass(20 * time.Minute)

		assert.Equal(t, []string{
			"TriggeredScaleUp: group web grows from 0 to 1 for this pod",
			"NotTriggerScaleUp: no group can grow for this pod; not web: a node offers 15Gi memory, and the pod asks for 15500Mi",
			"NotTriggerScaleUp: no group can grow for this pod; not web: node " + p.await("NodeRequested").GetNode() + " did not help the pod " +
				"(a node offers 15Gi memory, and the pod asks for 15500Mi), and the scheduler says: 0/1 nodes are available: 1 Insufficient memory",
		}, w.told("web"))
		w.restart("autoscaler")
		w.pass(time.Hour)
		assert.Equal(t, []int64{1, 0}, p.targets())
		assert.Len(t, p.events("CapacityMeasured"), 1)
	})
}

func TestOneBrokenGPUDoesntShrinkTheTemplate(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("gpu", "autoscaling: {min_node_count: 1, max_node_count: 2}, template: {resources: {platform: gpu-h100-sxm, preset: 8gpu-128vcpu-1600gb}}")
		w.pass(time.Hour)
		w.editNode(p.nodeNames()[0], func(node *corev1.Node) { node.Status.Allocatable[group.GPUResource] = resource.MustParse("7") })

		w.deploy("train", 1, "containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 8}}}]")

		w.awaitServing("train", 1)
		assert.Len(t, p.events("CapacityMeasured"), 1)
	})
}

func TestTheNextGroupScalesAtOnceWhenThePreferredIsOutOfStock(t *testing.T) {
	scenario(t, func(w *world) {
		spot, steady := w.ready("spot", upToTen), w.ready("steady", upToTen)
		spot.refuse(provider.ErrNoCapacity)
		began := time.Now()

		w.deploy("web", 3, asking("cpu: 3"), preferring("spot"))

		assert.Equal(t, 3, steady.state().Target())
		assert.Zero(t, spot.state().Target())
		changes := steady.events("TargetChanged")
		assert.WithinDuration(t, began, changes[len(changes)-1].at, 0)
		assert.Contains(t, group.Describe(changes[0].Event), "not spot: it is out of stock")
		w.awaitServing("web", 3)
		spot.converge()

		w.cloud.onCreate(nil)
		w.pass(5 * time.Minute)
		w.deploy("web", 4, asking("cpu: 3"), preferring("spot"))
		assert.Equal(t, 1, spot.state().Target())
	})
}

func TestAQuotaLeavesAGroupTheMachinesThatItGot(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {max_node_count: 200}")
		require.NoError(t, w.cloud.SetQuota(new(int64(30))))

		w.deploy("web", 100, asking("cpu: 3"))

		p.converge()
		assert.Equal(t, 30, p.state().Target())
		assert.Len(t, p.events("MachineCreated"), 30)
		require.NoError(t, w.cloud.SetQuota(nil))
		w.awaitServing("web", 100)
		assert.Len(t, p.events("MachineCreated"), 100)
	})
}

func TestARolloutWithoutStockDoesntShrinkTheGroup(t *testing.T) {
	for _, strategy := range []string{"max_surge: 1", "max_surge: 0, max_unavailable: 1"} {
		t.Run(strategy, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "autoscaling: {max_node_count: 10, initial_node_count: 4, mode: ONLY_SCALE_OUT}, strategy: {"+strategy+"}")
				p.refuse(provider.ErrQuota)

				p.roll()
				w.pass(time.Hour)

				assert.NotEmpty(t, p.events("MachineFailed"))
				assert.Empty(t, p.targets())
				assert.GreaterOrEqual(t, len(p.nodes()), 3)
			})
		})
	}
}

func TestAGroupThatCantBeFilledToItsMinimumHoldsNoPod(t *testing.T) {
	scenario(t, func(w *world) {
		spot, steady := w.ready("spot", upToTen), w.ready("steady", upToTen)
		spot.refuse(provider.ErrQuota)
		spot.apply("autoscaling: {min_node_count: 2, max_node_count: 10}")

		w.deploy("web", 1, preferring("spot"))

		assert.Equal(t, []int64{1}, steady.targets())
		assert.Equal(t, 2, spot.state().Target())
	})
}

func TestAPodIsToldWhyEachGroupCantGrowAndOnlyOnce(t *testing.T) {
	scenario(t, func(w *world) {
		w.ready("fixed", "fixed_node_count: 0")
		w.ready("full", "autoscaling: {max_node_count: 0}")
		w.ready("held", "autoscaling: {max_node_count: 3, mode: OFF}")
		w.ready("owned", upToTen+", project: research")
		broken := w.ready("broken", upToTen)
		broken.refuse(provider.ErrInvalid)

		w.deploy("web", 1, "tolerations: [{key: drover.dev/project, operator: Exists}]")
		for replicas := range 5 {
			w.deploy("churn", replicas, "nodeSelector: {no: where}")
		}

		assert.Equal(t, []string{
			"NotTriggerScaleUp: no group can grow for this pod; not broken: it is halted, and has no revision that works; " +
				"not fixed: it has a fixed size; not full: it is at its maximum size; not held: its autoscaling is off; " +
				"not owned: it belongs to project research, which doesn't share it with the pod's namespace",
		}, w.told("web"))
		assert.Equal(t, []int64{1}, broken.targets())
	})
}

func TestASoleTenantGroupGrowsForItsOwnersAndTheSystem(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("owned", upToTen+", project: research")
		run := func(namespace, name string, fields ...string) {
			w.kubectl(fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: %s}, spec: {%s}}",
				name, namespace, podTemplate(name, append(fields, asking("cpu: 3")))))
		}
		const tolerating = "tolerations: [{key: drover.dev/project, value: research}]"

		run("research", "intolerant")
		run("sales", "stranger", tolerating)
		assert.Empty(t, p.targets())
		run("research", "owner", tolerating, "nodeSelector: {drover.dev/project: research}")
		run("kube-system", "dns", tolerating)

		w.awaitServing("owner", 1)
		w.awaitServing("dns", 1)
		assert.Equal(t, []int64{1, 2}, p.targets())
	})
}

func TestSpareNodesAreKeptReady(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {max_node_count: 10, spare_node_count: 2}")
		p.converge()
		assert.Equal(t, v1.TargetChanged_SPARES_MISSING, p.await("TargetChanged").GetTargetChanged().GetReason())

		w.deploy("web", 1, asking("cpu: 3"))
		assert.Equal(t, 1, w.servingPods("web"))
		w.pass(time.Hour)
		w.deploy("web", 0, asking("cpu: 3"))
		w.pass(time.Hour)

		assert.Equal(t, []int64{2, 3, 2}, p.targets())
	})
}

func TestScalingGoesOnWhileEventsCantBeWritten(t *testing.T) {
	scenario(t, func(w *world) {
		w.ready("web", upToTen)
		w.network.refusesEvents.Store(true)

		w.deploy("huge", 1, asking("cpu: 64"))
		w.deploy("web", 1)

		w.awaitServing("web", 1)
		assert.Empty(t, w.told("huge"))
		w.network.refusesEvents.Store(false)
		w.pass(2 * time.Minute)
		assert.Len(t, w.told("huge"), 1)
	})
}
