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

// The rules of the kinds that a Cluster watches. The scheduling rule for pods keeps all that the plain one does.
var (
	NodeRule          = CacheRule[*corev1.Node]{Trim: trimNode, Index: GroupPrefix}
	PodRule           = CacheRule[*corev1.Pod]{Trim: trimPod, Index: func(pod *corev1.Pod) string { return pod.Spec.NodeName }}
	SchedulingPodRule = CacheRule[*corev1.Pod]{Trim: pods.TrimPod, Index: PodRule.Index}
	AttachmentRule    = CacheRule[*storagev1.VolumeAttachment]{Trim: trimAttachment, Index: func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }}

	BudgetRule       = byNamespace(trimBudget)
	ClaimRule        = byNamespace(pods.TrimClaim)
	DaemonSetRule    = byNamespace(pods.TrimDaemonSet)
	VolumeRule       = byNamespace(pods.TrimVolume)
	StorageClassRule = byNamespace(pods.TrimStorageClass)
	NamespaceRule    = byNamespace(pods.TrimNamespace)
	DeploymentRule   = byNamespace(pods.TrimDeployment)
	StatefulSetRule  = byNamespace(pods.TrimStatefulSet)
	ServiceRule      = CacheRule[*corev1.Service]{Trim: trimService, Index: func(service *corev1.Service) string { return string(service.Spec.Type) }}
)

func byNamespace[T metav1.Object](trim func(T) T) CacheRule[T] {
	return CacheRule[T]{Trim: trim, Index: T.GetNamespace}
}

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
	kept.DeletionTimestamp, kept.Finalizers = node.DeletionTimestamp, node.Finalizers
	kept.Labels = node.Labels
	kept.Annotations = node.Annotations
	return kept
}

// trimPod also drops what only decides where a pod fits. Its requests stay, for the groups' requested shares.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	kept := pods.TrimPod(pod)
	kept.Spec.TopologySpreadConstraints = nil
	// A drain has to know where else a pod that tolerates its cordon could run.
	if !pods.ToleratesCordon(pod) || pods.BelongsToNode(pod) {
		kept.Spec.NodeSelector, kept.Spec.Affinity = nil, nil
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

func trimService(service *corev1.Service) *corev1.Service {
	return &corev1.Service{ObjectMeta: identity(&service.ObjectMeta), Spec: corev1.ServiceSpec{Type: service.Spec.Type}}
}
