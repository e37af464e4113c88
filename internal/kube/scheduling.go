package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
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
	s.Namespaces, err = inform(ctx, c.shared, c.core.Namespaces(), NamespaceRule, OnAnyChange[*corev1.Namespace](otherChanged))
	return s, err
}
