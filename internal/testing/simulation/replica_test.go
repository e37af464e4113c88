package simulation

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// beside plays a story in which the only fault is a second replica that lags.
func beside(t *testing.T, service string, logLag, cacheLag time.Duration, story func(s *simulation)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t, 0, &tally{counts: map[string]int{}})
		s.connect()
		s.superviseLagging(secondReplica+service, logLag, cacheLag)
		s.pass(0)
		story(s)
	})
}

// linger keeps a service away for a moment, so that a replica that lags decides on the state that change leaves.
func (s *simulation) linger(service string, change func()) {
	s.kill(service)
	change()
	s.pass(time.Second)
	s.start(service)
	s.pass(0)
}

// quiet returns a group that is at rest in every view.
func (s *simulation) quiet(spec string) *pool {
	web := s.ready("web", spec)
	s.pass(s.slack)
	return web
}

func TestALaggingProvisionerMakesNoMachineForARequestThatHasEnded(t *testing.T) {
	beside(t, "provisioner", time.Minute, 0, func(s *simulation) {
		var web *pool
		s.linger("provisioner", func() { web = s.create("web", "fixed_node_count: 1") })
		require.Len(s, web.machines(), 1)
		web.delete(false)
		s.pass(time.Hour)
		assert.Empty(s, web.machines())
	})
}

func TestALaggingProvisionerMakesNoMachineForARequestThatWasRetired(t *testing.T) {
	beside(t, "provisioner", time.Minute, 0, func(s *simulation) {
		s.kill("provisioner")
		web := s.create("web", "fixed_node_count: 1")
		web.await("NodeRequested")
		s.pass(30 * time.Second)
		web.apply("fixed_node_count: 0")
		s.pass(time.Hour)
		assert.Zero(s, s.cloud.creates.Load())
	})
}

func TestALaggingProvisionerDoesNotRestartANodeThatServesAgain(t *testing.T) {
	beside(t, "provisioner", time.Minute, time.Minute, func(s *simulation) {
		web := s.quiet("fixed_node_count: 1, maintenance: {policy: RESTART_IN_PLACE}")
		name := web.nodeNames()[0]
		s.linger("provisioner", func() { web.must(s.api.MaintainNode(s.Context(), &v1.MaintainNodeRequest{Name: name})) })
		web.await("NodeUncordoned")
		boot := s.node(name).Status.NodeInfo.BootID
		s.pass(time.Hour)
		assert.Equal(s, boot, s.node(name).Status.NodeInfo.BootID)
	})
}

func TestALaggingProvisionerLeavesNoTaintOnAnAbandonedNode(t *testing.T) {
	beside(t, "provisioner", time.Minute, 2*time.Second, func(s *simulation) {
		web := s.quiet("fixed_node_count: 1, deletion_policy: ABANDON")
		name := web.nodeNames()[0]
		web.roll()
		s.pass(time.Second)
		web.delete(false)
		s.pass(time.Hour)
		assert.Empty(s, s.node(name).Spec.Taints)
	})
}

const blockedRollout = "fixed_node_count: 1, deletion_policy: ABANDON, strategy: {max_surge: 0, max_unavailable: 1, drain_timeout: 5s}"

func TestALaggingDrainerLeavesTheCordonOfADrainThatItHasNotHeardOf(t *testing.T) {
	beside(t, "drainer", time.Minute, 2*time.Second, func(s *simulation) {
		web := s.quiet(blockedRollout)
		s.deploy("shop", 1)
		_, err := s.cluster.WatchNodes(s.Context(), func(before, after *corev1.Node) {
			assert.False(s, before != nil && after != nil && before.Spec.Unschedulable && !after.Spec.Unschedulable, "the cordon is lifted")
		})
		require.NoError(s, err)
		web.roll()
		web.await("NodeDeleted")
	})
}

