package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/drover-project/drover/e2e/testbed"
)

// restartSkewed replaces the process with one whose clock is off.
func (r *replica) restartSkewed(ahead time.Duration) {
	r.t.Helper()
	cmd := exec.Command(testbed.SkewedDrover(r.t), append(r.args, "--listen", r.address)...)
	cmd.Env = append(os.Environ(), fmt.Sprint(testbed.ClockAheadVariable, "=", ahead.Seconds()))
	require.Zero(r.t, r.Terminate(r.t))
	r.Process = testbed.Start(r.t, fmt.Sprint("skewed ", r.args[:2]), cmd)
	r.await("/readyz")
}

func TestSkewedServicesChangeNoOutcome(t *testing.T) {
	t.Parallel()
	testbed.SkewedDrover(t)
	d := installHeldNode(t, "drain_timeout: 10m")
	const off = 20 * time.Minute
	for service, ahead := range map[string]time.Duration{"drainer": off, "provisioner": -off, "observer": off, "scheduler": -off, "api": off} {
		d.services[service].restartSkewed(ahead)
		d.services[service].awaitOutput("this machine's clock differs from the log's")
	}
	_, metrics := d.services["drainer"].probe("/metrics")
	assert.Regexp(t, `drover_clock_skew_seconds.* (1199\.|1200)`, metrics)

	began := time.Now()
	d.apply(d.spec.changed())
	deadline := d.awaitWait(d.blocker()).GetUntil().AsTime()
	assert.WithinRange(t, deadline.Add(-10*time.Minute), began.Add(-time.Second), time.Now().Add(time.Second))
	assert.Empty(t, d.events("DrainTimedOut"))
	assert.Empty(t, d.events("NodeFailed"))
	d.assertUntouched()

	d.loosenBudget()
	d.awaitRollout()
	assert.Empty(t, d.witness.testify().podsDeleted)
	d.assertAtRest(1)
}

func TestMinReadyEndsForANodeWhoseClockIsAhead(t *testing.T) {
	t.Parallel()
	d := install(t)
	// The observer is to see only the times from the future.
	require.Zero(t, d.services["observer"].Terminate(t))
	d.apply(groupSpec{nodes: 1, strategy: "min_ready: 2s"})
	awaitTrue(t, "a Ready Node", func() bool { nodes := d.kubeNodes(); return len(nodes) == 1 && nodeServes(&nodes[0]) })
	require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := &d.kubeNodes()[0]
		for i, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				node.Status.Conditions[i].LastTransitionTime = metav1.NewTime(time.Now().Add(9 * time.Hour))
			}
		}
		_, err := d.client.CoreV1().Nodes().UpdateStatus(t.Context(), node, metav1.UpdateOptions{})
		return err
	}))
	d.services["observer"].start()
	d.awaitRollout()

	ready, available := d.onlyEvent("NodeReady").GetTime().AsTime(), d.onlyEvent("NodeAvailable").GetTime().AsTime()
	assert.GreaterOrEqual(t, available.Sub(ready), 2*time.Second)
	assert.Contains(t, d.run("describe", d.group), "ClockSkew")
}
