package kube

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

// The rules of the kinds that tell of volume limits, devices and requests for capacity.
var (
	CSINodeRule               = byNamespace(trimCSINode)
	ResourceSliceRule         = CacheRule[*resourcev1.ResourceSlice]{Trim: trimSlice, Index: nodeOfSlice}
	ResourceClaimRule         = byNamespace(trimResourceClaim)
	ResourceClaimTemplateRule = byNamespace(trimResourceClaimTemplate)
	DeviceClassRule           = byNamespace(trimDeviceClass)
	PodTemplateRule           = byNamespace(trimPodTemplate)
	ProvisioningRequestRule   = byNamespace(trimProvisioningRequest)
)

func trimCSINode(node *storagev1.CSINode) *storagev1.CSINode {
	kept := &storagev1.CSINode{ObjectMeta: identity(&node.ObjectMeta)}
	for _, driver := range node.Spec.Drivers {
		kept.Spec.Drivers = append(kept.Spec.Drivers, storagev1.CSINodeDriver{Name: driver.Name, Allocatable: driver.Allocatable})
	}
	return kept
}

func trimSlice(slice *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	return &resourcev1.ResourceSlice{ObjectMeta: identity(&slice.ObjectMeta), Spec: slice.Spec}
}

func nodeOfSlice(slice *resourcev1.ResourceSlice) string { return ptr.Deref(slice.Spec.NodeName, "") }

func trimResourceClaim(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	kept := &resourcev1.ResourceClaim{
		ObjectMeta: identity(&claim.ObjectMeta),
		Spec:       claim.Spec,
		Status:     resourcev1.ResourceClaimStatus{Allocation: claim.Status.Allocation, ReservedFor: claim.Status.ReservedFor},
	}
	kept.OwnerReferences, kept.DeletionTimestamp = claim.OwnerReferences, claim.DeletionTimestamp
	return kept
}

func trimResourceClaimTemplate(template *resourcev1.ResourceClaimTemplate) *resourcev1.ResourceClaimTemplate {
	return &resourcev1.ResourceClaimTemplate{
		ObjectMeta: identity(&template.ObjectMeta),
		Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: template.Spec.Spec},
	}
}

func trimDeviceClass(class *resourcev1.DeviceClass) *resourcev1.DeviceClass {
	kept := &resourcev1.DeviceClass{ObjectMeta: identity(&class.ObjectMeta), Spec: class.Spec}
	// Of two classes for one extended resource, the scheduler takes the newer.
	kept.CreationTimestamp = class.CreationTimestamp
	return kept
}

func trimPodTemplate(template *corev1.PodTemplate) *corev1.PodTemplate {
	return &corev1.PodTemplate{ObjectMeta: identity(&template.ObjectMeta), Template: template.Template}
}

func trimProvisioningRequest(request *ProvisioningRequest) *ProvisioningRequest {
	kept := &ProvisioningRequest{ObjectMeta: identity(&request.ObjectMeta), Spec: request.Spec, Status: request.Status}
	kept.Generation, kept.CreationTimestamp, kept.DeletionTimestamp = request.Generation, request.CreationTimestamp, request.DeletionTimestamp
	return kept
}
