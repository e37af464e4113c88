package serve

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services"
)

// allName stands for every service on the command line.
const allName = "all"

// worker is one service that runs the loop, in one cluster.
type worker struct {
	*Process

	service services.Service
	cluster *configv1.Cluster
	meter   loop.Meter
}

// name is that of the worker's lease, and of its line in /readyz.
func (w worker) name() string { return w.service.Name + "." + w.cluster.GetName() }

func (p *Process) startWorkers(ctx context.Context, tasks *errgroup.Group) {
	for _, name := range p.Services {
		service := services.Named(name)
		for _, cluster := range p.Config.GetClusters() {
			if service.Name != services.API {
				w := worker{p, service, cluster, p.metrics.Worker(service.Name, cluster.GetName(), service.Measures)}
				p.health.Set(w.name(), errStarting)
				tasks.Go(func() error { return w.run(ctx) })
			}
		}
	}
}

// run asks for the lease only once it could do the work. A replica that waits for the lease is ready.
func (w worker) run(ctx context.Context) error {
	if _, err := retry.Until(ctx, "what "+w.name()+" needs", func() (any, error) {
		err := w.reach(ctx)
		if err != nil {
			w.health.Set(w.name(), err)
		}
		return nil, err
	}); err != nil {
		return err
	}
	// Without Redis each replica keeps its own counts, so its aggregator needs no lease.
	if w.onlyReplica || w.service.Uses(services.Redis) && w.OpenStatus == nil {
		return w.work(ctx)
	}
	w.health.Set(w.name(), nil)
	return w.leases.Hold(ctx, w.name(), w.work)
}

func (w worker) reach(ctx context.Context) (err error) {
	switch {
	case w.service.Uses(services.Kubernetes):
		_, err = w.Kube[w.cluster.GetName()].Version(ctx)
	case w.service.Uses(services.Redis):
		_, err = w.status.Get(ctx, "none")
	}
	return err
}

func (w worker) work(ctx context.Context) error {
	w.health.Set(w.name(), errors.New("reading the state of the cluster, the provider or Redis"))
	defer w.health.Set(w.name(), nil)
	var reported sync.Map
	ports := services.Ports{
		Installation: w.Config.GetInstallation(), Config: w.cluster, Kube: w.Kube[w.cluster.GetName()], Status: w.status, Secrets: w.secrets,
		Report: func(suffix string, err error) {
			reported.Store(suffix, nil)
			w.health.Set(w.name()+suffix, err)
		},
	}
	// A replica that has lost its lease is ready again, whatever held the service up.
	defer func() {
		for suffix := range reported.Range {
			ports.Report(suffix.(string), nil)
		}
	}()
	if w.service.Uses(services.Provider) {
		machines, closeProvider, err := w.OpenProvider(ctx, w.cluster)
		if err != nil {
			return err
		}
		defer closeProvider()
		ports.Provider = machines
		ports.ProviderCalls = &providers.Observer{Provider: providers.Traits(w.cluster).Name, Record: w.metrics.ProviderCalls(w.cluster.GetName())}
		if providers.HasKubelets(w.cluster) {
			ports.Tokens = ports.Kube.(kube.Tokens)
		}
		ports.Join = func(ctx context.Context) (provider.Join, string, error) {
			return providers.DiscoverJoin(ctx, ports.Kube.(kube.JoinReader), w.joins[w.cluster.GetName()])
		}
	}
	service := w.service.Loop(ports)
	service.Meter = w.meter
	return loop.Run(spans.With(ctx, w.Tracing.Tracer(service.Name)), w.view, w.cluster.GetName(), service, func() { w.health.Set(w.name(), nil) })
}
