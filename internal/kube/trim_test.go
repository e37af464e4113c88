package kube_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

func whatADrainReads(pod *corev1.Pod) []any {
	return []any{
		pod.UID, pod.Labels, pod.CreationTimestamp, pod.Spec.Tolerations, pod.Spec.PriorityClassName, pods.IsCritical(pod), pods.IsReady(pod),
		pods.BelongsToNode(pod), pods.Hold(pod, pods.Clock{Log: &group.Deadlines{}}), pod.Status.StartTime, pods.IsReleased(pod), pods.OptsOut(pod), pod.OwnerReferences, pods.GraceSeconds(pod), pods.DeletedAt(pod),
		pods.ClaimName(pod, &pod.Spec.Volumes[0]), pods.ClaimName(pod, &pod.Spec.Volumes[1]),
	}
}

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
		for _, key := range []string{corev1.MirrorPodAnnotationKey, pods.AnnotationDoNotDisrupt, pods.AnnotationSafeToEvict, pods.AnnotationReleasedHash} {
			pod.Annotations[key] = "true"
		}
		pod.DeletionTimestamp = new(metav1.Unix(seed, 0))
		pod.Status.Conditions[0].Type = corev1.PodReady
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "a", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: pod.Spec.Volumes[0].PersistentVolumeClaim}},
			{Name: "b", VolumeSource: corev1.VolumeSource{Ephemeral: pod.Spec.Volumes[0].Ephemeral}},
			{Name: "c", VolumeSource: corev1.VolumeSource{HostPath: pod.Spec.Volumes[0].HostPath}},
		}

		shared := kube.SchedulingPodRule.Trim(pod)

		require.Equal(t, shared, kube.SchedulingPodRule.Trim(shared), "a listed pod is trimmed twice")
		require.Equal(t, kube.PodRule.Trim(pod), kube.PodRule.Trim(shared))
		drained := kube.PodRule.Trim(pod)
		require.Equal(t, drained, kube.PodRule.Trim(drained))
		require.Equal(t, whatADrainReads(pod), whatADrainReads(drained))
		require.Equal(t, kube.ClaimRule.Trim(claim), kube.ClaimRule.Trim(kube.ClaimRule.Trim(claim)))
	}
}
