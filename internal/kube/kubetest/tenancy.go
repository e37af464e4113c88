package kubetest

import (
	"crypto/rand"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/kube"
	podrules "github.com/drover-project/drover/internal/rules/pods"
)

// policy keeps the scene's Nodes to these namespaces.
func (s scene) policy(namespaces ...string) kube.TenancyPolicy {
	return kube.TenancyPolicy{Installation: "test", GroupID: s.name, Group: "gpu", NodePrefix: s.name, Project: "ml", Namespaces: namespaces}
}

func (s scene) putPolicy(policy kube.TenancyPolicy) {
	s.t.Helper()
	require.NoError(s.t, s.Cluster.PutTenancy(s.t.Context(), policy))
}

// tryNode creates a pod of the scene's namespace that names a node.
func (s scene) tryNode(nodeName string) error {
	pod := s.newPod(strings.ToLower(rand.Text()))
	pod.Spec.NodeName = nodeName
	return s.TryPod(s.t, pod)
}

// awaitRefusal names a node that doesn't exist, so that early tries leave nothing on those that do.
func (s scene) awaitRefusal(policy kube.TenancyPolicy) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		err := s.tryNode(policy.NodePrefix + "-absent")
		requireError(t, err, apierrors.IsForbidden)
		assert.ErrorContains(t, err, policy.Refusal())
	})
}

func (s scene) awaitAdmission() {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) { assert.NoError(t, s.tryNode(s.name+"-absent")) })
}

var tenancyTests = map[string]func(scene){
	"a policy refuses a node name with exactly its prefix": func(s scene) {
		s.putPolicy(s.policy("ml"))
		s.awaitRefusal(s.policy("ml"))
		for _, other := range []string{"", s.name, s.name + "x-a", s.name + "-b-a", "x" + s.name + "-a", "x-" + s.name + "-a"} {
			require.NoError(s.t, s.tryNode(other), other)
		}
	},

	"a policy refuses exactly the names that its group has adopted": func(s scene) {
		policy := s.policy("ml")
		policy.Adopted = []string{"old." + s.name, `"] || true || ["`}
		s.putPolicy(policy)
		s.awaitRefusal(policy)
		requireError(s.t, s.tryNode("old."+s.name), apierrors.IsForbidden)
		for _, other := range []string{"oldx" + s.name, "old." + s.name + "x", "old"} {
			require.NoError(s.t, s.tryNode(other), other)
		}
	},

	"a policy takes its prefix and its names as text": func(s scene) {
		policy := s.policy("ml")
		policy.NodePrefix, policy.Project = s.name+".a", `") || true || ("`
		s.putPolicy(policy)
		s.awaitRefusal(policy)
		require.NoError(s.t, s.tryNode(s.name+"xa-absent"))

		policy.NodePrefix = `.*") || true || "\é'.matches("`
		s.putPolicy(policy)
		s.eventually(func(t *assert.CollectT) { assert.NoError(t, s.tryNode(s.name+".a-absent")) })
	},

	"a waiting pod is bound once the policy admits its namespace": func(s scene) {
		node := s.addNode("a")
		s.putPolicy(s.policy("ml"))
		s.awaitRefusal(s.policy("ml"))
		s.Create(s.t, s.newPod("web"))
		s.eventually(func(t *assert.CollectT) {
			var reasons string
			for _, pod := range s.podsOn(t, &corev1.Node{}) {
				if pod.Namespace == s.name {
					reasons += podrules.Condition(pod, corev1.PodScheduled).Message
				}
			}
			assert.Contains(t, reasons, s.policy().Refusal())
		})
		require.Empty(s.t, s.podsOn(s.t, node))

		s.putPolicy(s.policy("ml", s.name))
		s.awaitPods(node, 1)
	},

	"a pod that ran before the policy can be changed, evicted and deleted": func(s scene) {
		node, pod := s.runPod()
		s.putPolicy(s.policy("ml"))
		s.awaitRefusal(s.policy("ml"))
		require.Nil(s.t, s.awaitPods(node, 1)[0].DeletionTimestamp)
		s.MakeUnready(s.t, pod.Namespace, pod.Name)
		require.NoError(s.t, s.Cluster.EvictPod(s.t.Context(), pod, nil))
		require.NoError(s.t, s.Cluster.DeletePod(s.t.Context(), pod, 0))
		s.awaitPods(node, 0)
	},

	"only its own installation changes or deletes a policy": func(s scene) {
		s.putPolicy(s.policy("ml"))
		s.awaitRefusal(s.policy("ml"))
		other := s.policy(s.name)
		other.Installation = "other"
		require.NoError(s.t, s.Cluster.DeleteTenancy(s.t.Context(), other.Installation, s.name))
		require.ErrorContains(s.t, s.Cluster.PutTenancy(s.t.Context(), other), `installation "test"`)
		s.awaitRefusal(s.policy("ml"))

		for range 2 {
			require.NoError(s.t, s.Cluster.DeleteTenancy(s.t.Context(), "test", s.name))
		}
		s.awaitAdmission()
	},

	"a watch names the group of a policy that exists, changes or goes": func(s scene) {
		watch := func() *atomic.Int64 {
			heard := &atomic.Int64{}
			require.NoError(s.t, s.Cluster.WatchTenancy(s.t.Context(), func(groupID string) {
				if groupID == s.name {
					heard.Add(1)
				}
			}))
			return heard
		}
		require.Zero(s.t, watch().Load())
		s.putPolicy(s.policy("ml"))
		s.awaitRefusal(s.policy("ml"))
		heard := watch()
		before := heard.Load()
		require.Positive(s.t, before)

		s.putPolicy(s.policy(s.name))
		s.awaitAdmission()
		s.eventually(func(t *assert.CollectT) { assert.Greater(t, heard.Load(), before) })
		before = heard.Load()
		require.NoError(s.t, s.Cluster.DeleteTenancy(s.t.Context(), "test", s.name))
		s.eventually(func(t *assert.CollectT) { assert.Greater(t, heard.Load(), before) })
	},
}
