package memory_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

func upgraded(manifest string) string { return strings.ReplaceAll(manifest, "pause", "next") }

func (w world) images() map[string]int {
	counts := map[string]int{}
	for _, pod := range w.Pods() {
		counts[pod.Spec.Containers[0].Image]++
	}
	return counts
}

// extremes returns the fewest ready pods and the most active ones that a watch sees from a change until all is quiet.
func (w world) extremes(change func()) (fewestReady, mostActive int) {
	var ready, active int
	count := func(pod *corev1.Pod, delta int) {
		if pod != nil && pod.DeletionTimestamp == nil {
			active += delta
			if isReady(pod) {
				ready += delta
			}
		}
	}
	_, err := w.WatchPods(w.t.Context(), func(before, after *corev1.Pod) {
		count(before, -1)
		count(after, +1)
		fewestReady, mostActive = min(fewestReady, ready), max(mostActive, active)
	})
	require.NoError(w.t, err)
	fewestReady = ready
	change()
	pass(time.Hour)
	return fewestReady, mostActive
}

func TestAChangedTemplateReplacesPodsWithinItsStrategy(t *testing.T) {
	for _, c := range []struct {
		kind, spec              string
		fewestReady, mostActive int
	}{
		{"Deployment", "replicas: 10", 8, 13},
		{"Deployment", "replicas: 10, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", 10, 11},
		{"Deployment", "replicas: 10, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1%}}", 9, 10},
		{"Deployment", "replicas: 10, strategy: {type: Recreate}", 0, 10},
		{"DaemonSet", "", 9, 10},
		{"DaemonSet", "updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}", 7, 10},
	} {
		t.Run(c.kind+" "+c.spec, func(t *testing.T) {
			simulate(t, slow, func(t *testing.T, w world) {
				for i := range 10 {
					w.addNode(fmt.Sprint("n", i))
				}
				manifest := workload(c.kind, "web", c.spec, container)
				w.apply(manifest)
				pass(startTime)

				fewestReady, mostActive := w.extremes(func() { w.apply(upgraded(manifest)) })

				require.Equal(t, c.fewestReady, fewestReady)
				require.Equal(t, c.mostActive, mostActive)
				require.Equal(t, map[string]int{"next": 10}, w.images())
			})
		})
	}
}

func TestRecreateWaitsForTheOldPodsToGo(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		manifest := workload("Deployment", "web", "strategy: {type: Recreate}", container)
		w.addNode("a")
		w.apply(manifest)
		w.apply(upgraded(manifest))
		require.Equal(t, map[string]int{"pause": 1}, w.images())
		pass(stopTime)
		require.Equal(t, map[string]int{"next": 1}, w.images())
	})
}

func TestATemplateThatFitsNowhereLeavesTheOldPodsAndCanBeUndone(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(deployment("web", 3, container))
	before := w.Pods()

	w.apply(deployment("web", 3, requesting("cpu: 5")))
	require.Equal(t, map[string]int{"Running": 3, "Pending": 1}, w.statuses())

	w.apply(deployment("web", 3, container))
	require.Equal(t, before, w.Pods())
}

func TestScalingInGivesUpWaitingPodsFirst(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(deployment("web", 6, requesting("cpu: 1")))
	running, err := w.ListPods(t.Context(), "a")
	require.NoError(t, err)

	w.apply(deployment("web", 4, requesting("cpu: 1")))

	require.Equal(t, running, w.Pods())
}

func TestAFailedPodIsReplaced(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(deployment("web", 1, container) + agent(container))
	for _, pod := range w.Pods() {
		w.editPod(pod, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	}
	// Only a DaemonSet clears its failed pods away.
	require.Equal(t, map[string]int{"Running": 2, "Failed": 1}, w.statuses())
}

func TestAWorkloadThatIsMadeAgainDoesNotAdoptTheOldPods(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		manifests := deployment("web", 2, container) + agent(container)
		w.addNode("a")
		w.apply(manifests)

		w.delete(manifests)
		w.apply(manifests)

		require.Equal(t, map[string]int{"Terminating": 3, "Starting": 3}, w.statuses())
		pass(startTime)
		require.Equal(t, map[string]int{"Running": 3}, w.statuses())
	})
}

