package kubetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/drover-project/drover/internal/kube"
	podrules "github.com/drover-project/drover/internal/rules/pods"
)

const (
	patience = 2 * time.Minute
	tick     = 20 * time.Millisecond
	// longGrace keeps a deleted pod in sight for the rest of its test.
	longGrace = int64(3600)
	sceneKey  = "example.com/scene"
)

// scene is one test's corner of the cluster. Its name is that of its namespace, and the prefix of its Nodes.
type scene struct {
	Subject
	t    *testing.T
	name string
}

func (s scene) eventually(check func(t *assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, patience, tick)
}

func (s scene) newNode(suffix string) *corev1.Node {
	room := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110")}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        s.name + "-" + suffix,
			Labels:      map[string]string{sceneKey: s.name},
			Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"},
		},
		Spec:   corev1.NodeSpec{ProviderID: "sim://" + s.name + "/" + suffix},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.33.0"}},
	}
}

// addNode returns a new Node once it can take pods.
func (s scene) addNode(suffix string) (node *corev1.Node) {
	s.t.Helper()
	require.NoError(s.t, s.Cluster.CreateNode(s.t.Context(), s.newNode(suffix)))
	s.eventually(func(t *assert.CollectT) {
		node = s.getNode(t, s.name+"-"+suffix)
		assert.Equal(t, corev1.ConditionTrue, kube.ReadyCondition(node).Status)
		assert.Empty(t, node.Spec.Taints)
	})
	return node
}

func (s scene) getNode(t require.TestingT, name string) *corev1.Node {
	node, err := s.Cluster.GetNode(s.t.Context(), name)
	require.NoError(t, err)
	return node
}

// patchNode tries again on conflicts, because a real cluster's controllers write to Nodes too.
func (s scene) patchNode(name string, edit func(*corev1.Node)) {
	s.t.Helper()
	require.NoError(s.t, kube.EditNode(s.t.Context(), s.Cluster, s.getNode(s.t, name), edit))
}

func (s scene) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name, Labels: map[string]string{"app": "web"}}
}

func selectWeb() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
}

func (s scene) template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selectWeb().MatchLabels},
		Spec: corev1.PodSpec{
			NodeSelector:                  map[string]string{sceneKey: s.name},
			Containers:                    []corev1.Container{{Name: "main", Image: "pause"}},
			TerminationGracePeriodSeconds: new(longGrace),
		},
	}
}

func (s scene) newPod(name string) *corev1.Pod {
	return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: s.meta(name), Spec: s.template().Spec}
}

func (s scene) newDeployment(replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: s.meta("web"),
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selectWeb(), Template: s.template()},
	}
}

func (s scene) newDaemonSet() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: s.meta("web"),
		Spec: appsv1.DaemonSetSpec{Selector: selectWeb(), Template: s.template()},
	}
}

func (s scene) newBudget(name string, spec policyv1.PodDisruptionBudgetSpec) *policyv1.PodDisruptionBudget {
	spec.Selector = selectWeb()
	return &policyv1.PodDisruptionBudget{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: s.meta(name), Spec: spec,
	}
}

func atLeast(share string) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.Parse(share))}
}

func allBut(share string) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.Parse(share))}
}

func (s scene) podsOn(t require.TestingT, node *corev1.Node) []*corev1.Pod {
	pods, err := s.Cluster.ListPods(s.t.Context(), node.Name)
	require.NoError(t, err)
	return pods
}

// awaitPods returns a Node's pods once it has exactly this many, and all are ready.
func (s scene) awaitPods(node *corev1.Node, count int) (pods []*corev1.Pod) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		pods = s.podsOn(t, node)
		assert.Len(t, pods, count)
		for _, pod := range pods {
			assert.Equal(t, corev1.ConditionTrue, podrules.Condition(pod, corev1.PodReady).Status)
		}
	})
	return pods
}

// awaitUnschedulable returns the scene's pod that the scheduler has found no node for.
func (s scene) awaitUnschedulable() (found *corev1.Pod) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		for _, pod := range s.podsOn(t, &corev1.Node{}) {
			if pod.Namespace == s.name {
				found = pod
			}
		}
		require.NotNil(t, found)
		assert.Equal(t, corev1.PodReasonUnschedulable, podrules.Condition(found, corev1.PodScheduled).Reason)
	})
	return found
}

// runPod returns a new Node and the one ready pod on it.
func (s scene) runPod() (*corev1.Node, *corev1.Pod) {
	s.t.Helper()
	node := s.addNode("a")
	s.Create(s.t, s.newPod("web"))
	return node, s.awaitPods(node, 1)[0]
}

func requireError(t require.TestingT, err error, isKind func(error) bool) {
	require.True(t, isKind(err), "the wrong kind of error: %v", err)
}
