package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const deadlock = "KernelDeadlock"

func deadlockRule(action string) string {
	return "auto_repair: {conditions: [{type: KernelDeadlock, status: True, timeout: 3m, action: " + action + "}]}"
}

func (w *world) setReady(status corev1.ConditionStatus, names ...string) {
	w.Helper()
	for _, name := range names {
		w.setCondition(name, corev1.NodeReady, status)
	}
}

// waitsUntil returns when status says that the wait of this code ends.
func (p *pool) waitsUntil(code string) time.Time {
	p.Helper()
	p.waitsFor(group.WaitCode(code))
	for _, wait := range p.status().GetWaitingFor() {
		if wait.GetCode() == code {
			return wait.GetUntil().AsTime()
		}
	}
	return time.Time{}
}

func TestOneNodeOfThreeIsRepairedAfterItsRulesTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		rules     string
		condition corev1.NodeConditionType
		status    corev1.ConditionStatus
		after     time.Duration
	}{
		"not ready":               {"", corev1.NodeReady, "False", 5 * time.Minute},
		"unreachable":             {"", corev1.NodeReady, "Unknown", 15 * time.Minute},
		"a rule replaces its own": {"{type: NodeReady, status: False, timeout: 1h}", corev1.NodeReady, "False", time.Hour},
		"and leaves the other":    {"{type: NodeReady, status: False, disabled: true}", corev1.NodeReady, "Unknown", 15 * time.Minute},
		"any type":                {"{type: KernelDeadlock, status: True, timeout: 3m}", deadlock, "True", 3 * time.Minute},
		"disabled for the type":   {"{type: Ready, disabled: true}", corev1.NodeReady, "Unknown", 0},
		"no rule":                 {"", deadlock, "True", 0},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 3, auto_repair: {conditions: ["+test.rules+"]}")
				broken, at := web.nodeNames()[0], time.Now()
				w.setCondition(broken, test.condition, test.status)
				if test.after == 0 {
					w.pass(2 * time.Hour)
					assert.Empty(w, web.events("NodeRetired"))
					return
				}
				assert.EqualValues(w, 2, web.status().GetAvailableNodeCount())
				assert.WithinDuration(w, at.Add(test.after), web.status().GetWaitingFor()[0].GetUntil().AsTime(), 0)
				retired := web.await("NodeRetired")
				assert.Equal(w, test.after, retired.at.Sub(at))
				assert.Equal(w, v1.NodeRetired_REPAIR, retired.GetNodeRetired().GetReason())
				web.converge()
				assert.NotContains(w, web.machines(), broken)
			})
		})
	}
}

func TestAConditionThatClearsInTimeRepairsNothing(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, "+deadlockRule("REPLACE"))
		for range 5 {
			w.setCondition(web.nodeNames()[0], deadlock, "True")
			w.pass(3*time.Minute - time.Second)
			w.setCondition(web.nodeNames()[0], deadlock, "False")
		}
		w.pass(time.Hour)
		assert.Empty(w, web.events("RepairDue"))
		web.converge()
	})
}

func TestADeadOrCutOffObserverRepairsNothing(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.setReady("False", web.nodeNames()[0])
		w.network.down.Store(true)
		w.pass(time.Hour)
		w.kill("observer")
		w.network.down.Store(false)
		w.pass(time.Hour)
		assert.Empty(w, web.events("NodeRetired"))

		w.start("observer")
		assert.WithinDuration(w, time.Now(), web.await("NodeRetired").at, 0, "the timer is in the log")
	})
}

func TestNewNodesThatMatchARuleHaltTheRollout(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, strategy: {min_ready: 1m}, "+deadlockRule("REPLACE"))
		old := web.nodeNames()
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			time.AfterFunc(bootTime+time.Second, func() { _ = w.cloud.SetCondition(w.Context(), request.Name, deadlock, "True") })
			return w.cloud.Provider.Create(ctx, request)
		})
		web.roll()
		assert.Contains(w, web.waitsFor("RolloutHalted"), "it matches the repair rule KernelDeadlock=True")
		w.pass(time.Hour)
		assert.Equal(w, old, web.machines())
		assert.Empty(w, web.events("RepairDue"), "they are left to startup_timeout")
	})
}

func TestTheRepairOfAnUnreachableNodeDoesNotHang(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 3, strategy: {drain_timeout: 24h, on_drain_timeout: HALT}")
		w.deploy("db", 3, mounts("disk"))
		w.budget("db", 0)
		broken := w.pods("db")[0].Spec.NodeName
		w.attach("disk", broken)
		w.setReady("Unknown", broken)
		assert.Equal(w, 10*time.Minute, db.drainTime())
		assert.Equal(w, db.await("NodeRetired").at, db.events("NodeRequested")[3].at, "its successor doesn't wait for the drain")
		db.converge()
		w.pass(podStartTime)
		assert.Equal(w, 3, w.servingPods("db"))
	})
}

