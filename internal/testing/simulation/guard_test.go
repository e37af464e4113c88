package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

func TestALaggingProvisionerNeverChangesWhoMayUseAGroup(t *testing.T) {
	for name, test := range map[string]struct {
		from, to, project string
	}{
		"it is kept to a project": {from: openPair, to: mlPair, project: "ml"},
		"it changes project":      {from: openPair + ", project: web", to: mlPair, project: "ml"},
		"it is opened":            {from: mlPair, to: openPair},
	} {
		t.Run(name, func(t *testing.T) {
			beside(t, "provisioner", time.Minute, 0, func(s *simulation) {
				web := s.quiet(test.from)
				_, err := s.cluster.WatchNodes(s.Context(), func(before, after *corev1.Node) {
					if before != nil && before.Labels[kube.LabelProject] == test.project {
						assert.Equal(s, test.project, after.Labels[kube.LabelProject], "tenancy: the project of %s goes back", after.Name)
					}
				})
				require.NoError(s, err)
				web.apply(test.to)
				s.pass(0)
				var changes int
				require.NoError(s, s.cluster.WatchTenancy(s.Context(), func(string) { changes++ }))
				settled := changes

				s.pass(s.slack)
				assert.Equal(s, settled, changes, "tenancy: the policy is written again")
				assert.Equal(s, test.project == "", web.takes("web", "tolerations: [{operator: Exists}]"))
			})
		})
	}
}

func TestALaggingDrainerEvictsNothingFromANodeWhoseDrainWasCalledOff(t *testing.T) {
	beside(t, "drainer", time.Minute, 0, func(s *simulation) {
		web := s.quiet("fixed_node_count: 1")
		s.deploy("shop", 1, evictAtOnce)
		s.budget("shop", 0)
		web.roll()
		web.await("DrainBlocked")
		s.pass(s.slack)

		// The node still has its cordon, so only the log says that the drain is off.
		s.kill("drainer")
		web.undo()
		web.await("NodeReinstated")
		s.budget("shop", 1)
		s.pass(s.slack)
		assert.Zero(s, s.network.evictions.Load(), "a pod is evicted")
	})
}

func TestADrainDoesntEndOnACordonThatOnlyTheCacheStillHas(t *testing.T) {
	beside(t, "drainer", 0, time.Minute, func(s *simulation) {
		web := s.quiet("fixed_node_count: 1")
		require.NoError(s, kube.EditNode(s.Context(), s.cluster, web.nodes()[0], func(node *corev1.Node) {
			node.Spec.Unschedulable, node.Labels[corev1.LabelNodeExcludeBalancers] = true, "true"
		}))
		s.pass(s.slack)
		s.kill("drainer")
		s.kill("provisioner")
		require.NoError(s, kube.EditNode(s.Context(), s.cluster, web.nodes()[0], func(node *corev1.Node) { node.Spec.Unschedulable = false }))

		web.apply("fixed_node_count: 0")
		web.await("NodeDrained")

		assert.True(s, web.nodes()[0].Spec.Unschedulable, "the node is called drained while it takes pods")
	})
}
