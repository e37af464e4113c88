// Package api is the service that validates and records what users want, and answers reads.
//
// It is a part of the drover command, and not for other programs: it takes internal types, and any release may change
// it. Other programs use pkg/client.
package api

import (
	"cmp"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/drover-project/drover/internal/engine/admit"
	"github.com/drover-project/drover/internal/engine/trouble"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/history"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/access"
	"github.com/drover-project/drover/internal/store/catalogs"
	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
	"github.com/drover-project/drover/pkg/provider"
)

// Options are what the api works with.
type Options struct {
	// Config has its defaults filled in.
	Config  *configv1.Config
	Version string

	Log history.Log
	// Index is nil for a log that has none.
	Index history.Index
	// Troubles may be nil. So may LostLog, which returns an error once the log has been out of reach for long.
	Troubles *trouble.List
	LostLog  func() error
	View     *view.View
	Secrets  *secrets.Store
	Status   status.Store
	// Usages may be nil, and then no group's requested share is known.
	Usages *status.Usages
	// Catalogs may be nil, and then each cluster has the catalog that its configuration writes.
	Catalogs *catalogs.Store
	// Clusters holds each cluster of Config by name.
	Clusters map[string]Cluster
	// Sim is nil outside `drover dev`.
	Sim *Sim
	// Authenticate is nil where nobody needs a token.
	Authenticate access.Authenticator
	// AnyHost answers requests for any host name, and not only for loopback.
	AnyHost bool
	// Tracer may be nil.
	Tracer trace.Tracer
}

// Cluster is one managed cluster.
type Cluster struct {
	Config *configv1.Cluster
	Kube   kube.Cluster
	Traits provider.Traits
	// Join is used to check that join data and user data together fit the provider's size limit, if it has one.
	Join provider.Join
}

// server answers the calls of every service but OperationService, whose method names clash with NodeGroupService's.
type server struct {
	Options
	admitter admit.Admitter
	history  *history.Cache

	// These limit how often an error is logged that would otherwise repeat on every call.
	tokensErrorLog, statusErrorLog rate.Sometimes
}

// New returns the handler of all routes: gRPC, gRPC-Web and JSON over HTTP.
func New(opts Options) http.Handler {
	s := &server{Options: opts, history: history.NewCache(history.DefaultLimits)}
	s.admitter = admit.Admitter{View: s.View, Secrets: s.Secrets, GroupsPerCluster: int(s.Config.GetApi().GetGroupsPerCluster())}
	s.Troubles, s.Usages = cmp.Or(s.Troubles, &trouble.List{}), cmp.Or(s.Usages, &status.Usages{})
	s.tokensErrorLog.Interval, s.statusErrorLog.Interval = time.Minute, time.Minute
	options := connect.WithHandlerOptions(
		connect.WithInterceptors(interceptor{s}),
		connect.WithCodec(jsonCodec("json")),
		connect.WithCodec(jsonCodec("json; charset=utf-8")),
		connect.WithCodec(wireCodec{}),
		connect.WithConditionalHandlerOptions(requestLimit),
		connect.WithCompressMinBytes(4<<10),
		boundedGzip(),
	)
	mux := http.NewServeMux()
	mux.Handle(droverv1connect.NewNodeGroupServiceHandler(s, options))
	mux.Handle(droverv1connect.NewOperationServiceHandler(operationServer{s}, options))
	mux.Handle(droverv1connect.NewHistoryServiceHandler(s, options))
	mux.Handle(droverv1connect.NewWhyServiceHandler(s, options))
	mux.Handle(droverv1connect.NewPlanServiceHandler(s, options))
	mux.Handle(droverv1connect.NewSimServiceHandler(s, options))
	s.handleNebius(mux, options)
	served := []string{
		droverv1connect.NodeGroupServiceName, droverv1connect.OperationServiceName, droverv1connect.SimServiceName,
		droverv1connect.HistoryServiceName, droverv1connect.WhyServiceName,
		droverv1connect.PlanServiceName,
		nebiusNodeGroups, nebiusOperations,
	}
	reflector := grpcreflect.NewReflector(grpcreflect.NamerFunc(func() []string { return served }), grpcreflect.WithDescriptorResolver(servedSchema{}))
	mux.Handle(grpcreflect.NewHandlerV1(reflector, options))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, options))
	return s.guard(mux)
}
