package kube

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Workloads has the caches of what decides how a pod may be moved.
type Workloads struct {
	Deployments  Cache[*appsv1.Deployment]
	StatefulSets Cache[*appsv1.StatefulSet]
	Volumes      Cache[*corev1.PersistentVolume]
	// Services are indexed by their type.
	Services Cache[*corev1.Service]
}

func (c *client) WatchWorkloads(ctx context.Context, controllerChanged, volumeChanged func()) (w Workloads, err error) {
	const all = metav1.NamespaceAll
	deploymentChanged := func(before, after *appsv1.Deployment) {
		if before == nil || after == nil || before.DeletionTimestamp != after.DeletionTimestamp || !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
			controllerChanged()
		}
	}
	if w.Deployments, err = inform(ctx, c.shared, c.apps.Deployments(all), DeploymentRule, deploymentChanged); err != nil {
		return w, err
	}
	if w.StatefulSets, err = inform(ctx, c.shared, c.apps.StatefulSets(all), StatefulSetRule, OnAnyChange[*appsv1.StatefulSet](controllerChanged)); err != nil {
		return w, err
	}
	if w.Volumes, err = inform(ctx, c.shared, c.core.PersistentVolumes(), VolumeRule, OnAnyChange[*corev1.PersistentVolume](volumeChanged)); err != nil {
		return w, err
	}
	w.Services, err = inform(ctx, c.shared, c.core.Services(all), ServiceRule, nil)
	return w, err
}

func (c *client) PatchPod(ctx context.Context, before, after *corev1.Pod) error {
	if before.ResourceVersion == "" {
		// The API server would take this for "any version".
		return apierrors.NewConflict(corev1.Resource("pods"), before.Name, errors.New("the patch names no resource version"))
	}
	patch, err := PodPatch(before, after)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = c.core.Pods(before.Namespace).Patch(ctx, before.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (c *client) DeleteClaim(ctx context.Context, namespace, name string, uid types.UID) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.core.PersistentVolumeClaims(namespace).Delete(ctx, name, deleteOnly(uid, nil))
}