func TestALaggingDrainerLeavesNoCordonOnAnAbandonedNode(t *testing.T) {
	beside(t, "drainer", time.Minute, 2*time.Second, func(s *simulation) {
		web := s.quiet(blockedRollout)
		s.deploy("shop", 1)
		s.budget("shop", 0)
		web.roll()
		web.await("DrainBlocked")
		s.pass(time.Second)
		web.delete(false)
		s.pass(time.Hour)
		assert.False(s, web.nodes()[0].Spec.Unschedulable)
	})
}

func TestALaggingDrainerDeletesNoPodOnceTheDrainIsCalledOff(t *testing.T) {
	beside(t, "drainer", time.Minute, 0, func(s *simulation) {
		web := s.quiet(blockedRollout)
		// The successor of this pod comes back to the node.
		s.deploy("shop", 1, "tolerations: [{operator: Exists}]")
		s.budget("shop", 0)
		// An administrator's cordon leaves the replica none to set or lift first.
		s.editNode(web.nodeNames()[0], func(node *corev1.Node) {
			node.Spec.Unschedulable, node.Labels[corev1.LabelNodeExcludeBalancers] = true, "true"
		})
		s.pass(s.slack)
		web.roll()
		web.await("DrainTimedOut")
		s.kill("drainer")
		// The replica is about to hear of the timeout.
		s.pass(time.Minute - 2*time.Second)
		web.delete(false)
		s.pass(time.Hour)
		assert.EqualValues(s, 1, s.network.podDeletes.Load())
	})
}

func TestALaggingDrainerDoesNotPassOffALateNodeAsDrained(t *testing.T) {
	beside(t, "drainer", 15*time.Second, 0, func(s *simulation) {
		s.deploy("shop", 1)
		s.budget("shop", 0)
		web := s.create("web", "fixed_node_count: 1")
		s.pass(0)
		s.cloud.refusesToStop.Store(true)
		s.network.down.Store(true)
		web.delete(false)
		// The drain ends without a Node, which then registers before the replica hears of that.
		s.pass(bootTime - 10*time.Second)
		s.network.down.Store(false)
		s.restart("drainer")
		web.await("NodeDrained")
		s.kill("drainer")
		s.pass(time.Minute)
		s.cloud.refusesToStop.Store(false)
		s.pass(time.Hour)
		assert.Len(s, web.machines(), 1)
	})
}

func TestADrainerWhoseCacheLacksTheCordonDoesNotDrainAgain(t *testing.T) {
	beside(t, "drainer", 0, time.Minute, func(s *simulation) {
		web := s.quiet("fixed_node_count: 1")
		s.cloud.refusesToStop.Store(true)
		web.delete(false)
		web.await("NodeDrained")
		s.pass(s.slack)
		assert.Len(s, web.events("DrainStarted"), 1)
	})
}

func TestAProvisionerWhoseCacheShowsALostCordonStopsNoMachine(t *testing.T) {
	for _, policy := range []string{"DEFAULT", "RESTART_IN_PLACE"} {
		t.Run(policy, func(t *testing.T) {
			beside(t, "provisioner", 0, time.Minute, func(s *simulation) {
				web := s.quiet("fixed_node_count: 1, maintenance: {policy: " + policy + "}")
				name := web.nodeNames()[0]
				boot := s.node(name).Status.NodeInfo.BootID
				s.cloud.refusesToStop.Store(true)
				web.must(s.api.MaintainNode(s.Context(), &v1.MaintainNodeRequest{Name: name}))
				web.await("NodeDrained")
				s.pass(2 * time.Minute)

				s.kill("drainer")
				s.editNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = false })
				s.cloud.refusesToStop.Store(false)
				s.pass(2 * time.Minute)

				require.Contains(s, web.machines(), name)
				assert.Equal(s, boot, s.node(name).Status.NodeInfo.BootID)
				s.start("drainer")
				web.converge()
			})
		})
	}
}

