package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/pkg/provider"
)

type conditions = map[corev1.NodeConditionType]corev1.ConditionStatus

var (
	ready    = conditions{"Ready": "True"}
	notReady = conditions{"Ready": "False"}
	unknown  = conditions{"Ready": "Unknown"}
)

// booted returns a provider with one machine, "a", that is ready for work.
func (w *world) booted() *sim.Provider {
	p := w.open()
	w.create(p, "a")
	after(2 * bootTime)
	return p
}

func (w *world) requireConditions(name string, want conditions) {
	w.Helper()
	node, err := w.cluster.GetNode(w.Context(), name)
	require.NoError(w, err)
	got := conditions{}
	for _, condition := range node.Status.Conditions {
		got[condition.Type] = condition.Status
	}
	require.Equal(w, want, got)
	require.Equal(w, want["Ready"] == "True", node.Annotations["kwok.x-k8s.io/node"] == "fake", "KWOK has only the Nodes that are Ready")
}

func TestARestartTakesTheBootTimeAndClearsConditionsAlsoUnderTheNextProvider(t *testing.T) {
	for _, reopen := range []bool{false, true} {
		inVirtualTime(t, func(w *world) {
			p := w.booted()
			firstBoot := w.onlyNode().Status.NodeInfo.BootID
			require.NoError(w, p.SetCondition(w.Context(), "a", "KernelDeadlock", "True"))
			require.NoError(w, p.Restart(w.Context(), "a"))
			if reopen {
				p.Close()
				w.open()
			}
			after(bootTime - 1)
			w.requireConditions("a", conditions{"Ready": "False", "KernelDeadlock": "True"})
			require.Equal(w, firstBoot, w.onlyNode().Status.NodeInfo.BootID)

			after(1)
			w.requireConditions("a", ready)
			require.NotContains(w, []string{"", firstBoot}, w.onlyNode().Status.NodeInfo.BootID)
			require.Equal(w, bothTaints[:1], w.onlyNode().Spec.Taints)
		})
	}
}

func TestOnlyARestartBringsADeletedNodeBack(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		p := w.booted()
		require.NoError(w, w.cluster.DeleteNode(w.Context(), w.onlyNode()))
		_, err := p.StartOutage(w.Context(), "", bootTime)
		require.NoError(w, err)
		after(2 * bootTime)
		require.Empty(w, w.cluster.Nodes())

		require.NoError(w, p.Restart(w.Context(), "a"))
		after(2 * bootTime)
		w.requireConditions("a", ready)
		require.Equal(w, bothTaints[:1], w.onlyNode().Spec.Taints)
	})
}

func TestAConditionKeepsItsTimeWhenItIsSetAgainAndOutlastsAnOutage(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		p := w.booted()
		require.NoError(w, p.SetCondition(w.Context(), "a", "NodeReady", "false"))
		w.requireConditions("a", notReady)
		before := w.onlyNode()
		after(time.Minute)
		require.NoError(w, p.SetCondition(w.Context(), "a", "Ready", "False"))
		require.Equal(w, before, w.onlyNode())

		_, err := p.StartOutage(w.Context(), "north", time.Minute)
		require.NoError(w, err)
		require.NoError(w, p.SetCondition(w.Context(), "a", "DiskPressure", "True"))
		w.requireConditions("a", unknown)
		after(time.Minute)
		w.requireConditions("a", conditions{"Ready": "False", "DiskPressure": "True"})

		require.NoError(w, p.SetCondition(w.Context(), "a", "Ready", "True"))
		w.requireConditions("a", conditions{"Ready": "True", "DiskPressure": "True"})
	})
}

func TestABadConditionChangesNothing(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		p := w.booted()
		require.ErrorIs(w, p.SetCondition(w.Context(), "a", "two words", "True"), provider.ErrInvalid)
		require.ErrorIs(w, p.SetCondition(w.Context(), "a", "Ready", "Maybe"), provider.ErrInvalid)
		require.ErrorIs(w, p.SetCondition(w.Context(), "b", "Ready", "False"), provider.ErrNotFound)
		w.requireConditions("a", ready)
	})
}

