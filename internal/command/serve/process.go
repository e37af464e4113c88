// Package serve puts services together with what they need, and runs them in one process.
package serve

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/command/health"
	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/engine/lease"
	"github.com/drover-project/drover/internal/engine/trouble"
	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/metrics"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/internal/platform/telemetry"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/catalogs"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services"
	"github.com/drover-project/drover/services/api"
)

// housekeeper is the service whose process also looks after the log and reports the groups' metrics. No rollout waits for it.
const housekeeper = "status-aggregator"

var errStarting = errors.New("starting")

// Process is some services, and their ports.
type Process struct {
	// Config has its defaults filled in.
	Config   *configv1.Config
	Version  string
	Services []string
	// Listener serves /healthz, /readyz and /metrics, and the api if that is among the services. Run closes it.
	Listener *Listener

	NATS *nats.Conn
	// Kube holds each cluster by name, if a service needs them.
	Kube map[string]kube.Cluster
	// OpenProvider returns a cluster's provider, and what closes it.
	OpenProvider func(context.Context, *configv1.Cluster) (provider.Provider, func(), error)
	// OpenStatus returns the status store of a log. Without it, the counts are kept in memory.
	OpenStatus func(logID string) (status.Store, error)
	Sim        *api.Sim
	// Started, if set, is called once the api answers.
	Started func()
	Tracing telemetry.Tracing

	// onlyReplica says that no other replica can exist, so that no lease is needed.
	onlyReplica bool
	// guardedDir is the data directory, if an empty log in it has to be checked against the clusters.
	guardedDir string

	health      health.Checks
	natsState   natsState
	log         *eventlog.Log
	view        *view.View
	checkpoints *checkpoint.Store
	index       *checkpoint.Index
	probe       logProbe
	// workers is by name.
	workers  map[string]*worker
	secrets  *secrets.Store
	catalogs *catalogs.Store
	leases   *lease.Leases
	status   status.Store
	usages   status.Usages
	troubles trouble.List
	joins    map[string]provider.Join
	metrics  *metrics.Registry
	// opened is set once log and view are.
	opened atomic.Bool
}

