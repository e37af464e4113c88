package machines_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

// deployWeb runs webImage on the group's nodes, with a budget of one pod, and waits until all pods are ready.
func (d *installation) deployWeb(replicas int32) {
	d.t.Helper()
	meta := metav1.ObjectMeta{Name: d.name, Labels: map[string]string{"app": d.name}}
	selector := &metav1.LabelSelector{MatchLabels: meta.Labels}
	_, err := d.plane.Client.AppsV1().Deployments(metav1.NamespaceDefault).Create(d.t.Context(), &appsv1.Deployment{
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{
			NodeSelector: map[string]string{kube.LabelGroup: d.name},
			Tolerations:  []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}},
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{
				{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor)},
			},
			Containers: []corev1.Container{{
				Name: "web", Image: webImage, ImagePullPolicy: corev1.PullNever,
				ReadinessProbe: &corev1.Probe{
					PeriodSeconds: 1, TimeoutSeconds: 10, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}},
				},
			}},
		}}},
	}, metav1.CreateOptions{})
	require.NoError(d.t, err)
	_, err = d.plane.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Create(d.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(1))},
	}, metav1.CreateOptions{})
	require.NoError(d.t, err)
	d.awaitWeb(int(replicas))
}

// awaitWeb returns the ready pods, once there are so many.
func (d *installation) awaitWeb(count int) (pods []corev1.Pod) {
	d.t.Helper()
	await(d.t, fmt.Sprint(count, " ready pods"), func() bool {
		var err error
		pods, err = d.readyPods(d.t.Context())
		require.NoError(d.t, err)
		return len(pods) == count
	})
	return pods
}

// readyPods are those to which a Service would send requests.
func (d *installation) readyPods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := d.plane.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=" + d.name})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	}), nil
}

// traffic is what a client of the ready pods saw.
type traffic struct {
	answersByNode map[string]int
	failures      []error
	fewestReady   int
}

// askDuring asks every ready pod, round after round, from before the action until after it.
func (d *installation) askDuring(action func()) traffic {
	seen := traffic{answersByNode: map[string]int{}, fewestReady: math.MaxInt}
	round := func() {
		pods, err := d.readyPods(d.t.Context())
		if err != nil {
			seen.failures = append(seen.failures, err)
		}
		seen.fewestReady = min(seen.fewestReady, len(pods))
		for _, pod := range pods {
			if err := ask(pod.Status.PodIP); err != nil {
				seen.failures = append(seen.failures, fmt.Errorf("pod %s on %s: %w", pod.Name, pod.Spec.NodeName, err))
			} else {
				seen.answersByNode[pod.Spec.NodeName]++
			}
		}
	}
	round()
	ctx, stop := context.WithCancel(d.t.Context())
	defer stop()
	var client sync.WaitGroup
	client.Go(func() { wait.Until(round, testbed.Tick, ctx.Done()) })
	action()
	stop()
	client.Wait()
	round()
	return seen
}
