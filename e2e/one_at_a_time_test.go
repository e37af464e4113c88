package e2e_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestTwoGroupsDoNotEvictCriticalReplicasTogether(t *testing.T) {
	t.Parallel()
	d := install(t)
	a, b := d.autoscale("a", "min_node_count: 1, max_node_count: 1", smallNodes), d.autoscale("b", "min_node_count: 1, max_node_count: 1", smallNodes)
	a.awaitRollout()
	b.awaitRollout()
	template := d.asking(workload, corev1.ResourceCPU, "3")
	template.Spec.PriorityClassName = "system-cluster-critical"
	d.serve(2, template, func(spec *appsv1.DeploymentSpec) { spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
	d.autoscale("spare", "min_node_count: 2, max_node_count: 2", smallNodes).awaitRollout()
	w := d.startWitness()

	// The next drainer starts both drains at once, and hears of its own evictions late.
	require.Zero(t, d.services["drainer"].Terminate(t))
	a.run("delete", a.group)
	b.run("delete", b.group)
	relay, kubeconfig := d.plane.ThroughRelay(t)
	relay.Delay(100 * time.Millisecond)
	startReplica(t, "serve", "drainer", "--config", d.configWith(d.plane.Kubeconfig, kubeconfig))
	a.awaitGone()
	b.awaitGone()

	d.awaitServing(workload, 2)
	seen := w.testify()
	assert.Equal(t, 2, seen.podsEvicted)
	assert.Equal(t, 1, seen.fewestServingPods)
}