// Run serves until ctx ends, and then returns nil. It waits for every dependency that isn't up yet.
func (p *Process) Run(ctx context.Context) error {
	p.health.Set("log", errStarting)
	p.health.Watch("tokens", p.Listener.check)
	p.natsState.leaving.Interval = 2 * probeInterval
	p.openMetrics()
	front := newHTTPServer(&p.health, p.serveMetrics)
	tasks, running := errgroup.WithContext(ctx)
	tasks.Go(func() error { return front.serve(running, p.Listener) })
	tasks.Go(func() error {
		if err := p.open(running); err != nil {
			return err
		}
		tasks.Go(func() error { return p.follow(running) })
		go p.probeLog(running)
		go p.catalogs.Follow(running)
		return p.runServices(running, front)
	})
	if err := tasks.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (p *Process) runs(service string) bool { return slices.Contains(p.Services, service) }

func (p *Process) open(ctx context.Context) error {
	var keyFiles []string
	if services.AnyUses(p.Services, services.Secrets) {
		keyFiles = p.Config.GetSecrets().GetKeyFiles()
		if err := p.readJoins(); err != nil {
			return err
		}
	}
	keys, err := secrets.ReadKeys(keyFiles)
	if err != nil {
		return err
	}
	js, err := jetstream.New(p.NATS)
	if err != nil {
		return err
	}
	_, err = retry.Until(ctx, "NATS", func() (any, error) {
		err := p.openStores(ctx, js, keys)
		if err != nil {
			p.health.Set("log", err)
			p.leaveServer(ctx, err)
		}
		return nil, err
	})
	if err != nil {
		return err
	}
	p.index = p.checkpoints.Index(p.view.Extent)
	p.opened.Store(true)
	if p.OpenStatus == nil {
		p.status = &status.Memory{}
	} else {
		p.status, err = p.OpenStatus(p.log.ID())
	}
	return err
}

func (p *Process) readJoins() (err error) {
	p.joins = map[string]provider.Join{}
	for _, cluster := range p.Config.GetClusters() {
		if p.joins[cluster.GetName()], err = providers.ReadJoin(cluster); err != nil {
			return err
		}
	}
	return nil
}

func (p *Process) openStores(ctx context.Context, js jetstream.JetStream, keys []secrets.Key) (err error) {
	if err := p.natsState.check(p.NATS); err != nil {
		return err
	}
	replicas := int(p.Config.GetNats().GetReplicas())
	if p.log, err = eventlog.Open(ctx, js, eventlog.Options{Installation: p.Config.GetInstallation(), Replicas: replicas}); err != nil {
		return err
	}
	if p.secrets, err = secrets.Open(ctx, js, keys, replicas); err == nil && !p.onlyReplica {
		p.leases, err = lease.Open(ctx, js, p.leaseTTL(), replicas)
	}
	if err != nil {
		return err
	}
	if p.catalogs, err = catalogs.Open(ctx, js, p.Config.GetClusters(), replicas); err != nil {
		return err
	}
	p.checkpoints = checkpoint.New(js, p.log.ID(), replicas)
	p.view, err = keeper.Load(ctx, p.log, p.checkpoints)
	return err
}

// follow keeps the process running if the log has a newer format. A restart would not help, and /readyz names the cause.
func (p *Process) follow(ctx context.Context) error {
	// A log that was replaced while the connection was down must not be followed as if it were the same.
	p.NATS.SetReconnectHandler(func(*nats.Conn) {
		go func() { _, _ = retry.Until(ctx, "the log", func() (any, error) { return nil, p.view.Sync(ctx) }) }()
	})
	err := p.view.Follow(spans.With(ctx, p.Tracing.Tracer(p.Services[0])), p.metrics.TimeFold)
	if errors.Is(err, view.ErrNewerFormat) {
		slog.ErrorContext(ctx, "this process has stopped working", "error", err)
		return nil
	}
	return err
}

// runServices returns when ctx ends or the view halts.
func (p *Process) runServices(ctx context.Context, front *httpServer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-p.view.Halted()
		p.health.Set("log", p.view.Err())
		cancel()
	}()
	_, err := retry.Until(ctx, "the log", func() (any, error) { return nil, p.view.Sync(ctx) })
	if err == nil {
		tasks, running := errgroup.WithContext(ctx)
		if err := p.guardEmptyLog(running, tasks); err != nil {
			return err
		}
		p.startWorkers(running, tasks)
		tasks.Go(func() error { p.shareUsage(running); return nil })
		if p.runs(housekeeper) {
			p.reportGroups()
			tasks.Go(func() error { return p.keepLog(running) })
		}
		if p.runs(services.API) || p.runs(services.Controller) {
			tasks.Go(func() error { p.watchServices(running); return nil })
		}
		if p.runs(services.API) {
			front.open(p.api())
		}
		p.health.Watch("log", func() error { return cmp.Or(p.view.Err(), p.natsState.check(p.NATS), p.probe.failingFor(0)) })
		if p.Started != nil {
			p.Started()
		}
		<-running.Done()
		err = tasks.Wait()
	}
	if ctx.Err() != nil || p.view.Err() != nil {
		return nil
	}
	return err
}

func (p *Process) keepLog(ctx context.Context) error {
	k := &keeper.Keeper{
		Log: p.log, View: p.view, Store: p.checkpoints, Index: p.index,
		Retention: p.Config.GetHistory().GetRetention().AsDuration(), ArchiveDir: p.Config.GetHistory().GetArchiveDir(), Release: p.Version,
	}
	keep := func(ctx context.Context) error {
		k.Run(ctx)
		return ctx.Err()
	}
	if p.onlyReplica {
		return keep(ctx)
	}
	return p.leases.Hold(ctx, "checkpoints", keep)
}

func (p *Process) api() http.Handler {
	clusters := map[string]api.Cluster{}
	for _, config := range p.Config.GetClusters() {
		clusters[config.GetName()] = api.Cluster{Config: config, Kube: p.Kube[config.GetName()], Traits: providers.Traits(config), Join: p.joins[config.GetName()]}
	}
	return api.New(api.Options{
		Config: p.Config, Version: p.Version, Log: p.log, Index: p.index, View: p.view, Secrets: p.secrets, Status: p.status, Usages: &p.usages, Catalogs: p.catalogs,
		Troubles: &p.troubles, LostLog: func() error { return p.probe.failingFor(longestElection) },
		Clusters: clusters, Sim: p.Sim, Authenticate: p.Listener.authenticate, AnyHost: p.Listener.anyHost, Tracer: p.Tracing.Tracer(services.API),
	})
}
