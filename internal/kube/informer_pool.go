package kube

import (
	"context"
	"log/slog"
	"reflect"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/cache"
)

// informerPool runs one informer for each kind, for as long as that kind has a handler. So a replica that holds no lease
// keeps no watch and no cache. client-go's factory can't stop one informer and start it again.
type informerPool struct {
	mu      sync.Mutex
	running map[informerKey]*pooledInformer
}

// informerKey keeps the informer of one namespace apart from that of the whole cluster.
type informerKey struct {
	kind      reflect.Type
	namespace string
}

type pooledInformer struct {
	cache.SharedIndexInformer

	handlers int
	stop     context.CancelFunc
}

// subscribe adds a handler until ctx ends. It calls create if no informer runs for this key.
func (p *informerPool) subscribe(
	ctx context.Context, key informerKey, create func() (cache.SharedIndexInformer, error), handler cache.ResourceEventHandler,
) (cache.SharedIndexInformer, cache.ResourceEventHandlerRegistration, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	informer := p.running[key]
	if informer == nil {
		created, err := create()
		if err != nil {
			return nil, nil, err
		}
		informer = &pooledInformer{SharedIndexInformer: created}
	}
	registration, err := informer.AddEventHandler(handler)
	if err != nil {
		return nil, nil, err
	}
	if informer.handlers++; informer.handlers == 1 {
		p.start(key, informer)
	}
	context.AfterFunc(ctx, func() { p.unsubscribe(key, registration) })
	return informer, registration, nil
}

// start takes no caller's context, because the informer may outlive its first handler.
func (p *informerPool) start(key informerKey, informer *pooledInformer) {
	if p.running == nil {
		p.running = map[informerKey]*pooledInformer{}
	}
	ctx, stop := context.WithCancel(logr.NewContextWithSlogLogger(context.Background(), slog.Default()))
	p.running[key], informer.stop = informer, stop
	go informer.RunWithContext(ctx)
}

func (p *informerPool) unsubscribe(key informerKey, registration cache.ResourceEventHandlerRegistration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	informer := p.running[key]
	// It fails only for the registration of another kind of informer.
	_ = informer.RemoveEventHandler(registration)
	if informer.handlers--; informer.handlers == 0 {
		informer.stop()
		delete(p.running, key)
	}
}
