package simulation

import (
	"context"
	"strconv"
	"sync"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-project/drover/internal/kube"
)

// hiddenTaint keeps pods off a node for a reason that an autoscaler behind a lens can't see.
var hiddenTaint = corev1.Taint{Key: "hidden", Effect: corev1.TaintEffectNoSchedule}

// lens is the cluster as the autoscaler sees it: without hiddenTaint, and with kinds that the embedded cluster lacks.
type lens struct {
	kube.Cluster

	w         *world
	requests  shelf[*kube.ProvisioningRequest]
	templates shelf[*corev1.PodTemplate]
	csiNodes  shelf[*storagev1.CSINode]
	slices    shelf[*resourcev1.ResourceSlice]

	mu      sync.Mutex
	changed func()
	version int
}

type shelf[T object] struct {
	kube.Cache[T]

	store cache.Indexer
}

func newShelf[T object](rule kube.CacheRule[T]) shelf[T] {
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, rule.Indexers())
	return shelf[T]{kube.CacheOf[T](store), store}
}

func (w *world) withLens() *lens {
	l := &lens{
		Cluster: w.network, w: w, changed: func() {},
		requests: newShelf(kube.ProvisioningRequestRule), templates: newShelf(kube.PodTemplateRule),
		csiNodes: newShelf(kube.CSINodeRule), slices: newShelf(kube.ResourceSliceRule),
	}
	l.restart()
	return l
}

func (l *lens) restart() {
	l.w.kill("autoscaler")
	l.w.runService(l.w.log, "autoscaler", l.w.serviceOn("autoscaler", l, l.w.provider, l.w.status))
	l.w.settle()
}

// change stores or deletes an object, under a new resource version.
func (l *lens) change(store func(any) error, o metav1.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.version++
	o.SetResourceVersion(strconv.Itoa(l.version))
	require.NoError(l.w, store(o))
	l.changed()
}

func (l *lens) WatchScheduling(ctx context.Context, podChanged kube.Handler[*corev1.Pod], otherChanged func()) (kube.Scheduling, error) {
	l.mu.Lock()
	l.changed = otherChanged
	l.mu.Unlock()
	s, err := l.Cluster.WatchScheduling(ctx, podChanged, otherChanged)
	s.ProvisioningRequests, s.PodTemplates, s.CSINodes, s.ResourceSlices = l.requests, l.templates, l.csiNodes, l.slices
	return s, err
}

func (l *lens) SetRequestConditions(_ context.Context, request *kube.ProvisioningRequest, conditions []metav1.Condition) error {
	stored := l.requests.Get(request.Namespace + "/" + request.Name)
	if stored == nil || stored.ResourceVersion != request.ResourceVersion {
		return apierrors.NewConflict(kube.ProvisioningRequests.GroupResource(), request.Name, nil)
	}
	stored = stored.DeepCopy()
	stored.Status.Conditions = conditions
	l.change(l.requests.store.Update, stored)
	return nil
}

func (l *lens) WatchNodes(ctx context.Context, changed kube.Handler[*corev1.Node]) (kube.Cache[*corev1.Node], error) {
	nodes := newShelf(kube.NodeRule)
	_, err := l.Cluster.WatchNodes(ctx, func(before, after *corev1.Node) {
		if after == nil {
			require.NoError(l.w, nodes.store.Delete(before))
		} else {
			after = after.DeepCopy()
			kube.RemoveTaints(after, hiddenTaint)
			require.NoError(l.w, nodes.store.Update(after))
		}
		changed(before, after)
	})
	return nodes, err
}
