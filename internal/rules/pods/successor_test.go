package pods_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/rules/pods"
)

func ofDeployment(p *corev1.Pod) {
	p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "abc"
	p.OwnerReferences[0].APIVersion, p.OwnerReferences[0].Name = "apps/v1", "my-web-abc"
}

func TestAReleasedPodKeepsItsWorkloadAndComesBackAsItWas(t *testing.T) {
	before := newPod(ofDeployment, annotated("note", "kept"))
	pod := before.DeepCopy()
	pods.Release(pod, time.Unix(1000, 0))

	for _, p := range []*corev1.Pod{before, pod, pods.TrimPod(pod)} {
		workload, _ := pods.WorkloadOf(p)
		assert.Equal(t, "Deployment shop/my-web", workload.String())
		assert.Equal(t, workload, pods.ParseWorkload(workload.String()))
		assert.Equal(t, p != before, pods.IsReleased(p))
	}
	assert.Equal(t, map[string]string{"app": "web"}, pod.Labels)
	assert.Equal(t, int64(1000), pods.ReleasedAt(pod).Unix())
	pods.TakeBack(pod)
	assert.Equal(t, before, pod)
}

func TestWhereASuccessorMayRunBesideAPod(t *testing.T) {
	claims := map[string]*corev1.PersistentVolumeClaim{}
	mounts := func(modes ...corev1.PersistentVolumeAccessMode) edit {
		name := fmt.Sprint(modes)
		claims["shop/"+name] = &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{AccessModes: modes}}
		return func(p *corev1.Pod) {
			p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
		}
	}
	surge := func(value string) appsv1.DeploymentStrategy {
		return appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(value))}}
	}
	optIn, whole := annotated(pods.AnnotationSuccessorFirst, "true"), &policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.Parse("100%"))}
	for name, c := range map[string]struct {
		pod      *corev1.Pod
		strategy appsv1.DeploymentStrategy
		budget   *policyv1.PodDisruptionBudgetSpec
		want     bool
	}{
		"by default":            {pod: newPod(ofDeployment), want: true},
		"without a Deployment":  {pod: newPod()},
		"a surge of 1%":         {pod: newPod(ofDeployment), strategy: surge("1%"), want: true},
		"a surge of 0":          {pod: newPod(ofDeployment), strategy: surge("0")},
		"a surge of 0%":         {pod: newPod(ofDeployment, optIn), strategy: surge("0%")},
		"Recreate":              {pod: newPod(ofDeployment), strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}},
		"a shared volume":       {pod: newPod(ofDeployment, mounts(corev1.ReadWriteMany)), want: true},
		"a disk":                {pod: newPod(ofDeployment, mounts(corev1.ReadWriteOnce), optIn)},
		"a disk for one pod":    {pod: newPod(ofDeployment, mounts(corev1.ReadWriteOncePod))},
		"a disk that it writes": {pod: newPod(ofDeployment, mounts(corev1.ReadWriteOnce, corev1.ReadOnlyMany))},
		"one that it only reads": {want: true, pod: newPod(ofDeployment, mounts(corev1.ReadWriteOnce, corev1.ReadOnlyMany), func(p *corev1.Pod) {
			p.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true
		})},
		"scratch space":       {pod: newPod(ofDeployment, emptyDir("")), want: true},
		"minAvailable: 1":     {pod: newPod(ofDeployment), budget: &policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.Parse("1"))}, want: true},
		"minAvailable: 100%":  {pod: newPod(ofDeployment), budget: whole},
		"but the pod opts in": {pod: newPod(ofDeployment, optIn), budget: whole, want: true},
		"maxUnavailable: 0%":  {pod: newPod(ofDeployment), budget: &policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.Parse("0%"))}},
		"a budget that a release would leave": {pod: newPod(ofDeployment), budget: &policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "abc"}},
		}},
	} {
		var budgets []*policyv1.PodDisruptionBudget
		if c.budget != nil {
			budgets = append(budgets, &policyv1.PodDisruptionBudget{Spec: *c.budget})
		}
		deployment := pods.TrimDeployment(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Strategy: c.strategy}})
		claimOf := func(key string) *corev1.PersistentVolumeClaim { return pods.TrimClaim(claims[key]) }
		assert.Equal(t, c.want, pods.MaySurge(pods.TrimPod(c.pod), budgets, func(string) *appsv1.Deployment { return deployment }, claimOf), name)
	}
}
