package main

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// These are Drover's defaults. Its provisioner and its drainer each have such a rate, and so there are two clients.
const (
	requestsPerSecond = 200
	callsInFlight     = 64
)

const byNode = "node"

type cluster struct {
	machines, drains     *coreclient.CoreV1Client
	nodes, pods, budgets *watched

	created  atomic.Int64
	revision int
	// evicting is held by the eviction whose turn it is.
	evicting chan struct{}
}

func connect(ctx context.Context, kubeconfig string) *cluster {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(err)
	config.UserAgent, config.ContentType = "baseline", runtime.ContentTypeProtobuf
	config.QPS, config.Burst = requestsPerSecond, 2*requestsPerSecond
	c := &cluster{
		machines: coreclient.NewForConfigOrDie(config), drains: coreclient.NewForConfigOrDie(config),
		revision: 1, evicting: make(chan struct{}, 1),
	}
	c.nodes = startWatch(ctx, c.machines.RESTClient(), "nodes", &corev1.Node{}, nil)
	c.pods = startWatch(ctx, c.drains.RESTClient(), "pods", &corev1.Pod{}, cache.Indexers{
		byNode: func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil },
	})
	c.budgets = startWatch(ctx, policyclient.NewForConfigOrDie(config).RESTClient(), "poddisruptionbudgets", &policyv1.PodDisruptionBudget{}, nil)
	return c
}

// watched is a cache whose changes can be waited for.
type watched struct {
	cache.Indexer

	changed *sync.Cond
}

func startWatch(ctx context.Context, client cache.Getter, resource string, example runtime.Object, indexers cache.Indexers) *watched {
	informer := cache.NewSharedIndexInformer(cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()), example, 0, indexers)
	w := &watched{Indexer: informer.GetIndexer(), changed: sync.NewCond(&sync.Mutex{})}
	wake := func(any) {
		w.changed.L.Lock()
		defer w.changed.L.Unlock()
		w.changed.Broadcast()
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, after any) { wake(after) }, DeleteFunc: wake})
	check(err)
	go informer.RunWithContext(ctx)
	<-registration.HasSyncedChecker().Done()
	return w
}

func (w *watched) await(holds func() bool) {
	w.changed.L.Lock()
	defer w.changed.L.Unlock()
	for !holds() {
		w.changed.Wait()
	}
}