func TestAPreemptedMachineStaysDownAndFreesItsQuota(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		p := w.booted()
		require.NoError(w, p.SetQuota(new(int64(1))))
		require.NoError(w, p.Preempt("a"))
		w.requireConditions("a", unknown)
		require.ErrorIs(w, p.SetCondition(w.Context(), "a", "Ready", "True"), sim.ErrPreempted)
		require.ErrorIs(w, p.ScheduleMaintenance("a", time.Time{}), sim.ErrPreempted)

		w.create(p, "b")
		require.ErrorIs(w, p.Restart(w.Context(), "a"), provider.ErrQuota)
		require.NoError(w, p.Preempt("b"))
		after(time.Hour)
		require.Equal(w, "a", w.onlyNode().Name, "a machine that is preempted as it boots never joins")
		w.requireConditions("a", unknown)
	})
}

func TestAnOutageHoldsItsZoneUntilItEndsAlsoUnderTheNextProvider(t *testing.T) {
	for _, closedFor := range []time.Duration{0, time.Minute, time.Hour} {
		inVirtualTime(t, func(w *world) {
			p := w.open()
			elsewhere := request("south")
			elsewhere.Zone = "south"
			_, err := p.Create(w.Context(), elsewhere)
			require.NoError(w, err)
			w.create(p, "a")
			after(2 * bootTime)

			names, err := p.StartOutage(w.Context(), "north", time.Hour)
			require.NoError(w, err)
			require.Equal(w, []string{"a"}, names)
			w.create(p, "late")
			after(time.Hour - time.Minute - 1)
			w.requireConditions("a", unknown)
			w.requireConditions("south", ready)
			require.Len(w, w.cluster.Nodes(), 2)

			if closedFor > 0 {
				p.Close()
				after(closedFor)
				w.open()
			}
			after(time.Minute + 1)
			w.requireConditions("a", ready)
			w.requireConditions("late", ready)
		})
	}
}

func TestALaterOutageReplacesTheEnd(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		p := w.booted()
		for _, step := range []struct {
			zone string
			d    time.Duration
			want conditions
		}{{"north", 2 * time.Minute, unknown}, {"", time.Hour, unknown}, {"", time.Hour, unknown}, {"north", time.Second, ready}} {
			_, err := p.StartOutage(w.Context(), step.zone, step.d)
			require.NoError(w, err)
			after(time.Minute)
			w.requireConditions("a", step.want)
		}
	})
}

func TestEndingAnOutageNamesOnlyTheMachinesThatWereCutOff(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		p := w.booted()
		for _, step := range []struct {
			d    time.Duration
			want []string
		}{{0, nil}, {time.Hour, []string{"a"}}, {0, []string{"a"}}, {0, nil}} {
			names, err := p.StartOutage(w.Context(), "", step.d)
			require.NoError(w, err)
			require.Equal(w, step.want, names)
		}
	})
}

func TestAClusterThatLostItsLastMomentsIsToldOfFaultsAgain(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		require.NoError(w, w.booted().SetCondition(w.Context(), "a", "Ready", "False"))
		w.emptyCluster()
		w.RegisterAgain = true
		w.open()
		w.requireConditions("a", notReady)
	})
}

func TestAMachineThatFailsAsItBootsIsNeverSeenReady(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		_, err := w.cluster.WatchNodes(w.Context(), func(_, node *corev1.Node) {
			assert.NotEqual(w, corev1.ConditionTrue, kube.ReadyCondition(node).Status)
		})
		require.NoError(w, err)
		p := w.open()
		w.create(p, "a")
		require.NoError(w, p.SetCondition(w.Context(), "a", "Ready", "False"))
		after(2 * bootTime)
		w.requireConditions("a", notReady)
	})
}
