package simulation

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// podOn is the manifest of a pod on a node. Metadata adds fields to its own.
func podOn(node, name, metadata string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}, %s}, spec: {nodeName: %s, containers: [{name: main, image: app}]}}", name, metadata, node)
}

func (w *world) runOn(node, name, metadata string) *corev1.Pod {
	w.kubectl(podOn(node, name, metadata))
	return w.pods(name)[0]
}

const ofAJob = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: train, controller: true}]"

func TestWorkHoldsADrainUntilItEnds(t *testing.T) {
	finish := func(w *world, _ *pool, pod *corev1.Pod) {
		w.editPod(pod, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
	}
	for name, c := range map[string]struct {
		metadata, says string
		end            func(*world, *pool, *corev1.Pod)
	}{
		"a Job":      {ofAJob, "is a running Job's", finish},
		"a lone pod": {"", "is without a controller", finish},
		"safe-to-evict": {ofAJob, "is a running Job's", func(w *world, _ *pool, pod *corev1.Pod) {
			w.editPod(pod, func(pod *corev1.Pod) {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, pods.AnnotationSafeToEvict, "true")
			})
		}},
		"a timeout": {ofAJob, "is a running Job's", func(_ *world, p *pool, _ *corev1.Pod) {
			p.apply("fixed_node_count: 3, strategy: {drain_timeout: 1m}, " + bigger)
		}},
		"a duration": {ofAJob + `, annotations: {karpenter.sh/do-not-disrupt: 2h, cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}`, "do-not-disrupt until", nil},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 3")
				held := web.oldestFirst()[0]
				pod := w.runOn(held, "train", c.metadata)
				assert.Contains(w, web.plan("fixed_node_count: 3, "+bigger).GetForecast().String(), "default/train")
				web.apply("fixed_node_count: 3, " + bigger)
				w.pass(time.Hour)
				require.Equal(w, 1, w.servingPods("train"), "work: the pod is evicted")
				assert.Len(w, web.events("NodeDeleted"), 2, "the nodes that nothing holds go first")
				assert.Contains(w, web.waitsFor(group.WaitDrainBlocked), c.says)
				web.tells(held, "*waits for its drain to be unblocked (pod default/train *"+c.says)
				assert.Contains(w, eventReasons(w.cluster.Events(w.node(held))), "Draining")
				if c.end != nil {
					assert.Contains(w, eventReasons(w.cluster.Events(pod)), "DrainBlocked")
					c.end(w, web, pod)
				}
				web.converge()
			})
		})
	}
}

func TestDoNotDisruptOnANodeKeepsItsDrainFromStarting(t *testing.T) {
	for _, value := range []string{"true", "2h"} {
		t.Run(value, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				node := web.oldestFirst()[0]
				w.editNode(node, func(node *corev1.Node) {
					metav1.SetMetaDataAnnotation(&node.ObjectMeta, pods.AnnotationDoNotDisrupt, value)
				})
				web.roll()
				w.pass(time.Hour)
				web.waitsFor(group.WaitDoNotDisrupt)
				assert.False(w, w.node(node).Spec.Unschedulable)
				assert.Len(w, web.events("NodeDeleted"), 1)
				if value == "true" {
					w.editNode(node, func(node *corev1.Node) { delete(node.Annotations, pods.AnnotationDoNotDisrupt) })
				}
				web.converge()
			})
		})
	}
}

func TestARepairDeletesAHealthyPodOnlyAfterATimeoutThatAUserSet(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 3, auto_repair: {conditions: [{type: KernelDeadlock, status: True, timeout: 1m}]"
		web := w.ready("web", spec+"}")
		w.deploy("db", 1)
		w.budget("db", 0)
		first := w.pods("db")[0]
		w.setCondition(first.Spec.NodeName, deadlock, corev1.ConditionTrue)
		w.pass(2 * time.Hour)
		require.Equal(w, first.UID, w.pods("db")[0].UID, "budgets: a repair deletes a ready pod")
		assert.Contains(w, eventReasons(w.cluster.Events(w.node(first.Spec.NodeName))), "Repairing")

		setAt := time.Now()
		web.apply(spec + ", drain_timeout: 20m}")
		assert.Equal(w, 20*time.Minute, web.await("DrainTimedOut").at.Sub(setAt))
		web.converge()
	})
}

