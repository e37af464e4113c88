package autoscaler

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
)

const (
	// eventPause comes before each Event, so that the API server handles the new Node first.
	eventPause        = 50 * time.Millisecond
	longestEventPause = time.Minute
	// growthEventTTL is how long the Event of a growth is still worth writing once its pod waits no more.
	growthEventTTL = time.Minute
)

// eventWriter writes Kubernetes Events on pods, at its own pace. It holds one for each pod, and writes it once.
type eventWriter struct {
	loop    *loop.Loop
	job     *loop.Job
	cluster kube.Cluster

	mu    sync.Mutex
	byPod map[types.UID]*queuedEvent
	// queue has the Events of byPod that are yet to be written.
	queue []*queuedEvent
	// failures counts the writes that have failed in a row.
	failures int
}

type queuedEvent struct {
	podEvent

	queuedAt time.Time
	written  bool
}

func newEventWriter(ctx context.Context, l *loop.Loop, cluster kube.Cluster) *eventWriter {
	a := &eventWriter{loop: l, cluster: cluster}
	a.job = l.NewJob("write an Event", func() time.Duration {
		a.writeFirst(ctx)
		return 0
	})
	return a
}

// update takes the Events for all pods that are pending now, and drops those of other pods.
func (a *eventWriter) update(notes []podEvent) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, byPod := a.loop.Now(), make(map[types.UID]*queuedEvent, len(notes))
	var fresh, queue []*queuedEvent
	for _, n := range notes {
		known := a.byPod[n.pod.UID]
		if known == nil || !known.covers(n, now) {
			known = &queuedEvent{podEvent: n, queuedAt: now}
			fresh = append(fresh, known)
		}
		byPod[n.pod.UID] = known
	}
	for _, waiting := range a.queue {
		uid := waiting.pod.UID
		if byPod[uid] == nil && waiting.reason == reasonGrows && now.Sub(waiting.queuedAt) < growthEventTTL {
			byPod[uid] = waiting
		}
		if byPod[uid] == waiting {
			queue = append(queue, waiting)
		}
	}
	a.byPod, a.queue = byPod, slices.Concat(queue, fresh)
	a.scheduleWrite()
}

// covers reports whether another Event would tell the pod nothing new.
func (a *queuedEvent) covers(n podEvent, now time.Time) bool {
	same := a.message == n.message || n.reason == reasonComing && a.group == n.group
	return same && (!a.written || now.Sub(a.queuedAt) < kube.EventRepeat)
}

// scheduleWrite needs the lock.
func (a *eventWriter) scheduleWrite() {
	if len(a.queue) > 0 {
		a.job.WakeAt(a.loop.Now().Add(group.ExponentialBackoff(eventPause, longestEventPause, a.failures)))
	}
}

func (a *eventWriter) writeFirst(ctx context.Context) {
	next := a.first()
	if next == nil {
		return
	}
	event, now := kube.Event{About: next.pod, Warning: next.reason == reasonNoGroup, Reason: next.reason, Message: next.message}, a.loop.Now()
	err := a.cluster.CreateEvent(ctx, event.Object("autoscaler", now.String(), now))
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		// Its pod is about to go, and trying again would only slow the other pods' Events down.
		err = nil
	}
	if err != nil && ctx.Err() == nil {
		a.loop.Logger().WarnContext(ctx, "a pod's Event can't be written, and will be tried again", "pod", next.pod.Namespace+"/"+next.pod.Name, "error", err)
	}
	a.finish(next, err == nil)
}

func (a *eventWriter) first() *queuedEvent {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.queue) == 0 {
		return nil
	}
	return a.queue[0]
}

// finish moves an Event whose write failed to the end of the queue, unless an update has dropped it meanwhile.
func (a *eventWriter) finish(tried *queuedEvent, written bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failures++; written {
		a.failures = 0
	}
	if len(a.queue) > 0 && a.queue[0] == tried {
		if a.queue = a.queue[1:]; written {
			tried.written = true
		} else {
			a.queue = append(a.queue, tried)
		}
	}
	a.scheduleWrite()
}
