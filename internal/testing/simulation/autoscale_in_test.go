package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func startingAt(size int, settings string) string {
	return fmt.Sprintf("autoscaling: {max_node_count: 10, initial_node_count: %d, %s}", size, settings)
}

// unneeded lists the nodes that the autoscaler has named, by change of the target.
func (p *pool) unneeded() [][]string {
	var named [][]string
	for _, change := range p.events("TargetChanged") {
		if nodes := change.GetTargetChanged().GetNodes(); len(nodes) > 0 {
			named = append(named, nodes)
		}
	}
	return named
}

func (p *pool) retiredFor(reason v1.NodeRetired_Reason) []string {
	var nodes []string
	for _, retired := range p.events("NodeRetired") {
		if retired.GetNodeRetired().GetReason() == reason {
			nodes = append(nodes, retired.GetNode())
		}
	}
	return nodes
}

func (w *world) barePod(name, node string) {
	w.Helper()
	w.kubectl(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: {nodeName: %s, %s}}", name, node, asking("cpu: 100m")))
}

func TestALittleUsedNodeGoesAfterItsDelayAndNoSooner(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(2, "scale_in_delay: 20m, scale_in_threshold_percent: 30"))
		w.deploy("web", 2, asking("cpu: 1"))
		w.pass(19 * time.Minute)
		w.deploy("web", 4, asking("cpu: 1"))
		w.deploy("web", 2, asking("cpu: 1"))

		w.pass(19 * time.Minute)
		assert.Empty(t, p.targets())
		w.pass(2 * time.Minute)
		assert.Equal(t, []int64{1}, p.targets())

		w.pass(time.Hour)
		p.converge()
		assert.Equal(t, []int64{1}, p.targets())
		assert.Equal(t, 2, w.servingPods("web"))
		assert.Len(t, p.events("RemovalConfirmed"), 1)
	})
}

func TestAChangeJustBeforeTheDelayEndsDoesNotPutOffTheScaleIn(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(2, "min_node_count: 1"))
		w.restart("autoscaler")
		w.pass(scaleDelay - time.Millisecond)
		require.NoError(t, w.cluster.UpdateNode(p.newest(), func(node *corev1.Node) { node.Labels["changed"] = "now" }))
		w.settle()
		require.Empty(t, p.targets())

		w.pass(2 * time.Millisecond)
		assert.Equal(t, []int64{1}, p.targets())
	})
}

func TestARestartBeginsTheDelayAgain(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(3, "min_node_count: 1"))
		w.pass(scaleDelay - time.Minute)

		w.restart("autoscaler")

		w.pass(scaleDelay - time.Minute)
		assert.Empty(t, p.targets())
		w.pass(time.Hour)
		assert.Equal(t, []int64{1}, p.targets())
	})
}

func TestTheModeSaysWhichWaysAGroupScales(t *testing.T) {
	for mode, want := range map[string]int{"ON": 0, "ONLY_SCALE_OUT": 2, "OFF": 1} {
		t.Run(mode, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", startingAt(1, "scale_in_threshold_percent: 0, mode: "+mode))
				w.deploy("web", 2, asking("cpu: 3"))
				w.pass(time.Minute)
				w.deploy("web", 0, asking("cpu: 3"))
				w.pass(time.Hour)

				assert.Len(t, p.nodes(), want)
			})
		})
	}
}

func TestWhatKeepsANode(t *testing.T) {
	annotate := func(key, value string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
	}
	mount := func(source corev1.VolumeSource) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
	}
	type edits []func(*corev1.Pod)
	var (
		orphan  = func(pod *corev1.Pod) { pod.OwnerReferences = nil }
		scratch = mount(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
		safe    = annotate(pods.AnnotationSafeToEvict, "true")
	)
	for name, test := range map[string]struct {
		pod         edits
		other       func(w *world, node string)
		wantRemoved bool
	}{
		"nothing":                  {wantRemoved: true},
		"no controller":            {pod: edits{orphan}},
		"no controller, but safe":  {pod: edits{orphan, safe}, wantRemoved: true},
		"an emptyDir":              {pod: edits{scratch}},
		"an emptyDir, but safe":    {pod: edits{scratch, safe}, wantRemoved: true},
		"an emptyDir in memory":    {pod: edits{mount(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})}, wantRemoved: true},
		"a hostPath":               {pod: edits{mount(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}})}},
		"not safe to evict":        {pod: edits{annotate(pods.AnnotationSafeToEvict, "false")}},
		"do not disrupt, and safe": {pod: edits{annotate(pods.AnnotationDoNotDisrupt, "true"), safe}},
		"nowhere to go":            {pod: edits{func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{kube.LabelGroup: "web"} }}},
		"a budget":                 {other: func(w *world, _ string) { w.budget("web", 0) }},
		"a budget with room":       {other: func(w *world, _ string) { w.budget("web", 1) }, wantRemoved: true},
		"a DaemonSet's hostPath": {wantRemoved: true, other: func(w *world, _ string) {
			w.daemonSet("logs", "volumes: [{name: logs, hostPath: {path: /var/log}}]")
		}},
		"the node's annotation": {other: func(w *world, name string) {
			w.editNode(name, func(node *corev1.Node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, pods.AnnotationScaleDownDisabled, "true")
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", startingAt(1, ""))
				w.deploy("web", 1)
				w.ready("other", "fixed_node_count: 1")
				pod := w.pods("web")[0]
				for _, edit := range test.pod {
					w.editPod(pod, edit)
				}
				if test.other != nil {
					test.other(w, pod.Spec.NodeName)
				}

				w.pass(time.Hour)

				assert.Equal(t, test.wantRemoved, len(p.nodes()) == 0, "the node is gone")
				assert.Equal(t, test.wantRemoved, len(p.targets()) > 0, "the node was named")
			})
		})
	}
}

