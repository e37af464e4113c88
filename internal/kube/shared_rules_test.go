package kube_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// Every field is filled, so this fails when a rule starts to keep one that the shared rule drops.
func TestSharedCachesKeepAllThatEachServiceReads(t *testing.T) {
	for seed := range int64(20) {
		filler := randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 2).Funcs(
			func(*metav1.FieldsV1, randfill.Continue) {},
			// Of an ephemeral volume, only its name and its kind are read.
			func(*corev1.EphemeralVolumeSource, randfill.Continue) {},
		)
		pod, claim := &corev1.Pod{}, &corev1.PersistentVolumeClaim{}
		filler.Fill(pod)
		filler.Fill(claim)
		for _, key := range []string{corev1.MirrorPodAnnotationKey, pods.AnnotationDoNotDisrupt, pods.AnnotationSafeToEvict} {
			pod.Annotations[key] = "true"
		}
		pod.Status.Conditions[0].Type = corev1.PodReady
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "a", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: pod.Spec.Volumes[0].PersistentVolumeClaim}},
			{Name: "b", VolumeSource: corev1.VolumeSource{Ephemeral: pod.Spec.Volumes[0].Ephemeral}},
			{Name: "c", VolumeSource: corev1.VolumeSource{HostPath: pod.Spec.Volumes[0].HostPath}},
		}

		shared := kube.SharedPodRule.Trim(pod)

		require.Equal(t, shared, kube.SharedPodRule.Trim(shared), "a listed pod is trimmed twice")
		require.Equal(t, kube.PodRule.Trim(pod), kube.PodRule.Trim(shared))
		require.Equal(t, kube.SchedulingPodRule.Trim(pod), kube.SchedulingPodRule.Trim(shared))
		require.Equal(t, kube.ClaimRule.Trim(claim), kube.ClaimRule.Trim(kube.SharedClaimRule.Trim(claim)))
	}
}
