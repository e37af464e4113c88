package kubetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	podrules "github.com/drover-project/drover/internal/rules/pods"
)

// counts is the part of a budget's status that decides evictions.
type counts struct{ expected, healthy, desired, allowed int32 }

// addBudget creates a budget, and returns a function that waits until its status has some counts.
func (s scene) addBudget(name string, spec policyv1.PodDisruptionBudgetSpec) func(counts) *policyv1.PodDisruptionBudget {
	s.t.Helper()
	budgets, err := s.Cluster.WatchBudgets(s.t.Context(), nil)
	require.NoError(s.t, err)
	s.Create(s.t, s.newBudget(name, spec))
	return func(want counts) (budget *policyv1.PodDisruptionBudget) {
		s.t.Helper()
		s.eventually(func(t *assert.CollectT) {
			budget = budgets.Get(s.name + "/" + name)
			require.NotNil(t, budget)
			status := budget.Status
			assert.NotEmpty(t, status.Conditions)
			assert.Equal(t, want, counts{status.ExpectedPods, status.CurrentHealthy, status.DesiredHealthy, status.DisruptionsAllowed})
		})
		return budget
	}
}

// runReplicas returns a new Node with the ready pods of a Deployment.
func (s scene) runReplicas(count int) (*corev1.Node, []*corev1.Pod) {
	s.t.Helper()
	node := s.addNode("a")
	s.Create(s.t, s.newDeployment(int32(count)))
	return node, s.awaitPods(node, count)
}

func (s scene) evict(pod *corev1.Pod) error { return s.Cluster.EvictPod(s.t.Context(), pod, nil) }

