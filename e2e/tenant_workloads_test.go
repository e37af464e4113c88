package e2e_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func annotated(template corev1.PodTemplateSpec, key, value string) corev1.PodTemplateSpec {
	template = *template.DeepCopy()
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value)
	return template
}

func safeToEvict(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return annotated(template, "cluster-autoscaler.kubernetes.io/safe-to-evict", "true")
}

// runReplicas starts a Deployment that has its app's name, and doesn't wait for it.
func (c *tenant) runReplicas(replicas int32, template corev1.PodTemplateSpec, edits ...func(*appsv1.DeploymentSpec)) {
	c.t.Helper()
	app := template.Labels["app"]
	spec := appsv1.DeploymentSpec{Replicas: &replicas, Selector: appSelector(app), Template: template}
	for _, edit := range edits {
		edit(&spec)
	}
	_, err := c.client.AppsV1().Deployments(c.name).Create(c.t.Context(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app}, Spec: spec}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// serve is runReplicas that waits.
func (c *tenant) serve(replicas int32, template corev1.PodTemplateSpec, edits ...func(*appsv1.DeploymentSpec)) {
	c.t.Helper()
	c.runReplicas(replicas, template, edits...)
	c.awaitServing(template.Labels["app"], int(replicas))
}

// awaitASecondOld comes before a drain. Kubernetes keeps whole seconds, so a pod of the cordon's own second counts as having passed it.
func (c *tenant) awaitASecondOld() {
	c.t.Helper()
	for _, pod := range c.pods(workload) {
		awaitTrue(c.t, pod.Name+" to be a second old", func() bool { return time.Since(pod.CreationTimestamp.Time) > time.Second })
	}
}

// runJob starts a Job that a single eviction fails.
func (c *tenant) runJob(template corev1.PodTemplateSpec) {
	c.t.Helper()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err := c.client.BatchV1().Jobs(c.name).Create(c.t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: template.Labels["app"]}, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: template},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.awaitServing(template.Labels["app"], 1)
}

// setStatus plays a pod's kubelet.
func (c *tenant) setStatus(ctx context.Context, pod string, phase corev1.PodPhase, ready corev1.ConditionStatus) error {
	patch := fmt.Appendf(nil, `{"status": {"phase": %q, "conditions": [{"type": "Ready", "status": %q}]}}`, phase, ready)
	_, err := c.client.CoreV1().Pods(c.name).Patch(ctx, pod, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func (c *tenant) endPod(app string, phase corev1.PodPhase) {
	c.t.Helper()
	require.NoError(c.t, c.setStatus(c.t.Context(), c.pods(app)[0].Name, phase, corev1.ConditionFalse))
}

// startPodsWhere plays the kubelets of an app whose pods have testbed.ManualStartAnnotation. They turn ready only on a Node that works.
func (c *tenant) startPodsWhere(app string, works func(*corev1.Node) bool) {
	c.everyTick(func(ctx context.Context) {
		list, _ := c.client.CoreV1().Pods(c.name).List(ctx, ofApp(app))
		for _, pod := range list.Items {
			if pod.Status.Phase != corev1.PodPending || pod.Spec.NodeName == "" {
				continue
			}
			if node, err := c.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{}); err == nil {
				_ = c.setStatus(ctx, pod.Name, corev1.PodRunning, map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[works(node)])
			}
		}
	})
}

// awaitKubeEvent waits until `kubectl describe` shows the text for an object, such as node/NAME.
func (c *tenant) awaitKubeEvent(object, pattern string) {
	c.t.Helper()
	testbed.Await(c.t, fmt.Sprintf("an Event of %s to say %q", object, pattern), func(context.Context) error {
		if _, events, _ := strings.Cut(c.kubectl("describe", object), "\nEvents:"); !regexp.MustCompile(pattern).MatchString(events) {
			return fmt.Errorf("it has %s", events)
		}
		return nil
	})
}

// planned returns what `drover plan` prints of a spec.
func (u *user) planned(spec groupSpec) string { return u.run("plan", "-f", u.file(u.yamlOf(spec))) }
