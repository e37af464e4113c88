package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

func (w *world) attach(volume, node string) {
	w.cluster.PutClaim(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: volume},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume},
	})
	w.cluster.PutAttachment(&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume},
		Spec:       storagev1.VolumeAttachmentSpec{NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}},
		Status:     storagev1.VolumeAttachmentStatus{Attached: true},
	})
}

func mounts(volume string) string {
	return "volumes: [{name: data, persistentVolumeClaim: {claimName: " + volume + "}}]"
}

// drainTime is how long the group's first drain took.
func (p *pool) drainTime() time.Duration {
	return p.await("NodeDrained").at.Sub(p.await("DrainStarted").at)
}

func TestDeletingAGroupHonoursBudgetsUntilItIsForced(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.deploy("shop", 3)
		w.budget("shop", 1)
		web.delete(false)
		assert.Contains(w, web.waitsFor("DrainBlocked"), "default/shop")
		w.pass(time.Hour)
		assert.Equal(w, 2, w.servingPods("shop"))
		assert.Len(w, web.machines(), 2)

		web.delete(true)
		web.converge()
		assert.True(w, web.state().Deleted)
	})
}

func TestAMachineLivesUntilItsVolumesDetachOrTheBoundPasses(t *testing.T) {
	for name, detachAfter := range map[string]time.Duration{"detaches": time.Minute, "never does": 0} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				db := w.ready("db", "fixed_node_count: 1")
				w.deploy("db", 1, mounts("disk"))
				w.attach("disk", db.nodeNames()[0])
				db.delete(false)
				w.pass(podStopTime + time.Minute)
				assert.Equal(w, "volume disk is still attached", db.waitsFor("NodeDraining"))
				assert.Len(w, db.machines(), 1)

				if detachAfter == 0 {
					assert.Equal(w, podStopTime+2*time.Minute, db.drainTime())
					assert.Equal(w, "volume disk did not detach within 2m0s", db.await("NodeDrained").GetNodeDrained().GetNote())
				} else {
					w.cluster.DeleteAttachment("disk")
					assert.Equal(w, podStopTime+detachAfter, db.drainTime())
				}
				db.converge()
			})
		})
	}
}

func TestADrainWaitsForNoDaemonSetNorItsVolume(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.daemonSet("agent", mounts("logs"))
		w.attach("logs", web.nodeNames()[0])
		web.delete(false)
		assert.Zero(w, web.drainTime())
		assert.Zero(w, w.network.evictions.Load())
	})
}

func TestMirrorPodsAndFinishedPodsHoldNothing(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.kubectl(`{apiVersion: v1, kind: Pod, metadata: {name: static, labels: {app: static}}, spec: {containers: [{name: main, image: app}]}}`)
		w.kubectl(`{apiVersion: v1, kind: Pod, metadata: {name: job, labels: {app: job}}, spec: {containers: [{name: main, image: app}]}}`)
		w.editPod(w.pods("static")[0], func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })
		w.editPod(w.pods("job")[0], func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
		web.delete(false)
		assert.Zero(w, web.drainTime())
		assert.Zero(w, w.network.evictions.Load())
	})
}

func TestAKilledDrainerKeepsTheFirstDeadline(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, strategy: {drain_timeout: 10m}")
		w.deploy("db", 1, "terminationGracePeriodSeconds: 3600")
		w.budget("db", 0)
		web.roll()
		started := web.await("DrainStarted").at
		w.pass(7 * time.Minute)
		w.restart("drainer")
		assert.Zero(w, w.network.podDeletes.Load())

		timedOut := web.await("DrainTimedOut")
		assert.Equal(w, 10*time.Minute, timedOut.at.Sub(started))
		assert.True(w, timedOut.GetDrainTimedOut().GetDeletesPods())
		web.converge()
		assert.EqualValues(w, 1, w.network.podDeletes.Load())
	})
}

