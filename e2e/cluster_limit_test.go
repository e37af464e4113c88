package e2e_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestALimitAndAFreezeHoldAcrossGroupsWithTwoSchedulers(t *testing.T) {
	t.Parallel()
	d := install(t, "rollout: {max_disrupted_nodes: 2}")
	// Two replicas work at once when the first is frozen past its lease, and then goes on.
	second := startReplica(t, "serve", "scheduler", "--config", d.configWith())
	var groups []*user
	for _, suffix := range []string{"a", "b", "c"} {
		u := d.autoscale(suffix, "min_node_count: 3, max_node_count: 3", smallNodes)
		u.run("apply", "--timeout", rolloutTimeout, "-f", u.file(fmt.Sprintf(
			"{metadata: {name: %s}, spec: {fixed_node_count: 3, strategy: {max_surge: 3}, template: {%s, metadata: {labels: {%s: %s}}}}}", u.group, smallNodes, tenantLabel, d.name)))
		groups = append(groups, u)
	}
	d.serve(18, d.asking(workload, "cpu", "100m"))
	ours := metav1.ListOptions{LabelSelector: tenantLabel + "=" + d.name}
	changes, err := d.client.CoreV1().Nodes().Watch(t.Context(), ours)
	require.NoError(t, err)
	var most, deleted atomic.Int64
	go func() {
		cordoned := sets.New[string]()
		for change := range changes.ResultChan() {
			if node, ok := change.Object.(*corev1.Node); ok && change.Type == watch.Deleted {
				cordoned.Delete(node.Name)
				deleted.Add(1)
			} else if ok && node.Spec.Unschedulable {
				most.Store(max(most.Load(), int64(cordoned.Insert(node.Name).Len())))
			}
		}
	}()

	assert.Contains(t, d.run("rollout", "pause", "--all"), "frozen: "+groups[0].group)
	for _, u := range groups {
		u.run("rollout", "restart", u.group)
		assert.Equal(t, "ClusterFrozen", u.awaitWait("the cluster is frozen").GetCode())
		assert.Empty(t, u.events("NodeRetired"))
	}
	d.run("rollout", "resume", "--all")
	awaitTrue(t, "the first node to go", func() bool { return deleted.Load() > 0 })
	thaw := d.services["scheduler"].Freeze(t)
	second.await("/readyz")
	awaitTrue(t, "the second scheduler to go on", func() bool { return deleted.Load() >= 5 })
	thaw()
	for _, u := range groups {
		u.awaitRollout()
		u.run("replay", u.group, "--verify")
	}
	awaitTrue(t, "the watch to catch up", func() bool { return deleted.Load() == 9 })
	assert.EqualValues(t, 2, most.Load())
}
