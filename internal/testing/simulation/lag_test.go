package simulation

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/store/eventlog"
)

func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// delayCommits keeps a view behind the log.
func (l *link) delayCommits(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if l.logLag > 0 {
			due := l.sim.witness.appendedAt(eventlog.PositionOf(msg).Sequence).Add(l.logLag)
			l.sim.sleep(l.life, time.Until(due), l.name, "folds")
		}
		return next(msg)
	}
}

func (l linkedCluster) WatchNodes(ctx context.Context, changed kube.Handler[*corev1.Node]) (kube.Cache[*corev1.Node], error) {
	return watchLate(ctx, l.cacheLag, kube.NodeRule, changed, l.Cluster.WatchNodes)
}

func (l linkedCluster) WatchPods(ctx context.Context, changed kube.Handler[*corev1.Pod]) (kube.Cache[*corev1.Pod], error) {
	// Each informer has a connection of its own, so one process's caches disagree.
	return watchLate(ctx, l.cacheLag/2, kube.PodRule, changed, l.Cluster.WatchPods)
}

func (l linkedCluster) WatchBudgets(
	ctx context.Context, changed kube.Handler[*policyv1.PodDisruptionBudget],
) (kube.Cache[*policyv1.PodDisruptionBudget], error) {
	return watchLate(ctx, l.cacheLag*3/2, kube.BudgetRule, changed, l.Cluster.WatchBudgets)
}

func (l linkedCluster) WatchScheduling(ctx context.Context, podChanged kube.Handler[*corev1.Pod], otherChanged func()) (kube.Scheduling, error) {
	var caches kube.Scheduling
	pods, err := watchLate(ctx, l.cacheLag/2, kube.SchedulingPodRule, podChanged,
		func(ctx context.Context, changed kube.Handler[*corev1.Pod]) (_ kube.Cache[*corev1.Pod], err error) {
			caches, err = l.Cluster.WatchScheduling(ctx, changed, otherChanged)
			return caches.Pods, err
		})
	caches.Pods = pods
	return caches, err
}

type object interface {
	comparable
	metav1.Object
}

// staleCache starts out right, as an informer does, and then shows each change late.
type staleCache[T object] struct {
	index func(T) string

	mu      sync.Mutex
	objects map[string]T
	synced  bool
	backlog []lateChange[T]
}

type lateChange[T any] struct {
	due           time.Time
	before, after T
}

func watchLate[T object](
	ctx context.Context, lag time.Duration, rule kube.CacheRule[T], changed kube.Handler[T],
	watch func(context.Context, kube.Handler[T]) (kube.Cache[T], error),
) (kube.Cache[T], error) {
	if lag == 0 {
		return watch(ctx, changed)
	}
	c, grown := &staleCache[T]{index: rule.Index, objects: map[string]T{}}, make(chan struct{}, 1)
	_, err := watch(ctx, func(before, after T) {
		c.mu.Lock()
		defer c.mu.Unlock()
		change := lateChange[T]{before: before, after: after}
		if c.synced {
			change.due = time.Now().Add(lag)
		}
		c.backlog = append(c.backlog, change)
		select {
		case grown <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return nil, err
	}
	c.catchUp(ctx, changed)
	go func() {
		for {
			select {
			case <-grown:
				c.catchUp(ctx, changed)
			case <-ctx.Done():
				return
			}
		}
	}()
	return c, nil
}

func (c *staleCache[T]) catchUp(ctx context.Context, changed kube.Handler[T]) {
	c.mu.Lock()
	backlog := c.backlog
	c.backlog, c.synced = nil, true
	c.mu.Unlock()
	for _, change := range backlog {
		if !sleep(ctx, time.Until(change.due)) {
			return
		}
		var none T
		c.mu.Lock()
		if change.after == none {
			delete(c.objects, cache.MetaObjectToName(change.before).String())
		} else {
			c.objects[cache.MetaObjectToName(change.after).String()] = change.after
		}
		c.mu.Unlock()
		changed(change.before, change.after)
	}
}

func (c *staleCache[T]) Get(key string) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects[key]
}

func (c *staleCache[T]) Indexed(value string) []T {
	return slices.DeleteFunc(c.All(), func(item T) bool { return c.index(item) != value })
}

func (c *staleCache[T]) All() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.objects))
}