func TestADrainThatMeetsADeadNodeEndsAsARepair(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 1")
		w.deploy("db", 1)
		w.budget("db", 0)
		db.roll()
		db.waitsFor("DrainBlocked")
		w.pass(time.Hour)
		died := time.Now()
		w.setReady("Unknown", w.pods("db")[0].Spec.NodeName)
		assert.Equal(w, 25*time.Minute, db.await("NodeDrained").at.Sub(died))
	})
}

func TestADeletedNodeAndAPreemptedMachineAreReplacedAtOnce(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4")
		old, at := web.nodeNames(), time.Now()
		require.NoError(w, w.cluster.DeleteNode(w.Context(), w.node(old[0])))
		require.NoError(w, w.cloud.Preempt(old[1]))
		w.pass(0)
		web.converge()
		assert.Equal(w, bootTime, time.Since(at))
		assert.NotContains(w, web.machines(), old[0])
		assert.NotContains(w, web.machines(), old[1])
	})
}

func TestPreemptingHalfAGroupDuringARollout(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 8, strategy: {max_surge: 3}, template: {preemptible: {}}")
		w.deploy("shop", 16)
		w.budget("shop", 2)
		web.roll()
		w.pass(bootTime / 2)
		for _, n := range web.state().Nodes {
			if n.Starting() {
				require.NoError(w, w.cloud.Preempt(n.Name))
			}
		}
		for _, name := range web.nodeNames()[:4] {
			require.NoError(w, w.cloud.Preempt(name))
		}
		web.converge()
		assert.Len(w, web.events("MachineLost"), 7)
		assert.Empty(w, web.events("RolloutHalted"), "a preemption is no fault of the revision")
		assert.Zero(w, w.network.podDeletes.Load())
	})
}

func TestRestartCuresANodeOnceAnHour(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, "+deadlockRule("RESTART"))
		w.deploy("shop", 3)
		old := web.machines()
		for cures := 1; cures <= 2; cures++ {
			w.pass(time.Hour)
			w.setCondition(old[0], deadlock, "True")
			w.until("it is cured", func() bool { return len(web.events("NodeRestarted")) == cures })
			web.converge()
			assert.Equal(w, old, web.machines())
			assert.False(w, w.node(old[0]).Spec.Unschedulable)
		}
		assert.Equal(w, bootTime, web.await("NodeRestarted").at.Sub(web.await("MachineRestarted").at))
		assert.False(w, web.await("MachineRestarted").at.Before(web.await("NodeDrained").at))

		w.setCondition(old[0], deadlock, "True")
		web.await("NodeRetired")
		web.converge()
		assert.NotContains(w, web.machines(), old[0])
	})
}

func TestANodeThatARestartDoesNotCureIsReplaced(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, "+deadlockRule("RESTART"))
		broken := web.nodeNames()[0]
		// Its Node stays Ready throughout, which must not pass for its return.
		w.cloud.restartsNothing.Store(true)
		w.setCondition(broken, deadlock, "True")
		restarted := web.await("MachineRestarted")
		w.setCondition(broken, deadlock, "False")
		assert.Equal(w, 15*time.Minute, web.await("NodeRetired").at.Sub(restarted.at))
		web.converge()
		assert.NotContains(w, web.machines(), broken)
	})
}

func TestANodeWhoseRestartBeginsLateIsBackOnlyWithANewBootID(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		name := web.newest()
		w.settings().Provider = &configv1.Provider{Kind: &configv1.Provider_Aws{}}
		w.cloud.restartsNothing.Store(true)
		web.apply("fixed_node_count: 3, maintenance: {policy: RESTART_IN_PLACE}")
		web.maintain(name)
		web.await("MachineRestarted")

		w.pass(time.Second)
		w.setReady("True", name)
		w.pass(time.Minute)
		require.Empty(w, web.events("NodeRestarted"), "its kubelet has reported, and the machine has yet to go down")

		w.editNode(name, func(node *corev1.Node) { node.Status.NodeInfo.BootID = "another" })
		web.await("NodeRestarted")
	})
}

func TestRepairIgnoresAPauseAndTheWindowAndBuildsWhatIsProven(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", `fixed_node_count: 3, maintenance: {window: {start_time: "22:00"}}`)
		web.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: web.id}))
		web.roll()
		w.setReady("False", web.nodeNames()[0])
		web.await("NodeDeleted")
		w.pass(bootTime)
		assert.EqualValues(w, 3, web.status().GetAvailableNodeCount())
		assert.EqualValues(w, 3, web.status().GetOutdatedNodeCount())
	})
}
