package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
	if s.DaemonSets, err = informOfAny(ctx, c.shared, c.apps.DaemonSets(all), &appsv1.DaemonSet{}, DaemonSetRule, otherChanged); err != nil {
		return s, err
	}
	if s.Claims, err = c.watchClaims(ctx, SchedulingClaimRule, OnAnyChange[*corev1.PersistentVolumeClaim](otherChanged)); err != nil {
		return s, err
	}
	if s.Volumes, err = informOfAny(ctx, c.shared, c.core.PersistentVolumes(), &corev1.PersistentVolume{}, VolumeRule, otherChanged); err != nil {
		return s, err
	}
	if s.StorageClasses, err = informOfAny(ctx, c.shared, c.storage.StorageClasses(), &storagev1.StorageClass{}, StorageClassRule, otherChanged); err != nil {
		return s, err
	}
	s.Namespaces, err = informOfAny(ctx, c.shared, c.core.Namespaces(), &corev1.Namespace{}, NamespaceRule, otherChanged)
	return s, err
}

func informOfAny[T object, List runtime.Object](ctx context.Context, pool *informerPool, source collection[List], example T, rule CacheRule[T], changed func()) (Cache[T], error) {
	return informIn(ctx, pool, listWatch(source), example, rule, OnAnyChange[T](changed))
}

func (c *client) CreateEvent(ctx context.Context, event *corev1.Event) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.core.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}
