package scenario

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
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
		s.deploy("shop", 1)
		s.budget("shop", 0)
		s.pass(s.slack)
		web.roll()
		web.await("DrainTimedOut")
		s.pass(time.Second)
		web.delete(false)
		web.await("NodeGroupDeleted")
		s.pass(3 * podStopTime)
		require.Equal(s, 1, s.servingPods("shop"))
		// An administrator's cordon leaves the replica none to set first.
		s.editNode(web.nodeNames()[0], func(node *corev1.Node) {
			node.Spec.Unschedulable, node.Labels[corev1.LabelNodeExcludeBalancers] = true, "true"
		})
		s.pass(time.Hour)
		assert.Equal(s, 1, s.servingPods("shop"))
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
