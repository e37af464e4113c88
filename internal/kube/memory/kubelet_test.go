package memory_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

func TestAPodStartsAndStopsOnTime(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		w.apply(pod("web", container))
		require.Equal(t, map[string]int{"Pending": 1}, w.statuses())

		w.addNode("a")
		pass(startTime - time.Nanosecond)
		require.Equal(t, map[string]int{"Starting": 1}, w.statuses())
		pass(time.Nanosecond)
		require.True(t, isReady(w.Pods()[0]))

		require.NoError(t, w.evict(w.Pods()[0]))
		pass(stopTime - time.Nanosecond)
		require.Equal(t, map[string]int{"Terminating": 1}, w.statuses())
		pass(time.Nanosecond)
		require.Empty(t, w.Pods())
	})
}

func TestAShorterGraceCutsAStopShort(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		w.addNode("a")
		w.apply(pod("web", container))
		require.NoError(t, w.evict(w.Pods()[0]))

		require.NoError(t, w.DeletePod(t.Context(), w.Pods()[0], 2))

		pass(2 * time.Second)
		require.Empty(t, w.Pods())
	})
}

func TestNothingMovesOnANodeThatIsNotReady(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		w.addNode("a")
		w.apply(pod("leaving", container) + pod("running", container))
		pass(startTime)
		w.apply(pod("starting", container))
		require.NoError(t, w.evict(w.Pods()[0]))

		w.editNode("a", readiness(corev1.ConditionUnknown))
		pass(time.Hour)
		require.Equal(t, corev1.ConditionUnknown, kube.ReadyCondition(w.Nodes()[0]).Status)
		require.Equal(t, map[string]int{"Terminating": 1, "Running": 1, "Starting": 1}, w.statuses())
		require.False(t, isReady(w.Pods()[1]))

		w.editNode("a", readiness(corev1.ConditionTrue))
		pass(startTime)
		require.Equal(t, map[string]int{"Running": 2}, w.statuses())
		require.True(t, isReady(w.Pods()[0]))
	})
}

func TestAPodThatWasMadeUnreadyStaysSo(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(pod("web", container))
	w.editPod(w.Pods()[0], unready)

	w.editNode("a", readiness(corev1.ConditionFalse))
	w.editNode("a", readiness(corev1.ConditionTrue))

	require.False(t, isReady(w.Pods()[0]))
}

func TestADeletedNodeTakesItsPodsAlong(t *testing.T) {
	simulate(t, slow, func(t *testing.T, w world) {
		w.addNode("a")
		w.apply(pod("bare", container) + deployment("web", 2, container) + agent(container))
		w.addNode("b")

		w.deleteNode("a")

		require.Equal(t, map[string]int{"b": 3}, w.spread())
	})
}

func TestAFinalizerHoldsADeletedPod(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(pod("web", container))
	w.editPod(w.Pods()[0], func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/hold"} })

	require.NoError(t, w.evict(w.Pods()[0]))
	require.Equal(t, map[string]int{"Terminating": 1}, w.statuses())

	w.editPod(w.Pods()[0], func(pod *corev1.Pod) { pod.Finalizers = nil })
	require.Empty(t, w.Pods())
}

func TestANoExecuteTaintRemovesPodsPastTheirBudget(t *testing.T) {
	simulate(t, instant, func(t *testing.T, w world) {
		w.addNode("a")
		w.apply(pod("intolerant", container) + budget("all", "intolerant", "minAvailable: 1") +
			pod("patient", container+", tolerations: [{key: team, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]") +
			pod("tolerant", container+", tolerations: [{operator: Exists}]"))

		w.editNode("a", tainted(corev1.TaintEffectNoExecute))

		pass(59 * time.Second)
		require.Len(t, w.Pods(), 2)
		pass(time.Second)
		require.Len(t, w.Pods(), 1)
		require.Equal(t, "tolerant", w.Pods()[0].Name)
		require.Zero(t, w.Evictions())
	})
}