func TestADaemonSetFollowsTheNodesThatSuitIt(t *testing.T) {
	w := open(t, instant)
	west := inZone("west")
	w.addNode("cordoned", west, cordoned)
	w.addNode("east")
	w.addNode("tainted", west, tainted(corev1.TaintEffectNoSchedule))
	w.apply(agent(requireWest))
	w.addNode("later", west)
	require.Equal(t, map[string]int{"cordoned": 1, "later": 1}, w.spread())

	w.editNode("later", tainted(corev1.TaintEffectNoSchedule))
	w.editNode("cordoned", inZone("east"))
	w.editNode("east", west)
	require.Equal(t, map[string]int{"east": 1, "later": 1}, w.spread())
}

func TestADaemonPodWaitsForRoomOnItsOwnNode(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(pod("hog", requesting("cpu: 4")))
	w.addNode("b")
	w.apply(agent(requesting("cpu: 1")))
	require.Equal(t, map[string]int{"": 1, "a": 1, "b": 1}, w.spread())

	w.delete(pod("hog", container))

	require.Equal(t, map[string]int{"a": 1, "b": 1}, w.spread())
}

func TestOnDeleteReplacesADaemonPodOnlyWhenItGoes(t *testing.T) {
	w := open(t, instant)
	manifest := workload("DaemonSet", "agent", "updateStrategy: {type: OnDelete}", container)
	w.addNode("a")
	w.addNode("b")
	w.apply(manifest)
	w.apply(upgraded(manifest))

	require.NoError(t, w.evict(w.Pods()[0]))

	require.Equal(t, map[string]int{"pause": 1, "next": 1}, w.images())
}

func TestABudgetFollowsItsSpecTheReplicasAndTheLabels(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(deployment("web", 4, container) + budget("guard", "web", "minAvailable: 50%"))
	require.EqualValues(t, 2, w.budgetStatus("guard").DisruptionsAllowed)

	w.apply(deployment("web", 10, container))
	require.EqualValues(t, 5, w.budgetStatus("guard").DisruptionsAllowed)

	w.apply(budget("guard", "web", "maxUnavailable: 0"))
	require.EqualValues(t, 2, w.budgetStatus("guard").ObservedGeneration)
	pod := w.Pods()[0]
	require.ErrorIs(t, w.evict(pod), kube.ErrRefusedByBudget)

	w.editPod(pod, func(pod *corev1.Pod) { pod.Labels = nil })
	require.NoError(t, w.evict(pod))
}

func TestOnlyEvictionsThatRemoveAPodAreCounted(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		w.addNode("a")
		w.apply(pod("free", container) + pod("held", container) + budget("guard", "held", "minAvailable: 1"))
		pass(startTime)
		free, held := w.Pods()[0], w.Pods()[1]

		require.NoError(t, w.evict(free))
		require.NoError(t, w.evict(free))
		require.Error(t, w.evict(held))
		require.NoError(t, w.DeletePod(t.Context(), held, 0))

		require.EqualValues(t, 1, w.Evictions())
	})
}

func TestASlowHandlerHoldsUpNobodyElse(t *testing.T) {
	simulate(t, instant, func(t *testing.T, w world) {
		_, err := w.WatchNodes(t.Context(), func(_, _ *corev1.Node) { <-t.Context().Done() })
		require.NoError(t, err)
		nodes, err := w.WatchNodes(t.Context(), nil)
		require.NoError(t, err)

		w.addNode("gpu-a")
		w.addNode("gpu-b")

		synctest.Wait()
		require.Len(t, nodes.Indexed("gpu"), 2)
	})
}
