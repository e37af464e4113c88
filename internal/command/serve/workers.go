package serve

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services/autoscaler"
	"github.com/drover-project/drover/services/drainer"
	"github.com/drover-project/drover/services/observer"
	"github.com/drover-project/drover/services/provisioner"
	"github.com/drover-project/drover/services/scheduler"
	aggregator "github.com/drover-project/drover/services/status-aggregator"
)

const (
	apiName         = "api"
	schedulerName   = "scheduler"
	provisionerName = "provisioner"
	observerName    = "observer"
	drainerName     = "drainer"
	aggregatorName  = "status-aggregator"
	autoscalerName  = "autoscaler"
	// allName stands for every service on the command line.
	allName = "all"
)

// Services are the names of all services, in the order of their default ports.
var Services = []string{apiName, schedulerName, provisionerName, observerName, drainerName, aggregatorName, autoscalerName}

func usesKubernetes(service string) bool {
	return service != schedulerName && service != aggregatorName
}

// worker is one service that runs the loop, in one cluster.
type worker struct {
	*Process

	service string
	cluster *configv1.Cluster
	meter   loop.Meter
}

// name is that of the worker's lease, and of its line in /readyz.
func (w worker) name() string { return w.service + "." + w.cluster.GetName() }

func (p *Process) startWorkers(ctx context.Context, tasks *errgroup.Group) {
	for _, service := range p.Services {
		for _, cluster := range p.Config.GetClusters() {
			if service != apiName {
				w := worker{p, service, cluster, p.meterOf(service, cluster.GetName())}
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
	// Counts in memory are each replica's own to keep.
	if w.alone || w.service == aggregatorName && w.OpenStatus == nil {
		return w.work(ctx)
	}
	w.health.Set(w.name(), nil)
	return w.leases.Hold(ctx, w.name(), w.work)
}

func (w worker) reach(ctx context.Context) (err error) {
	switch {
	case usesKubernetes(w.service):
		_, err = w.Kube[w.cluster.GetName()].Version(ctx)
	case w.service == aggregatorName:
		_, err = w.status.Get(ctx, "none")
	}
	return err
}

func (w worker) work(ctx context.Context) error {
	w.health.Set(w.name(), errors.New("reading the state of the cluster, the provider or Redis"))
	defer w.health.Set(w.name(), nil)
	cluster := w.Kube[w.cluster.GetName()]
	var service loop.Service
	switch w.service {
	case schedulerName:
		service = scheduler.New(w.cluster.GetRollout())
	case observerName:
		service = observer.New(cluster, w.cluster)
	case drainerName:
		service = drainer.New(cluster, w.cluster)
	case autoscalerName:
		// A line of its own, which the end of the start can't overwrite.
		report := func(err error) { w.health.Set(w.name()+".watch", err) }
		defer report(nil)
		service = autoscaler.New(cluster, w.cluster, report)
	case aggregatorName:
		service = aggregator.New(w.status, w.cluster.GetName(), func(err error) { w.health.Set(w.name(), err) })
	case provisionerName:
		machines, closeProvider, err := w.OpenProvider(ctx, w.cluster)
		if err != nil {
			return err
		}
		defer closeProvider()
		calls := &providers.Observer{Provider: providers.Traits(w.cluster).Name, Record: w.metrics.ProviderCalls(w.cluster.GetName())}
		var tokens kube.Tokens
		if providers.HasKubelets(w.cluster) {
			tokens = cluster.(kube.Tokens)
		}
		service = provisioner.New(provisioner.Options{
			Installation: w.Config.GetInstallation(), Config: w.cluster, Cluster: cluster, Provider: machines, Observer: calls, Secrets: w.secrets,
			Tokens: tokens, Join: func(ctx context.Context) (provider.Join, string, error) {
				return providers.DiscoverJoin(ctx, cluster.(kube.JoinReader), w.joins[w.cluster.GetName()])
			},
		})
	}
	service.Meter = w.meter
	return loop.Run(spans.With(ctx, w.Tracing.Tracer(w.service)), w.view, w.cluster.GetName(), service, func() { w.health.Set(w.name(), nil) })
}