func TestLoadBalancersGetTimeToDropAnEmptyNode(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.cluster.PutService(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "edge"}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}})
		forecast := web.plan("fixed_node_count: 1").GetForecast()
		web.apply("fixed_node_count: 1")
		assert.Contains(w, w.node(web.await("DrainStarted").GetNode()).Labels, corev1.LabelNodeExcludeBalancers)
		assert.Equal(w, time.Minute, web.drainTime())
		assert.GreaterOrEqual(w, forecast.GetDuration().AsDuration(), time.Minute)
	})
}

func TestAnEmptyNodeOfAnAutoscaledGroupGoesBesideABlockedDrain(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "autoscaling: {min_node_count: %d, max_node_count: 5, scale_in_delay: 1m}, strategy: {drain_timeout: 24h}, template: {max_pods: %d}"
		web := w.ready("web", fmt.Sprintf(spec, 4, 100))
		w.runOn(web.oldestFirst()[0], "train", ofAJob)
		web.apply(fmt.Sprintf(spec, 4, 101))
		web.await("DrainBlocked")
		web.apply(fmt.Sprintf(spec, 1, 101))
		w.pass(time.Hour)
		assert.Len(w, web.machines(), 2, "the held node, and the one that is to take over from it")
	})
}

const noSurge = "strategy: {max_surge: 0, max_unavailable: 1, on_failure: ROLL_BACK}"

func TestWithoutASurgeTheOtherPodsStayWhileAJobHoldsTheirNode(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, "+noSurge)
		w.deploy("shop", 2, oneToANode)
		jobs := []*corev1.Pod{w.runOn(web.nodeNames()[0], "train", ofAJob), w.runOn(web.nodeNames()[1], "test", ofAJob)}
		forecast := web.plan("fixed_node_count: 2, " + noSurge + ", " + bigger).GetForecast()
		assert.Equal(w, v1.Forecast_WAITS, forecast.GetOutcome(), "no pod is moved, so none lacks room")
		require.Len(w, forecast.GetBlockers(), 1)
		assert.Equal(w, v1.Blocker_JOB, forecast.GetBlockers()[0].GetKind())
		web.roll()
		w.pass(time.Hour)
		assert.Equal(w, 2, w.servingPods("shop"))
		for _, pod := range jobs {
			w.editPod(pod, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
		}
		web.converge()
	})
}

func TestTheOtherPodsStayWhileAJobHoldsARestart(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, maintenance: {policy: RESTART_IN_PLACE}")
		w.deploy("shop", 2, oneToANode)
		job := w.runOn(web.newest(), "train", ofAJob)
		web.maintain(web.newest())
		w.pass(time.Hour)
		assert.Equal(w, 2, w.servingPods("shop"))
		w.editPod(job, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
		web.await("NodeRestarted")
	})
}

func TestBrokenPodsLeaveABadNodeThatAJobHolds(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, "+noSurge)
		w.deploy("shop", 3, oneToANode, failsOnIt)
		web.apply("fixed_node_count: 3, " + noSurge + ", " + badImage)
		web.await("NodeDrained")
		w.pass(3 * time.Minute)
		w.runOn(web.newest(), "train", ofAJob)
		w.ready("other", "fixed_node_count: 1")
		w.pass(time.Hour)
		assert.Equal(w, 3, w.servingPods("shop"))
	})
}

func TestAReleasedPodGoesBesideAHoldThatBeganLater(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, "+noSurge)
		w.deploy("solo", 1)
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: web.newest()}))
		w.pass(time.Minute)
		w.runOn(web.newest(), "train", ofAJob)
		w.ready("other", "fixed_node_count: 1")
		w.pass(time.Hour)
		assert.Len(w, w.pods("solo"), 1)
	})
}

func TestAPodThatFailsWhileAJobKeepsItInPlaceRollsNothingBack(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, "+noSurge)
		w.deploy("shop", 1)
		pod := w.pods("shop")[0]
		w.runOn(pod.Spec.NodeName, "train", ofAJob)
		web.apply("fixed_node_count: 3, " + noSurge + ", " + bigger)
		w.pass(time.Hour)
		require.Len(w, web.events("NodeRetired"), 3)
		w.setPodReady(pod, corev1.ConditionFalse)
		w.pass(time.Hour)
		assert.Empty(w, web.events("RolloutHalted"))
	})
}
