package memory

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
)

// eventsKept is how many of its latest Events a pod or a Node has.
const eventsKept = 10

// CreateEvent implements kube.Cluster. It keeps the Events of a pod or a Node for as long as that, and not on disk.
func (c *Cluster) CreateEvent(ctx context.Context, event *corev1.Event) error {
	return c.call(ctx, func() error {
		about := event.InvolvedObject
		events := c.eventsOf(&metav1.ObjectMeta{Namespace: about.Namespace, Name: about.Name, UID: about.UID})
		if slices.ContainsFunc(*events, func(other *corev1.Event) bool { return other.Name == event.Name }) {
			return apierrors.NewAlreadyExists(corev1.Resource("events"), event.Name)
		}
		*events = append((*events)[max(0, len(*events)+1-eventsKept):], event.DeepCopy())
		return nil
	})
}

// Events returns the latest Events of a pod or a Node, oldest first. They must not be changed.
func (c *Cluster) Events(about metav1.Object) []*corev1.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(*c.eventsOf(about))
}

func (c *Cluster) eventsOf(about metav1.Object) *[]*corev1.Event {
	if p := c.pods[keyOf(about)]; p != nil && p.UID == about.GetUID() {
		return &p.events
	}
	if n := c.nodes[keyOf(about)]; n != nil && n.object != nil && n.object.UID == about.GetUID() {
		return &n.events
	}
	return new([]*corev1.Event)
}