func TestNodesThatShareABudgetGoWithinIt(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(6, ""))
		w.deploy("web", 6, asking("cpu: 600m"))
		w.budget("web", 2)
		// Now every node's delay begins in the same instant.
		w.restart("autoscaler")

		w.until("one node is left", func() bool {
			require.GreaterOrEqual(t, w.servingPods("web"), 4)
			return len(p.nodes()) == 1
		})

		assert.Len(t, p.unneeded()[0], 2)
		assert.Empty(t, p.events("RemovalCalledOff"))
		assert.Empty(t, p.events("NodeRequested")[6:])
	})
}

func TestInARolloutTheNamedNodeGoesAndNoOtherInItsPlace(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		for replicas := 1; replicas <= 3; replicas++ {
			w.deploy("web", replicas, asking("cpu: 3"))
			w.awaitServing("web", replicas)
		}
		p.converge()
		// The scheduler's own choice would be the oldest node, or the surge node that never came up.
		youngest := p.events("NodeRequested")[2].GetNode()
		w.deploy("web", 2, asking("cpu: 3"))
		w.pass(scaleDelay - bootTime/2)
		require.False(t, slices.ContainsFunc(w.pods("web"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == youngest }))

		p.roll()

		p.await("RemovalConfirmed")
		require.True(t, p.state().RollingOut)
		p.converge()
		assert.Equal(t, [][]string{{youngest}}, p.unneeded())
		assert.Equal(t, []string{youngest}, p.retiredFor(v1.NodeRetired_SCALE_IN))
		assert.Len(t, p.nodes(), 2)
	})
}

func TestAProtectedPodOnANodeJustJudgedEmptyCallsTheRemovalOff(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(1, ""))
		node := p.nodeNames()[0]
		w.kill("drainer")
		p.await("NodeRetired")

		w.barePod("notebook", node)
		w.start("drainer")

		assert.Equal(t, "pod default/notebook has no controller", p.await("RemovalCalledOff").GetRemovalCalledOff().GetReason())
		w.pass(time.Hour)
		p.converge()
		assert.Equal(t, []string{node}, p.nodeNames())
		assert.False(t, w.node(node).Spec.Unschedulable)
		assert.Zero(t, w.network.evictions.Load())
		assert.Len(t, p.unneeded(), 1)
	})
}

func TestAProtectedPodThatTurnsUpInTheDrainStillCallsItOff(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(1, ""))
		node := p.nodeNames()[0]
		w.deploy("web", 3)
		w.budget("web", 1)
		w.ready("other", "fixed_node_count: 1")
		p.await("RemovalConfirmed")

		w.barePod("notebook", node)

		p.await("RemovalCalledOff")
		p.converge()
		assert.Equal(t, []string{node}, p.nodeNames())
		assert.Equal(t, 1, w.servingPods("notebook"))
	})
}

func TestABudgetThatClosesBeforeTheDrainCallsItOff(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(2, ""))
		w.deploy("web", 2)
		w.kill("drainer")
		p.await("NodeRetired")

		w.budget("web", 0)
		w.start("drainer")

		assert.Contains(t, p.await("RemovalCalledOff").GetRemovalCalledOff().GetReason(), "is held by disruption budget web")
		p.converge()
		assert.Len(t, p.nodes(), 2)
	})
}

func TestPodsThatArriveInADrainGetItsNodeBack(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(2, ""))
		w.deploy("web", 2, asking("cpu: 1"))
		p.await("RemovalConfirmed")

		w.deploy("late", 1, asking("cpu: 3"))

		w.awaitServing("late", 1)
		p.converge()
		assert.Equal(t, []int64{1, 2}, p.targets())
		assert.Len(t, p.events("NodeRequested"), 2)
	})
}

func TestANodeComesBackForItsPodsIfAGroupWithoutSurgeLosesTheOtherOne(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {initial_node_count: 2, max_node_count: 2}, strategy: {max_surge: 0, max_unavailable: 1}, "+
			"hooks: [{name: wait, when: BEFORE_DRAIN, timeout: 1m, on_timeout: CONTINUE}]")
		w.deploy("web", 2, asking("cpu: 1"))
		leaving := p.await("NodeRetired").GetNode()
		p.roll()
		for _, name := range p.nodeNames() {
			if name != leaving {
				require.NoError(t, w.cloud.Preempt(name))
			}
		}
		w.pass(time.Hour)

		assert.NotContains(t, p.nodeNames(), leaving)
		assert.Equal(t, 2, w.servingPods("web"))
	})
}