func TestUnderHaltATimeoutDeletesNoPod(t *testing.T) {
	const spec = "fixed_node_count: 1, strategy: {drain_timeout: 10m, on_drain_timeout: HALT}"
	scenario(t, func(w *world) {
		web := w.ready("web", spec)
		w.deploy("db", 1)
		w.budget("db", 0)
		pod := w.pods("db")[0]

		web.roll()
		assert.Contains(w, web.waitsFor("RolloutHalted"), pod.Name+" is held by disruption budget default/db")
		w.pass(time.Hour)
		assert.False(w, w.node(pod.Spec.NodeName).Spec.Unschedulable)

		web.delete(false)
		w.pass(time.Hour)
		assert.Contains(w, web.waitsFor("DrainBlocked"), pod.Name)
		assert.Zero(w, w.network.podDeletes.Load())

		web.apply("fixed_node_count: 1, strategy: {drain_timeout: 10m}")
		web.converge()
	})
}

func TestDoNotDisruptHoldsADrainUntilItIsRemoved(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("training", 1)
		pod := w.pods("training")[0]
		w.editPod(pod, func(pod *corev1.Pod) { pod.Annotations = map[string]string{pods.AnnotationDoNotDisrupt: "true"} })
		web.roll()
		assert.Contains(w, web.waitsFor("DrainBlocked"), pod.Name+" is annotated karpenter.sh/do-not-disrupt")
		w.pass(time.Hour)
		assert.Zero(w, w.network.evictions.Load())

		w.editPod(pod, func(pod *corev1.Pod) { pod.Annotations = nil })
		web.converge()
	})
}

func TestSystemCriticalPodsGoLast(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("dns", 1, "priorityClassName: system-cluster-critical", evictAtOnce)
		w.deploy("shop", 1, evictAtOnce)
		web.delete(false)
		w.pass(podStopTime - time.Second)
		assert.Equal(w, []int{0, 1}, []int{w.servingPods("shop"), w.servingPods("dns")})
		assert.Equal(w, 2*podStopTime, web.drainTime())
	})
}

func TestAStuckPodHoldsADrainForFiveMinutesPastItsDeadline(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("shop", 1)
		w.editPod(w.pods("shop")[0], func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/never"} })
		web.delete(false)
		assert.InDelta(w, (5*time.Minute + 15*time.Second).Seconds(), web.drainTime().Seconds(), 15)
	})
}

func TestPodsThatTolerateTheCordonDoNotKeepADrainGoingForEver(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("anywhere", 2, "tolerations: [{operator: Exists}]")
		web.delete(false)
		assert.Less(w, web.drainTime(), time.Minute)
		web.converge()
	})
}

func TestTheMachineOfAnUnreachableNodeGoesBeforeItsPods(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 1")
		w.deploy("db", 1, mounts("disk"), "terminationGracePeriodSeconds: 0")
		pod := w.pods("db")[0]
		w.attach("disk", pod.Spec.NodeName)
		w.setCondition(pod.Spec.NodeName, corev1.NodeReady, corev1.ConditionUnknown)
		w.cloud.down.Store(true)

		db.delete(false)
		assert.Zero(w, db.drainTime())
		assert.Contains(w, db.waitsFor("NodeStalled"), "its machine can't be deleted: connection refused")
		w.pass(time.Hour)
		left, err := w.cluster.ListPods(w.Context(), pod.Spec.NodeName)
		require.NoError(w, err)
		assert.Len(w, left, 1, "the pod may still be running")

		w.cloud.down.Store(false)
		db.converge()
	})
}

func TestAPodWithTwoBudgetsIsReported(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("shop", 1)
		w.budget("shop", 1)
		w.kubectl(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 1, selector: {}}}`)
		web.delete(false)
		assert.Regexp(w, "pod default/shop-.* can't be evicted: .*more than one", web.waitsFor("DrainBlocked"))
	})
}

func TestADrainEvictsNothingBeforeItsCordon(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("shop", 1)
		w.network.down.Store(true)
		web.delete(false)
		assert.Equal(w, "its Node can't be cordoned: connection refused; Drover keeps trying; if it lasts, check the cluster and the drainer's permissions", web.waitsFor("DrainBlocked"))
		assert.Zero(w, w.network.evictions.Load())
		w.network.down.Store(false)
		web.converge()
	})
}
