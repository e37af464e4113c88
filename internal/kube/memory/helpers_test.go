package memory_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube/memory"
)

const (
	startTime = 10 * time.Second
	stopTime  = 5 * time.Second
)

var (
	instant = memory.Options{}
	slow    = memory.Options{PodStartTime: startTime, PodStopTime: stopTime}
)

// world is a cluster whose helpers fail the test.
type world struct {
	*memory.Cluster
	t testing.TB
}

func open(tb testing.TB, opts memory.Options) world {
	tb.Helper()
	cluster, err := memory.New(tb.Context(), opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, cluster.Close()) })
	return world{cluster, tb}
}

// simulate runs a scenario on a clock that moves only in pass.
func simulate(t *testing.T, opts memory.Options, scenario func(*testing.T, world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { scenario(t, open(t, opts)) })
}

func pass(duration time.Duration) {
	<-time.After(duration)
	synctest.Wait()
}

// newNode has 4 CPUs, 16 GiB and room for 110 pods.
func newNode(name string, edits ...func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110"),
		}},
	}
	for _, edit := range edits {
		edit(node)
	}
	return node
}

func tainted(effect corev1.TaintEffect) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{{Key: "team", Value: "ml", Effect: effect}} }
}

func inZone(zone string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Labels["zone"] = zone }
}

func holding(name corev1.ResourceName, amount string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Status.Allocatable[name] = resource.MustParse(amount) }
}

func readiness(status corev1.ConditionStatus) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
	}
}

func cordoned(node *corev1.Node) { node.Spec.Unschedulable = true }

func unready(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
}

// The manifests take further fields in YAML's flow style. All their pods have the label app: NAME.
const container = "containers: [{name: main, image: pause}]"

func requesting(requests string) string {
	return "containers: [{name: main, image: pause, resources: {requests: {" + requests + "}}}]"
}

func pod(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {app: %[1]s}}, spec: {%s}}\n", name, spec)
}

func workload(kind, name, spec, podSpec string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %s
metadata: {name: %[2]s}
spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s}}, %[3]s}
`, kind, name, spec, podSpec)
}

func deployment(name string, replicas int, podSpec string) string {
	return workload("Deployment", name, fmt.Sprintf("replicas: %d", replicas), podSpec)
}

func agent(podSpec string) string { return workload("DaemonSet", "agent", "", podSpec) }

func budget(name, app, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}}, %s}}\n", name, app, spec)
}

func (w world) addNode(name string, edits ...func(*corev1.Node)) {
	w.t.Helper()
	require.NoError(w.t, w.CreateNode(w.t.Context(), newNode(name, edits...)))
}

func (w world) editNode(name string, edit func(*corev1.Node)) {
	w.t.Helper()
	require.NoError(w.t, w.UpdateNode(name, edit))
}

func (w world) deleteNode(name string) {
	w.t.Helper()
	node, err := w.GetNode(w.t.Context(), name)
	require.NoError(w.t, err)
	require.NoError(w.t, w.DeleteNode(w.t.Context(), node))
}

func (w world) editPod(pod *corev1.Pod, edit func(*corev1.Pod)) {
	w.t.Helper()
	require.NoError(w.t, w.UpdatePod(pod.Namespace, pod.Name, edit))
}

func (w world) apply(manifests string) []string {
	w.t.Helper()
	results, err := w.Apply(manifests)
	require.NoError(w.t, err)
	return outcomes(results)
}

func (w world) delete(manifests string) []string {
	w.t.Helper()
	results, err := w.Delete(manifests)
	require.NoError(w.t, err)
	return outcomes(results)
}

func outcomes(results []memory.Result) []string {
	var all []string
	for _, result := range results {
		all = append(all, result.Outcome)
	}
	return all
}

func (w world) evict(pod *corev1.Pod) error { return w.EvictPod(w.t.Context(), pod, nil) }

// statuses counts the pods by status.
func (w world) statuses() map[string]int {
	counts := map[string]int{}
	for _, pod := range w.Pods() {
		status, _ := memory.PodStatus(pod)
		counts[status]++
	}
	return counts
}

// spread counts the pods by node.
func (w world) spread() map[string]int {
	counts := map[string]int{}
	for _, pod := range w.Pods() {
		counts[pod.Spec.NodeName]++
	}
	return counts
}

func (w world) budgetStatus(name string) policyv1.PodDisruptionBudgetStatus {
	w.t.Helper()
	budgets, err := w.WatchBudgets(w.t.Context(), nil)
	require.NoError(w.t, err)
	return budgets.Get("default/" + name).Status
}

func isReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}
