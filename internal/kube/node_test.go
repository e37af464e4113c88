package kube_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func clusterWithNode(t *testing.T) (*memory.Cluster, *corev1.Node) {
	cluster, err := memory.New(t.Context(), memory.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = cluster.Close() })
	require.NoError(t, cluster.CreateNode(t.Context(), nodeOfMachine("sim://ours")))
	return cluster, cluster.Nodes()[0]
}

func nodeOfMachine(providerID string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "web-1"}, Spec: corev1.NodeSpec{ProviderID: providerID}}
}

func cordonNode(node *corev1.Node) { node.Spec.Unschedulable = true }

func TestANodeIsOursByItsProviderIDAndNotByItsName(t *testing.T) {
	require.Nil(t, kube.Own(nodeOfMachine(""), ""))
	cluster, _ := clusterWithNode(t)
	for _, test := range []struct {
		name, providerID string
		ours             bool
	}{{"web-1", "sim://ours", true}, {"web-1", "sim://other", false}, {"web-2", "sim://ours", false}} {
		node, err := kube.ReadOwn(t.Context(), cluster, test.name, test.providerID)
		require.NoError(t, err)
		require.Equal(t, test.ours, node != nil, test)
	}
	require.NoError(t, cluster.Close())
	_, err := kube.ReadOwn(t.Context(), cluster, "web-1", "sim://ours")
	require.Error(t, err, "a cluster that is away says nothing of the Node")
}

func TestAnEditFromAStaleCopyKeepsWhatOthersWrote(t *testing.T) {
	cluster, cached := clusterWithNode(t)
	theirs := []corev1.Taint{{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}}
	require.NoError(t, cluster.UpdateNode("web-1", func(node *corev1.Node) { node.Spec.Taints = theirs }))
	ours := corev1.Taint{Key: "ours", Effect: corev1.TaintEffectNoSchedule}
	require.NoError(t, kube.EditNode(t.Context(), cluster, cached, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, ours) }))
	require.Equal(t, []corev1.Taint{theirs[0], ours}, cluster.Nodes()[0].Spec.Taints)
	require.Empty(t, cached.Spec.Taints, "the cache's copy was changed")
}

func TestAnEditLeavesANodeThatIsGoneOrAnothersAlone(t *testing.T) {
	cluster, cached := clusterWithNode(t)
	require.NoError(t, cluster.DeleteNode(t.Context(), cached))
	require.NoError(t, kube.EditNode(t.Context(), cluster, cached, cordonNode))
	require.NoError(t, kube.EditNode(t.Context(), cluster, nil, cordonNode))
	require.NoError(t, cluster.CreateNode(t.Context(), nodeOfMachine("sim://other")))
	require.NoError(t, kube.EditNode(t.Context(), cluster, cached, cordonNode))
	require.False(t, cluster.Nodes()[0].Spec.Unschedulable)
}

func TestAnEditThatChangesNothingMakesNoCall(t *testing.T) {
	cluster, cached := clusterWithNode(t)
	require.NoError(t, cluster.Close())
	require.NoError(t, kube.EditNode(t.Context(), cluster, cached, func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{} }))
}

func TestAnEditThatAlwaysLosesGivesUp(t *testing.T) {
	cluster, cached := clusterWithNode(t)
	err := kube.EditNode(t.Context(), cluster, cached, func(node *corev1.Node) {
		cordonNode(node)
		require.NoError(t, cluster.UpdateNode("web-1", func(rival *corev1.Node) {
			rival.Annotations = map[string]string{"seen": fmt.Sprint("version ", node.ResourceVersion)}
		}))
	})
	require.True(t, apierrors.IsConflict(err), err)
}

func TestATaintIsKnownByItsKeyAndEffect(t *testing.T) {
	node := nodeOfMachine("")
	node.Spec.Taints = kube.Taints([]*v1.NodeTaint{
		{Key: "a", Value: "1", Effect: v1.NodeTaint_NO_SCHEDULE},
		{Key: "a", Value: "2", Effect: v1.NodeTaint_NO_EXECUTE},
		{Key: "b", Effect: v1.NodeTaint_PREFER_NO_SCHEDULE},
	})
	kube.RemoveTaints(node, corev1.Taint{Key: "a", Value: "another", Effect: "NoSchedule"})
	require.Equal(t, []corev1.Taint{{Key: "a", Value: "2", Effect: "NoExecute"}, {Key: "b", Effect: "PreferNoSchedule"}}, node.Spec.Taints)
}

func TestTheReadyConditionIsFoundAmongOthers(t *testing.T) {
	node := nodeOfMachine("")
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}}
	require.Empty(t, kube.ReadyCondition(node).Status)
	node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse})
	require.Equal(t, corev1.ConditionFalse, kube.ReadyCondition(node).Status)
}