func TestAProvisionerThatHasToWaitForTheLogLooksAtTheNodeAgain(t *testing.T) {
	scenario(t, func(w *world) {
		w.deploy("shop", 1)
		web := w.create("web", "fixed_node_count: 1")
		web.await("MachineCreated")
		w.kill("provisioner")
		web.delete(false)
		web.await("NodeDrained")
		w.kill("drainer")
		// The Node registers while the provisioner, which has found none, waits for its second guard.
		w.pass(bootTime - slowHead*3/2)
		w.runService(slowLog{w.log, func() {}}, "provisioner", w.service("provisioner"))
		w.pass(time.Hour)
		require.Len(w, web.machines(), 1)
		w.restart("provisioner")
		w.start("drainer")
		web.await("NodeGroupDeleted")
	})
}

func TestALaggingProvisionerDoesNotRepeatACreateThatWasRefused(t *testing.T) {
	beside(t, "provisioner", time.Minute, 0, func(s *simulation) {
		s.cloud.onCreate(s.failCreates(provider.ErrNoCapacity))
		web := s.create("web", "fixed_node_count: 1")
		// The next try is due after 127 seconds, and the replica has caught up just before.
		s.pass(100 * time.Second)
		s.cloud.onCreate(s.createLate(bootTime))
		s.pass(25 * time.Second)
		web.delete(false)
		s.pass(time.Hour)
		assert.Empty(s, web.machines())
	})
}

// blindCloud is a provider that lists its machines, and can't be asked about one.
type blindCloud struct{ provider.Provider }

func (blindCloud) Get(context.Context, string) (provider.Machine, error) {
	return provider.Machine{}, errDown
}

func TestProvisionersThatStallOnDifferentThingsTakeTurnsSlowly(t *testing.T) {
	beside(t, "scheduler", 0, 0, func(s *simulation) {
		s.cloud.onCreate(s.failCreates(errDown))
		web := s.create("web", "fixed_node_count: 1")
		web.await("MachineFailed")
		web.delete(false)
		web.await("NodeStalled")

		blind := s.serviceOn("provisioner", s.network, blindCloud{s.cloud}, s.store)
		s.runService(linkedLog{s.log, &link{sim: s, life: s.Context(), dice: s.newDice()}}, "blind", blind)
		s.pass(2 * time.Minute)
		assert.InDelta(s, 4, len(web.events("NodeStalled")), 2)
	})
}

func TestAProvisionerWithAnOldAnswerCancelsNoNotice(t *testing.T) {
	beside(t, "scheduler", 0, 0, func(s *simulation) {
		web := s.quiet(`fixed_node_count: 1, maintenance: {window: {start_time: "12:00", duration: 1h}}`)
		name := web.nodeNames()[0]
		// After each of its empty lists, a replica asks about the machine, and remembers the answer.
		s.cloud.listsNothing.Store(true)
		s.pass(7 * time.Second)
		s.superviseLagging(secondReplica+"provisioner", 0, 0)
		s.pass(time.Minute)
		require.NoError(s, s.cloud.ScheduleMaintenance(name, time.Time{}))
		s.pass(time.Minute)
		assert.Len(s, web.events("MaintenanceScheduled"), 1)
		assert.Empty(s, web.events("MaintenanceCancelled"))
	})
}

func TestAProvisionerWhoseCacheLacksItsTaintLeavesNoneOnAnAbandonedNode(t *testing.T) {
	beside(t, "provisioner", 0, time.Minute, func(s *simulation) {
		web := s.quiet("fixed_node_count: 1, deletion_policy: ABANDON")
		name := web.nodeNames()[0]
		s.kill("provisioner")
		web.roll()
		s.pass(time.Second)
		require.NotEmpty(s, s.node(name).Spec.Taints)
		web.delete(false)
		s.pass(time.Hour)
		assert.Empty(s, s.node(name).Spec.Taints)
	})
}

func TestAProvisionerWhoseCacheLacksANodeStillDeletesIt(t *testing.T) {
	beside(t, "provisioner", 0, time.Minute, func(s *simulation) {
		s.kill("provisioner")
		web := s.create("web", "fixed_node_count: 1, deletion_policy: ABANDON")
		web.await("NodeAvailable")
		web.apply("fixed_node_count: 0, deletion_policy: ABANDON")
		web.await("NodeDeleted")
		web.delete(false)
		s.pass(time.Hour)
		assert.Empty(s, web.nodes())
	})
}
