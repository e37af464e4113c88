package memory

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

// eventsKept is how many of its latest Events a pod has.
const eventsKept = 10

// WatchScheduling implements kube.Cluster. The cluster has no volumes, storage classes or Namespace objects.
func (c *Cluster) WatchScheduling(ctx context.Context, podChanged kube.Handler[*corev1.Pod], otherChanged func()) (s kube.Scheduling, err error) {
	if s.Pods, err = c.podTable.watchBy(ctx, kube.SchedulingPodRule, podChanged); err != nil {
		return s, err
	}
	if s.DaemonSets, err = c.daemonSetTable.watch(ctx, kube.OnAnyChange[*appsv1.DaemonSet](otherChanged)); err != nil {
		return s, err
	}
	s.Volumes, s.StorageClasses, s.Namespaces = newWatch(kube.VolumeRule, nil), newWatch(kube.StorageClassRule, nil), newWatch(kube.NamespaceRule, nil)
	s.Claims, err = c.claimTable.watchBy(ctx, kube.SchedulingClaimRule, kube.OnAnyChange[*corev1.PersistentVolumeClaim](otherChanged))
	return s, err
}

// CreateEvent implements kube.Cluster. It keeps the Events of a pod for as long as the pod, and not on disk.
func (c *Cluster) CreateEvent(ctx context.Context, event *corev1.Event) error {
	return c.call(ctx, func() error {
		about := event.InvolvedObject
		if p := c.pods[about.Namespace+"/"+about.Name]; p != nil && p.UID == about.UID {
			p.events = append(p.events[max(0, len(p.events)+1-eventsKept):], event.DeepCopy())
		}
		return nil
	})
}

// Events returns a pod's latest Events, oldest first. They must not be changed.
func (c *Cluster) Events(pod *corev1.Pod) []*corev1.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pods[keyOf(pod)]; p != nil {
		return slices.Clone(p.events)
	}
	return nil
}