var budgetTests = map[string]func(scene){
	"a listing has every Node, pod and budget as it is now": func(s scene) {
		node, pod := s.runPod()
		s.addBudget("guard", atLeast("1"))(counts{expected: 1, healthy: 1, desired: 1})

		nodes, pods, healthy := map[string]bool{}, map[string]string{}, map[string]int32{}
		require.NoError(s.t, s.Cluster.EachNode(s.t.Context(), func(n *corev1.Node) { nodes[n.Name] = true }))
		require.NoError(s.t, s.Cluster.EachPod(s.t.Context(), func(p *corev1.Pod) { pods[p.Namespace+"/"+p.Name] = p.Spec.NodeName }))
		require.NoError(s.t, s.Cluster.EachBudget(s.t.Context(), func(b *policyv1.PodDisruptionBudget) {
			healthy[b.Namespace+"/"+b.Name] = b.Status.CurrentHealthy
		}))

		assert.True(s.t, nodes[node.Name])
		assert.Equal(s.t, node.Name, pods[s.name+"/"+pod.Name])
		assert.EqualValues(s.t, 1, healthy[s.name+"/guard"])
	},

	"a budget refuses until a replacement is ready": func(s scene) {
		node, pods := s.runReplicas(2)
		await := s.addBudget("guard", allBut("1"))
		budget := await(counts{expected: 2, healthy: 2, desired: 1, allowed: 1})
		require.Equal(s.t, budget.Generation, budget.Status.ObservedGeneration)
		s.patchNode(node.Name, cordon)

		require.NoError(s.t, s.evict(pods[0]))
		closed := await(counts{expected: 2, healthy: 1, desired: 1})
		assert.True(s.t, podrules.Paces(closed, podrules.Clock{Log: &group.Deadlines{Now: time.Now()}}))
		assert.False(s.t, podrules.Paces(closed, podrules.Clock{Log: &group.Deadlines{Now: time.Now().Add(time.Hour)}}))
		err := s.evict(pods[1])
		require.ErrorIs(s.t, err, kube.ErrRefusedByBudget)
		require.ErrorContains(s.t, err, "guard needs 1 healthy pods and has 1 currently")

		s.addNode("b")
		await(counts{expected: 2, healthy: 2, desired: 1, allowed: 1})
		require.NoError(s.t, s.evict(pods[1]))
	},

	"a budget refuses until it is deleted": func(s scene) {
		_, pod := s.runPod()
		s.addBudget("guard", atLeast("1"))(counts{expected: 1, healthy: 1, desired: 1})
		require.ErrorIs(s.t, s.evict(pod), kube.ErrRefusedByBudget)

		s.Delete(s.t, s.newBudget("guard", atLeast("1")))

		require.NoError(s.t, s.evict(pod))
	},

	"a budget's percentages round up": func(s scene) {
		s.runReplicas(7)
		s.addBudget("least", atLeast("50%"))(counts{expected: 7, healthy: 7, desired: 4, allowed: 3})
		s.addBudget("most", allBut("50%"))(counts{expected: 7, healthy: 7, desired: 3, allowed: 4})
		s.addBudget("sliver", allBut("1%"))(counts{expected: 7, healthy: 7, desired: 6, allowed: 1})
		s.addBudget("excess", allBut("9"))(counts{expected: 7, healthy: 7, allowed: 7})
		s.addBudget("neither", policyv1.PodDisruptionBudgetSpec{})(counts{healthy: 7})
	},

	"a budget that needs a number of replicas lets no bare pod go": func(s scene) {
		_, pod := s.runPod()
		s.addBudget("guard", allBut("1"))(counts{healthy: 1})
		require.ErrorIs(s.t, s.evict(pod), kube.ErrRefusedByBudget)
	},

	"a budget that needs a number of replicas fails on daemon pods": func(s scene) {
		node := s.addNode("a")
		s.Create(s.t, s.newDaemonSet())
		pod := s.awaitPods(node, 1)[0]
		budget := s.addBudget("guard", allBut("1"))(counts{})
		require.Equal(s.t, policyv1.SyncFailedReason, meta.FindStatusCondition(budget.Status.Conditions, policyv1.DisruptionAllowedCondition).Reason)
		require.ErrorIs(s.t, s.evict(pod), kube.ErrRefusedByBudget)
	},

	"a budget holds neither a delete nor a terminating pod": func(s scene) {
		_, pod := s.runPod()
		s.addBudget("guard", atLeast("1"))(counts{expected: 1, healthy: 1, desired: 1})
		require.NoError(s.t, s.Cluster.DeletePod(s.t.Context(), pod, longGrace))
		require.NoError(s.t, s.evict(pod))
	},

	"a budget doesn't hold a pending pod": func(s scene) {
		s.Create(s.t, s.newPod("web"))
		s.addBudget("guard", atLeast("1"))(counts{expected: 1, desired: 1})
		pod := s.awaitUnschedulable()
		require.NoError(s.t, s.evict(pod))
		requireError(s.t, s.evict(pod), apierrors.IsNotFound)
	},

	"a budget that is met lets an unready pod go": func(s scene) {
		_, pods := s.runReplicas(2)
		s.MakeUnready(s.t, s.name, pods[0].Name)
		s.addBudget("guard", atLeast("1"))(counts{expected: 2, healthy: 1, desired: 1})
		require.ErrorIs(s.t, s.evict(pods[1]), kube.ErrRefusedByBudget)
		require.NoError(s.t, s.evict(pods[0]))
	},

	"a budget that is not met holds an unready pod unless its policy says otherwise": func(s scene) {
		_, pod := s.runPod()
		s.MakeUnready(s.t, s.name, pod.Name)
		spec := atLeast("1")
		s.addBudget("strict", spec)(counts{expected: 1, desired: 1})
		require.ErrorIs(s.t, s.evict(pod), kube.ErrRefusedByBudget)

		s.Delete(s.t, s.newBudget("strict", spec))
		spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		s.addBudget("lenient", spec)(counts{expected: 1, desired: 1})
		require.NoError(s.t, s.evict(pod))
	},

	"two budgets on one pod are an error and no refusal": func(s scene) {
		_, pod := s.runPod()
		s.addBudget("first", atLeast("0"))(counts{expected: 1, healthy: 1, allowed: 1})
		s.addBudget("second", atLeast("0"))(counts{expected: 1, healthy: 1, allowed: 1})

		err := s.evict(pod)

		requireError(s.t, err, apierrors.IsInternalError)
		require.ErrorContains(s.t, err, "more than one PodDisruptionBudget")
	},
}
