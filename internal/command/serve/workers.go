package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/engine/lease"
	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/preflight"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/cost"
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
	// contact is nil for a service that doesn't work with Kubernetes.
	contact *contact
	// confirmedUID is that of the cluster in which the worker last found its groups.
	confirmedUID string

	working atomic.Bool
	report  atomic.Pointer[lease.Report]
	// measure is set while a service works that measures the groups' usage.
	measure atomic.Pointer[func() cost.Report]
	// troubledSince is for keepReporting alone.
	troubledSince time.Time
}

// workerName is that of a worker's lease, and of its line in /readyz.
func workerName(service, cluster string) string { return service + "." + cluster }

func (w *worker) name() string { return workerName(w.service.Name, w.cluster.GetName()) }

func (p *Process) startWorkers(ctx context.Context, tasks *errgroup.Group) {
	p.workers = map[string]*worker{}
	for _, cluster := range p.Config.GetClusters() {
		watch := sync.OnceValue(func() *contact {
			c := newContact(p.leaseTTL())
			go p.Kube[cluster.GetName()].WatchUID(ctx, p.leaseTTL(), c.seen)
			return c
		})
		for _, name := range p.Services {
			if name == services.API {
				continue
			}
			service := services.Named(name)
			w := &worker{Process: p, service: service, cluster: cluster, meter: p.metrics.Worker(name, cluster.GetName(), service.Measures)}
			if service.Uses(services.Kubernetes) {
				w.contact = watch()
			}
			p.workers[w.name()] = w
			p.health.Set(w.name(), errStarting)
			tasks.Go(func() error { return w.run(ctx) })
			tasks.Go(func() error { w.keepReporting(ctx); return nil })
		}
	}
}

// takesLease is false for the aggregator of a process that keeps its own counts.
func (w *worker) takesLease() bool {
	return !w.onlyReplica && (!w.service.Uses(services.Redis) || w.OpenStatus != nil)
}

// run asks for the lease only while it could do the work. A replica that waits for the lease is ready.
func (w *worker) run(ctx context.Context) error {
	for {
		able, err := retry.Until(ctx, "what "+w.name()+" needs", func() (context.Context, error) {
			able, err := w.reach(ctx)
			if err != nil {
				w.health.Set(w.name(), err)
			}
			return able, err
		})
		switch {
		case err != nil:
			return err
		case w.takesLease():
			w.health.Set(w.name(), nil)
			err = w.leases.Hold(able, w.name(), w.work)
		default:
			err = w.work(able)
		}
		if ctx.Err() != nil || able.Err() == nil {
			return err
		}
		w.health.Set(w.name(), context.Cause(able))
		slog.WarnContext(ctx, "a service has stopped working", "service", w.name(), "reason", context.Cause(able))
	}
}

// reach returns a context that ends when the worker can no longer do its work.
func (w *worker) reach(ctx context.Context) (context.Context, error) {
	if w.service.Uses(services.Redis) {
		_, err := w.status.Get(ctx, "none")
		return ctx, err
	}
	if w.contact == nil {
		return ctx, nil
	}
	session, uid, end, err := w.contact.session(ctx)
	if err != nil {
		return nil, err
	}
	cluster := w.cluster.GetName()
	context.AfterFunc(session, w.view.Listen(func(entry *view.Entry) {
		if g := entry.Group; g != nil && !g.Deleted && g.Cluster == cluster && g.InOtherCluster(uid) {
			end(fmt.Errorf("it sees %w", preflight.ErrWrongCluster))
		}
	}))
	if uid == w.confirmedUID {
		err = preflight.CheckUID(w.view, cluster, uid)
	} else {
		err = preflight.CheckCluster(session, w.view, cluster, uid, w.Kube[cluster])
	}
	if err != nil {
		end(err)
		return nil, err
	}
	w.confirmedUID = uid
	return session, nil
}

func (w *worker) work(ctx context.Context) error {
	w.working.Store(true)
	defer w.working.Store(false)
	w.health.Set(w.name(), errors.New("reading the state of the cluster, the provider or Redis"))
	defer w.health.Set(w.name(), nil)
	var reported sync.Map
	ports := services.Ports{
		Installation: w.Config.GetInstallation(), Config: w.cluster, Kube: w.Kube[w.cluster.GetName()], ClusterUID: w.confirmedUID,
		Status: w.status, Secrets: w.secrets, Catalogs: w.catalogs, Troubles: &w.troubles,
		GroupsPerCluster: int(w.Config.GetApi().GetGroupsPerCluster()), ConfiguredJoin: w.joins[w.cluster.GetName()],
		Report: func(suffix string, err error) {
			reported.Store(suffix, nil)
			w.health.Set(w.name()+suffix, err)
		},
		OfferUsage: func(measure func() cost.Report) { w.measure.Store(&measure) },
	}
	defer w.measure.Store(nil)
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
