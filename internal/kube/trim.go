package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// CacheRule says how every Cluster caches one kind of object.
type CacheRule[T any] struct {
	// Trim returns a copy with only the fields that Drover reads. The copy shares memory with the original.
	Trim func(T) T
	// Index returns the value under which Cache.Indexed finds the object.
	Index func(T) string
}

// The rules of the five kinds that a Cluster watches.
var (
	NodeRule = CacheRule[*corev1.Node]{
		Trim:  trimNode,
		Index: GroupPrefix,
	}
	PodRule = CacheRule[*corev1.Pod]{
		Trim:  trimPod,
		Index: func(pod *corev1.Pod) string { return pod.Spec.NodeName },
	}
	BudgetRule = CacheRule[*policyv1.PodDisruptionBudget]{
		Trim:  trimBudget,
		Index: (*policyv1.PodDisruptionBudget).GetNamespace,
	}
	AttachmentRule = CacheRule[*storagev1.VolumeAttachment]{
		Trim:  trimAttachment,
		Index: func(attachment *storagev1.VolumeAttachment) string { return attachment.Spec.NodeName },
	}
	ClaimRule = CacheRule[*corev1.PersistentVolumeClaim]{
		Trim:  trimClaim,
		Index: (*corev1.PersistentVolumeClaim).GetNamespace,
	}
)

var keptPodAnnotations = []string{corev1.MirrorPodAnnotationKey, pods.AnnotationDoNotDisrupt}

// NodePrefix returns a node's name up to, and without, its last dash.
// A name with no dash is its own prefix.
func NodePrefix(nodeName string) string {
	if dash := strings.LastIndexByte(nodeName, '-'); dash >= 0 {
		return nodeName[:dash]
	}
	return nodeName
}

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion}
}

func trimNode(node *corev1.Node) *corev1.Node {
	info := &node.Status.NodeInfo
	kept := &corev1.Node{
		ObjectMeta: identity(&node.ObjectMeta),
		Spec:       node.Spec,
		Status: corev1.NodeStatus{
			Conditions:  node.Status.Conditions,
			Capacity:    node.Status.Capacity,
			Allocatable: node.Status.Allocatable,
			NodeInfo:    corev1.NodeSystemInfo{BootID: info.BootID, SystemUUID: info.SystemUUID, MachineID: info.MachineID, KubeletVersion: info.KubeletVersion},
		},
	}
	kept.CreationTimestamp = node.CreationTimestamp
	kept.DeletionTimestamp = node.DeletionTimestamp
	kept.Labels = node.Labels
	kept.Annotations = node.Annotations
	return kept
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	kept := &corev1.Pod{
		ObjectMeta: identity(&pod.ObjectMeta),
		Spec: corev1.PodSpec{
			NodeName:                      pod.Spec.NodeName,
			Priority:                      pod.Spec.Priority,
			PriorityClassName:             pod.Spec.PriorityClassName,
			Tolerations:                   pod.Spec.Tolerations,
			TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
	kept.Labels = pod.Labels
	kept.OwnerReferences = pod.OwnerReferences
	kept.CreationTimestamp = pod.CreationTimestamp
	kept.DeletionTimestamp = pod.DeletionTimestamp
	kept.DeletionGracePeriodSeconds = pod.DeletionGracePeriodSeconds
	for _, key := range keptPodAnnotations {
		if value, ok := pod.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&kept.ObjectMeta, key, value)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			kept.Spec.Volumes = append(kept.Spec.Volumes, volume)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			kept.Status.Conditions = []corev1.PodCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return kept
}

func trimBudget(budget *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	kept := &policyv1.PodDisruptionBudget{ObjectMeta: identity(&budget.ObjectMeta), Spec: budget.Spec, Status: budget.Status}
	// Without it, the status's observed generation would mean nothing.
	kept.Generation = budget.Generation
	return kept
}

func trimAttachment(attachment *storagev1.VolumeAttachment) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{
		ObjectMeta: identity(&attachment.ObjectMeta),
		Spec:       storagev1.VolumeAttachmentSpec{NodeName: attachment.Spec.NodeName, Source: attachment.Spec.Source},
		Status:     storagev1.VolumeAttachmentStatus{Attached: attachment.Status.Attached},
	}
}

func trimClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: identity(&claim.ObjectMeta),
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: claim.Spec.VolumeName},
	}
}
