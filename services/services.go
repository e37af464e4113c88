// Package services has the table of Drover's services. `drover serve`, `drover doctor`, the simulation and the chart all
// follow it.
//
// This package and those below it are parts of the drover command, and not for other programs: any release may change them.
package services

import (
	"context"
	"slices"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/preflight"
	"github.com/drover-project/drover/internal/engine/trouble"
	"github.com/drover-project/drover/internal/explain/cost"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/catalogs"
	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services/autoscaler"
	"github.com/drover-project/drover/services/controller"
	"github.com/drover-project/drover/services/drainer"
	"github.com/drover-project/drover/services/observer"
	"github.com/drover-project/drover/services/provisioner"
	"github.com/drover-project/drover/services/scheduler"
	aggregator "github.com/drover-project/drover/services/status-aggregator"
)

// Need is something that a service uses beside NATS.
type Need string

// A process opens only what its services need, and the chart mounts only the files for that.
const (
	Kubernetes Need = "kubernetes"
	Redis      Need = "redis"
	// Secrets is the key of the user data, and the files that say how a machine joins.
	Secrets  Need = "secrets"
	Provider Need = "provider"
	// LogMark is the mark that a cluster keeps of the log. A service that changes machines, Nodes or pods checks it first.
	LogMark Need = "log-mark"
)

const (
	// API is the name of the one service that answers calls, and runs no loop.
	API = "api"
	// Controller is that of the service that turns NodeGroup objects into commits.
	Controller = "controller"
)

// Service is one row of the table.
type Service struct {
	Name  string
	Needs []Need
	// HoldsPods is set if it keeps every pod of the cluster in memory, if only during a plan.
	HoldsPods bool
	// Measures is the histogram that its commits fill, if there is one.
	Measures string
	// onlyFor is set if other groups don't need the service.
	onlyFor func(*group.Group) bool
	new     func(Ports) loop.Service
}

// All lists the services in the order of their default ports, so a new one goes last.
var All = []Service{
	{Name: API, Needs: []Need{Kubernetes, Redis, Secrets}, HoldsPods: true},
	{Name: "scheduler", new: func(p Ports) loop.Service { return scheduler.New(p.Config.GetRollout()) }},
	{Name: "provisioner", Needs: []Need{Kubernetes, Secrets, Provider, LogMark}, new: func(p Ports) loop.Service {
		return provisioner.New(provisioner.Options{
			Installation: p.Installation, Config: p.Config, Cluster: p.Kube, Provider: p.Provider, Observer: p.ProviderCalls,
			Secrets: p.Secrets, Catalogs: p.Catalogs, Tokens: p.Tokens, Join: p.Join,
			Report: func(err error) { p.Report(".mark", err) }, ReportCatalog: func(err error) { p.Report(".catalog", err) },
		})
	}},
	{Name: "observer", Needs: []Need{Kubernetes}, Measures: "provisions", new: func(p Ports) loop.Service { return observer.New(p.Kube, p.Config) }},
	{Name: "drainer", Needs: []Need{Kubernetes, LogMark}, Measures: "drains", HoldsPods: true, new: func(p Ports) loop.Service {
		return afterLogCheck(drainer.New(p.Kube, p.Config, p.OfferUsage), p)
	}},
	{Name: "status-aggregator", Needs: []Need{Redis}, new: func(p Ports) loop.Service {
		return aggregator.New(p.Status, p.Config.GetName(), func(err error) { p.Report("", err) })
	}},
	{Name: "autoscaler", Needs: []Need{Kubernetes}, HoldsPods: true, onlyFor: isAutoscaled, new: func(p Ports) loop.Service {
		return autoscaler.New(p.Kube, p.Config, p.Catalogs, func(err error) { p.Report(".watch", err) })
	}},
	{Name: Controller, Needs: []Need{Kubernetes, Secrets}, onlyFor: hasObject, new: func(p Ports) loop.Service {
		return controller.New(controller.Options{
			Installation: p.Installation, Config: p.Config, Cluster: p.Kube, ClusterUID: p.ClusterUID, Secrets: p.Secrets, Catalogs: p.Catalogs,
			GroupsPerCluster: p.GroupsPerCluster, Traits: providers.Traits(p.Config), Join: p.ConfiguredJoin, Troubles: p.Troubles,
			Report: func(err error) { p.Report(".watch", err) },
		})
	}},
}

func isAutoscaled(g *group.Group) bool { return g.Spec.GetAutoscaling() != nil }

func hasObject(g *group.Group) bool { return g.OwningObject != nil }

// Ports is what a service works with in one cluster. What it doesn't need may be nil.
type Ports struct {
	Installation string
	// Config has its defaults filled in.
	Config *configv1.Cluster
	Kube   kube.Cluster
	// ClusterUID is that of the cluster that Kube leads to.
	ClusterUID    string
	Status        status.Store
	Secrets       *secrets.Store
	Catalogs      *catalogs.Store
	Provider      provider.Provider
	ProviderCalls *providers.Observer
	// Tokens is nil where machines have no kubelet. Otherwise Join says how they join.
	Tokens kube.Tokens
	Join   func(context.Context) (join provider.Join, warning string, err error)
	// ConfiguredJoin is the part of the join that the configuration gives. It and GroupsPerCluster are for admission.
	ConfiguredJoin   provider.Join
	GroupsPerCluster int
	Troubles         *trouble.List
	// Report sets a line of /readyz, which is named after the service and the cluster, and then suffix. Nil clears it.
	Report func(suffix string, err error)
	// OfferUsage is given what measures the groups' usage, for as long as the service runs. It may be nil.
	OfferUsage func(measure func() cost.Report)
}

// Loop returns the service for one cluster. The api has none.
func (s Service) Loop(ports Ports) loop.Service {
	service := s.new(ports)
	if service.Name = s.Name; s.Uses(Kubernetes) {
		service.ClusterUID = ports.ClusterUID
	}
	return service
}

// afterLogCheck keeps a service that changes the cluster from carrying out a log that has gone back. It waits until the
// provisioner has put the groups on hold.
func afterLogCheck(service loop.Service, p Ports) loop.Service {
	start := service.Start
	service.Start = func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		if _, err := retry.Until(ctx, "the log's mark in the cluster", func() (any, error) {
			_, err := preflight.CheckLog(ctx, l.View(), p.Installation, p.Config.GetName(), p.Kube)
			p.Report(".mark", err)
			return nil, err
		}); err != nil {
			return nil, err
		}
		return start(ctx, l)
	}
	return service
}

// Serves reports whether the group needs the service.
func (s Service) Serves(g *group.Group) bool { return s.onlyFor == nil || s.onlyFor(g) }

// Uses reports whether the service has a need.
func (s Service) Uses(need Need) bool { return slices.Contains(s.Needs, need) }

// AnyUses reports whether one of the named services has a need.
func AnyUses(names []string, need Need) bool {
	return slices.ContainsFunc(names, func(name string) bool { return Named(name).Uses(need) })
}

// Named returns the service of that name, which has to be one of Names.
func Named(name string) Service { return All[slices.Index(Names(), name)] }

// Names returns the names of the services that have all of these needs.
func Names(needs ...Need) (names []string) {
	for _, s := range All {
		if !slices.ContainsFunc(needs, func(need Need) bool { return !s.Uses(need) }) {
			names = append(names, s.Name)
		}
	}
	return names
}
