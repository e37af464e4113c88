package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Scheduling has the caches of what decides, beside the Nodes, where a pod can run.
type Scheduling struct {
	// Pods are indexed by the name of their node. They keep other fields than those of WatchPods.
	Pods           Cache[*corev1.Pod]
	DaemonSets     Cache[*appsv1.DaemonSet]
	Claims         Cache[*corev1.PersistentVolumeClaim]
	Volumes        Cache[*corev1.PersistentVolume]
	StorageClasses Cache[*storagev1.StorageClass]
	Namespaces     Cache[*corev1.Namespace]
	CSINodes       Cache[*storagev1.CSINode]
	PodTemplates   Cache[*corev1.PodTemplate]
	// SystemDeployments are those of kube-system.
	SystemDeployments Cache[*appsv1.Deployment]

	// The caches below are empty while the cluster doesn't serve their API.

	// ResourceSlices are indexed by the name of their node, or by "" if they name none.
	ResourceSlices         Cache[*resourcev1.ResourceSlice]
	ResourceClaims         Cache[*resourcev1.ResourceClaim]
	ResourceClaimTemplates Cache[*resourcev1.ResourceClaimTemplate]
	DeviceClasses          Cache[*resourcev1.DeviceClass]
	ProvisioningRequests   Cache[*ProvisioningRequest]
}

// OnAnyChange returns a handler for those who need not know what has changed.
func OnAnyChange[T any](changed func()) Handler[T] { return func(_, _ T) { changed() } }

func (c *client) WatchScheduling(ctx context.Context, podChanged Handler[*corev1.Pod], otherChanged func()) (s Scheduling, err error) {
	const all = metav1.NamespaceAll
	if s.Pods, err = c.watchPods(ctx, SchedulingPodRule, podChanged); err != nil {
		return s, err
	}
	if s.DaemonSets, err = inform(ctx, c.shared, c.apps.DaemonSets(all), DaemonSetRule, OnAnyChange[*appsv1.DaemonSet](otherChanged)); err != nil {
		return s, err
	}
	if s.Claims, err = c.WatchClaims(ctx, OnAnyChange[*corev1.PersistentVolumeClaim](otherChanged)); err != nil {
		return s, err
	}
	if s.Volumes, err = inform(ctx, c.shared, c.core.PersistentVolumes(), VolumeRule, OnAnyChange[*corev1.PersistentVolume](otherChanged)); err != nil {
		return s, err
	}
	if s.StorageClasses, err = inform(ctx, c.shared, c.storage.StorageClasses(), StorageClassRule, OnAnyChange[*storagev1.StorageClass](otherChanged)); err != nil {
		return s, err
	}
	if s.Namespaces, err = inform(ctx, c.shared, c.core.Namespaces(), NamespaceRule, OnAnyChange[*corev1.Namespace](otherChanged)); err != nil {
		return s, err
	}
	if s.CSINodes, err = inform(ctx, c.shared, c.storage.CSINodes(), CSINodeRule, OnAnyChange[*storagev1.CSINode](otherChanged)); err != nil {
		return s, err
	}
	if s.PodTemplates, err = inform(ctx, c.shared, c.core.PodTemplates(all), PodTemplateRule, OnAnyChange[*corev1.PodTemplate](otherChanged)); err != nil {
		return s, err
	}
	system := listWatch(c.apps.Deployments(metav1.NamespaceSystem))
	if s.SystemDeployments, err = informFrom(ctx, c.shared, metav1.NamespaceSystem, system, DeploymentRule, OnAnyChange[*appsv1.Deployment](otherChanged)); err != nil {
		return s, err
	}
	err = c.watchOptionalAPIs(ctx, &s, otherChanged)
	return s, err
}

func (c *client) watchOptionalAPIs(ctx context.Context, s *Scheduling, changed func()) (err error) {
	const all = metav1.NamespaceAll
	if s.ResourceSlices, err = informOptional(ctx, c.shared, c.resource.ResourceSlices(), sharingAmongLikeSlices(),
		OnAnyChange[*resourcev1.ResourceSlice](changed)); err != nil {
		return err
	}
	if s.ResourceClaims, err = informOptional(ctx, c.shared, c.resource.ResourceClaims(all), ResourceClaimRule,
		OnAnyChange[*resourcev1.ResourceClaim](changed)); err != nil {
		return err
	}
	if s.ResourceClaimTemplates, err = informOptional(ctx, c.shared, c.resource.ResourceClaimTemplates(all), ResourceClaimTemplateRule,
		OnAnyChange[*resourcev1.ResourceClaimTemplate](changed)); err != nil {
		return err
	}
	if s.DeviceClasses, err = informOptional(ctx, c.shared, c.resource.DeviceClasses(), DeviceClassRule, OnAnyChange[*resourcev1.DeviceClass](changed)); err != nil {
		return err
	}
	s.ProvisioningRequests, err = informOptional(ctx, c.shared, c.requests(all), ProvisioningRequestRule, OnAnyChange[*ProvisioningRequest](changed))
	return err
}
