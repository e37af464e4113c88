package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// onLaggingDrainer plays a story in which the only drainer hears of its own evictions late.
func onLaggingDrainer(t *testing.T, story func(s *simulation)) {
	beside(t, "drainer", 0, 4*time.Second, func(s *simulation) {
		s.kill("drainer")
		story(s)
	})
}

func TestTwoGroupsDoNotEvictCriticalReplicasTogether(t *testing.T) {
	onLaggingDrainer(t, func(s *simulation) {
		a, b := s.quiet("fixed_node_count: 1"), s.ready("db", "fixed_node_count: 1")
		s.ready("rest", "fixed_node_count: 1")
		s.deploy("dns", 3, "priorityClassName: system-cluster-critical", oneToANode)
		s.ready("spare", "fixed_node_count: 2")
		fewest := s.fewestServing("dns")

		a.delete(false)
		b.delete(false)
		s.pass(time.Hour)

		assert.Empty(s, slices.Concat(a.machines(), b.machines()))
		assert.Equal(s, 2, fewest(), "one at a time: two replicas are away")
	})
}

func TestTwoGroupsStartOneSuccessorAtATime(t *testing.T) {
	onLaggingDrainer(t, func(s *simulation) {
		a, b := s.quiet("fixed_node_count: 1"), s.ready("db", "fixed_node_count: 1")
		s.deploy("shop", 2, oneToANode)
		s.ready("spare", "fixed_node_count: 2")
		s.keepOfShop("2")
		s.pass(time.Minute)

		a.delete(false)
		b.delete(false)
		most := 0
		for range 600 {
			s.pass(time.Second)
			most = max(most, len(slices.DeleteFunc(s.pods("shop"), func(pod *corev1.Pod) bool { return !pods.IsActive(pod) })))
		}

		assert.Empty(s, slices.Concat(a.machines(), b.machines()))
		assert.Equal(s, 3, most, "the replicas and one successor")
	})
}
