package memory

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-project/drover/internal/kube"
)

// change holds an object's new version, or nil if it was deleted.
type change[T object] struct {
	key  string
	next T
}

// watch is a cache that follows a table. Its handler runs outside the cluster's lock, and so holds up nobody else.
type watch[T object] struct {
	rule    kube.CacheRule[T]
	changed kube.Handler[T]
	wake    chan struct{}
	// namespace is empty in a watch of the whole cluster.
	namespace string
	// backlog is guarded by the cluster's lock.
	backlog []change[T]

	// Cache reads store.
	kube.Cache[T]
	store cache.Indexer
}

func newWatch[T object](rule kube.CacheRule[T], changed kube.Handler[T]) *watch[T] {
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, rule.Indexers())
	return &watch[T]{rule: rule, changed: changed, wake: make(chan struct{}, 1), Cache: kube.CacheOf[T](store), store: store}
}

func (t *table[T]) watch(ctx context.Context, rule kube.CacheRule[T], changed kube.Handler[T]) (kube.Cache[T], error) {
	return t.watchIn(ctx, metav1.NamespaceAll, rule, changed)
}

func (t *table[T]) watchIn(ctx context.Context, namespace string, rule kube.CacheRule[T], changed kube.Handler[T]) (kube.Cache[T], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := newWatch(rule, changed)
	w.namespace = namespace
	t.cluster.mu.Lock()
	existing := sortedValues(t.objects)
	t.watches.add(w)
	t.cluster.mu.Unlock()
	for _, stored := range existing {
		w.deliver(change[T]{keyOf(stored), stored})
	}
	go t.feed(ctx, w)
	return w, nil
}

func (t *table[T]) feed(ctx context.Context, w *watch[T]) {
	defer func() {
		t.cluster.mu.Lock()
		defer t.cluster.mu.Unlock()
		t.watches.remove(w)
		w.backlog = nil
	}()
	for {
		select {
		case <-w.wake:
		case <-ctx.Done():
			return
		case <-t.cluster.closed:
			return
		}
		t.cluster.mu.Lock()
		backlog := w.backlog
		w.backlog = nil
		t.cluster.mu.Unlock()
		for _, next := range backlog {
			if ctx.Err() != nil {
				return
			}
			w.deliver(next)
		}
	}
}

// deliver drops the store's errors, which are only for an object without metadata.
func (w *watch[T]) deliver(c change[T]) {
	if w.namespace != metav1.NamespaceAll && !strings.HasPrefix(c.key, w.namespace+"/") {
		return
	}
	var none T
	before := w.Get(c.key)
	if c.next != none {
		c.next = w.rule.Trim(c.next)
		_ = w.store.Update(c.next)
	} else if before != none {
		_ = w.store.Delete(before)
	}
	if w.changed != nil {
		w.changed(before, c.next)
	}
}

// WatchNodes implements kube.Cluster.
func (c *Cluster) WatchNodes(ctx context.Context, changed kube.Handler[*corev1.Node]) (kube.Cache[*corev1.Node], error) {
	return c.nodeTable.watch(ctx, kube.NodeRule, changed)
}

// WatchPods implements kube.Cluster.
func (c *Cluster) WatchPods(ctx context.Context, changed kube.Handler[*corev1.Pod]) (kube.Cache[*corev1.Pod], error) {
	return c.podTable.watch(ctx, kube.PodRule, changed)
}

// WatchBudgets implements kube.Cluster.
func (c *Cluster) WatchBudgets(
	ctx context.Context, changed kube.Handler[*policyv1.PodDisruptionBudget],
) (kube.Cache[*policyv1.PodDisruptionBudget], error) {
	return c.budgetTable.watch(ctx, kube.BudgetRule, changed)
}

// WatchAttachments implements kube.Cluster.
func (c *Cluster) WatchAttachments(
	ctx context.Context, changed kube.Handler[*storagev1.VolumeAttachment],
) (kube.Cache[*storagev1.VolumeAttachment], error) {
	return c.attachmentTable.watch(ctx, kube.AttachmentRule, changed)
}

// WatchClaims implements kube.Cluster.
func (c *Cluster) WatchClaims(
	ctx context.Context, changed kube.Handler[*corev1.PersistentVolumeClaim],
) (kube.Cache[*corev1.PersistentVolumeClaim], error) {
	return c.claimTable.watch(ctx, kube.ClaimRule, changed)
}

// WatchScheduling implements kube.Cluster. The caches of the kinds that the cluster lacks stay empty.
func (c *Cluster) WatchScheduling(ctx context.Context, podChanged kube.Handler[*corev1.Pod], otherChanged func()) (s kube.Scheduling, err error) {
	if s.Pods, err = c.podTable.watch(ctx, kube.SchedulingPodRule, podChanged); err != nil {
		return s, err
	}
	if s.DaemonSets, err = c.daemonSetTable.watch(ctx, kube.DaemonSetRule, kube.OnAnyChange[*appsv1.DaemonSet](otherChanged)); err != nil {
		return s, err
	}
	if s.Volumes, err = c.volumeTable.watch(ctx, kube.VolumeRule, kube.OnAnyChange[*corev1.PersistentVolume](otherChanged)); err != nil {
		return s, err
	}
	if s.SystemDeployments, err = c.deploymentTable.watchIn(ctx, metav1.NamespaceSystem, kube.DeploymentRule, kube.OnAnyChange[*appsv1.Deployment](otherChanged)); err != nil {
		return s, err
	}
	s.StorageClasses, s.Namespaces, s.CSINodes = newWatch(kube.StorageClassRule, nil), newWatch(kube.NamespaceRule, nil), newWatch(kube.CSINodeRule, nil)
	s.ResourceSlices, s.DeviceClasses = newWatch(kube.ResourceSliceRule, nil), newWatch(kube.DeviceClassRule, nil)
	s.ResourceClaims, s.ResourceClaimTemplates = newWatch(kube.ResourceClaimRule, nil), newWatch(kube.ResourceClaimTemplateRule, nil)
	s.PodTemplates, s.ProvisioningRequests = newWatch(kube.PodTemplateRule, nil), newWatch(kube.ProvisioningRequestRule, nil)
	s.Claims, err = c.claimTable.watch(ctx, kube.ClaimRule, kube.OnAnyChange[*corev1.PersistentVolumeClaim](otherChanged))
	return s, err
}

// WatchWorkloads implements kube.Cluster. The cluster has no StatefulSets.
func (c *Cluster) WatchWorkloads(ctx context.Context, controllerChanged, volumeChanged func()) (w kube.Workloads, err error) {
	if w.Deployments, err = c.deploymentTable.watch(ctx, kube.DeploymentRule, kube.OnAnyChange[*appsv1.Deployment](controllerChanged)); err != nil {
		return w, err
	}
	if w.Volumes, err = c.volumeTable.watch(ctx, kube.VolumeRule, kube.OnAnyChange[*corev1.PersistentVolume](volumeChanged)); err != nil {
		return w, err
	}
	w.StatefulSets = newWatch(kube.StatefulSetRule, nil)
	w.Services, err = c.serviceTable.watch(ctx, kube.ServiceRule, nil)
	return w, err
}
