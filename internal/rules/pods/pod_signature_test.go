package pods_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

func TestTheSchedulersReasonLeavesOutItsTriesToMakeRoom(t *testing.T) {
	const reason = "0/1 nodes are available: 1 Insufficient cpu"
	for _, tail := range []string{"", ". preemption: not eligible.", ". no new claims to deallocate, preemption: none.", ". still not schedulable, preemption: none."} {
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Message: reason + tail}}}}
		assert.Equal(t, reason, pods.SchedulerReason(pod))
	}
}
