package memory

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// eventsKept is how many of its latest Events a pod has.
const eventsKept = 10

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
