package kube

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	indexName = "index"
	// listTimeout is for one page, and leaves time for a server that answers with every pod of a large cluster.
	listTimeout = 3 * time.Minute
	// watchTimeout is past the 5 to 10 minutes after which an informer asks the API server to end a watch.
	watchTimeout = 11 * time.Minute
)

func (c *client) WatchNodes(ctx context.Context, changed Handler[*corev1.Node]) (Cache[*corev1.Node], error) {
	return inform(ctx, c.shared, confirmedNodes{c}, NodeRule, changed)
}

func (c *client) WatchPods(ctx context.Context, changed Handler[*corev1.Pod]) (Cache[*corev1.Pod], error) {
	return c.watchPods(ctx, PodRule, changed)
}

func (c *client) watchPods(ctx context.Context, rule CacheRule[*corev1.Pod], changed Handler[*corev1.Pod]) (Cache[*corev1.Pod], error) {
	if c.shared != nil {
		rule = SchedulingPodRule
	}
	return inform(ctx, c.shared, c.core.Pods(metav1.NamespaceAll), sharingAmongSiblings(rule), changed)
}

func (c *client) WatchBudgets(ctx context.Context, changed Handler[*policyv1.PodDisruptionBudget]) (Cache[*policyv1.PodDisruptionBudget], error) {
	return inform(ctx, c.shared, c.policy.PodDisruptionBudgets(metav1.NamespaceAll), BudgetRule, changed)
}

func (c *client) WatchAttachments(ctx context.Context, changed Handler[*storagev1.VolumeAttachment]) (Cache[*storagev1.VolumeAttachment], error) {
	return inform(ctx, c.shared, c.storage.VolumeAttachments(), AttachmentRule, changed)
}

func (c *client) WatchClaims(ctx context.Context, changed Handler[*corev1.PersistentVolumeClaim]) (Cache[*corev1.PersistentVolumeClaim], error) {
	return inform(ctx, c.shared, c.core.PersistentVolumeClaims(metav1.NamespaceAll), ClaimRule, changed)
}

type object interface {
	comparable
	metav1.Object
	runtime.Object
}

type collection[List runtime.Object] interface {
	List(ctx context.Context, opts metav1.ListOptions) (List, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

// listWatch bounds each request of an informer, so that it starts over when a server stops answering.
func listWatch[List runtime.Object](source collection[List]) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, listTimeout)
			defer cancel()
			return source.List(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			ctx, cancel := context.WithTimeout(ctx, watchTimeout)
			stream, err := source.Watch(ctx, opts)
			if err != nil {
				cancel()
				// The informer reports other errors itself, but retries this one in silence.
				if utilnet.IsConnectionRefused(err) {
					slog.WarnContext(ctx, "Kubernetes is unreachable; trying again", "error", err)
				}
				return nil, err
			}
			return boundedWatch{Interface: stream, cancel: cancel}, nil
		},
	}
}

type boundedWatch struct {
	watch.Interface
	cancel context.CancelFunc
}

func (w boundedWatch) Stop() {
	w.Interface.Stop()
	w.cancel()
}

// inform watches a kind until ctx ends, and returns once changed has heard of the first objects. It uses the pool's
// informer of that kind, or one of its own if the pool is nil.
func inform[T object, List runtime.Object](ctx context.Context, pool *informerPool, source collection[List], rule CacheRule[T], changed Handler[T]) (Cache[T], error) {
	return informFrom(ctx, pool, metav1.NamespaceAll, listWatch(source), rule, changed)
}

// informFrom is inform for a source that has the objects of this namespace.
func informFrom[T object](ctx context.Context, pool *informerPool, namespace string, source *cache.ListWatch, rule CacheRule[T], changed Handler[T]) (Cache[T], error) {
	// A shared informer may have synced already, and would then answer a caller that has given up.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	example := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	create := func() (cache.SharedIndexInformer, error) { return newInformer(source, example, rule) }
	informer, registration, err := cmp.Or(pool, &informerPool{}).subscribe(ctx, informerKey{reflect.TypeFor[T](), namespace}, create, eventHandler(changed))
	if err != nil {
		return nil, fmt.Errorf("watch %T: %w", example, err)
	}
	select {
	case <-registration.HasSyncedChecker().Done():
		return CacheOf[T](informer.GetIndexer()), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func newInformer[T object](source *cache.ListWatch, example T, rule CacheRule[T]) (cache.SharedIndexInformer, error) {
	// A listed object is trimmed twice, and a copy would double the cache while the list is held. Nobody else has it yet.
	trimInPlace := func(item any) { reflect.ValueOf(item).Elem().Set(reflect.ValueOf(rule.Trim(item.(T))).Elem()) }
	paged := &cache.ListWatch{ListWithContextFunc: listTrimmed(source.ListWithContext, trimInPlace), WatchFuncWithContext: source.WatchWithContext}
	informer := cache.NewSharedIndexInformer(paged, example, 0, rule.Indexers())
	return informer, informer.SetTransform(func(item any) (any, error) { trimInPlace(item); return item, nil })
}

func eventHandler[T object](changed Handler[T]) cache.ResourceEventHandler {
	if changed == nil {
		return cache.ResourceEventHandlerFuncs{}
	}
	var none T
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(item any) { changed(none, item.(T)) },
		UpdateFunc: func(oldItem, newItem any) {
			// After a gap in the watch, a new list shows a replaced object, and an untouched one, as updated.
			switch before, after := oldItem.(T), newItem.(T); {
			case before.GetUID() != after.GetUID():
				changed(before, none)
				changed(none, after)
			case before.GetResourceVersion() != after.GetResourceVersion():
				changed(before, after)
			}
		},
		DeleteFunc: func(item any) {
			if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
				item = missed.Obj
			}
			if before, ok := item.(T); ok {
				changed(before, none)
			}
		},
	}
}

// Indexers returns the one index that CacheOf needs.
func (r CacheRule[T]) Indexers() cache.Indexers {
	return cache.Indexers{indexName: func(item any) ([]string, error) { return []string{r.Index(item.(T))}, nil }}
}

// CacheOf returns the Cache that reads an indexer, which must have the Indexers of a CacheRule.
func CacheOf[T any](indexer cache.Indexer) Cache[T] { return informerCache[T]{indexer} }

// informerCache drops its indexer's errors: the only one is for an index that it doesn't have.
type informerCache[T any] struct{ indexer cache.Indexer }

func (c informerCache[T]) Get(key string) T {
	item, _, _ := c.indexer.GetByKey(key)
	found, _ := item.(T)
	return found
}

func (c informerCache[T]) Indexed(value string) []T {
	items, _ := c.indexer.ByIndex(indexName, value)
	return typed[T](items)
}

func (c informerCache[T]) All() []T { return typed[T](c.indexer.List()) }

func typed[T any](items []any) []T {
	found := make([]T, len(items))
	for i, item := range items {
		found[i] = item.(T)
	}
	return found
}
