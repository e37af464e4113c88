package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// EventRepeat is how often an Event that still holds is written again: half the time for which Kubernetes keeps one by default.
	EventRepeat         = 30 * time.Minute
	longestEventMessage = 1000
)

// Event is something to tell kubectl's users about a pod or a Node.
type Event struct {
	About           metav1.Object
	Warning         bool
	Reason, Message string
}

// Object returns the Event as a service writes it. Its name follows from its subject and the id.
func (e Event) Object(service, id string, now time.Time) *corev1.Event {
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: e.About.GetNamespace(), Name: e.About.GetName(), UID: e.About.GetUID()}
	if _, isNode := e.About.(*corev1.Node); isNode {
		about.Kind = "Node"
	}
	kind := corev1.EventTypeNormal
	if e.Warning {
		kind = corev1.EventTypeWarning
	}
	return &corev1.Event{
		// The subject's own name may leave no room for a suffix.
		ObjectMeta:     metav1.ObjectMeta{Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault), Name: fmt.Sprintf("%s.%.8x", about.UID, sha256.Sum256([]byte(id)))},
		InvolvedObject: about, Type: kind, Reason: e.Reason, Message: fmt.Sprintf("%.*s", longestEventMessage, e.Message),
		Source:         corev1.EventSource{Component: "drover-" + service},
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}
}
