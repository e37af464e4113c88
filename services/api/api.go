// Package api is the service that validates and records what users want, and answers reads.
package api

import (
	"context"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"go.opentelemetry.io/otel/propagation"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/secrets"
	"github.com/drover-project/drover/internal/status"
	"github.com/drover-project/drover/internal/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
	"github.com/drover-project/drover/pkg/provider"
)

// Options are what the api works with.
type Options struct {
	// Config has its defaults filled in.
	Config  *configv1.Config
	Version string

	Log     History
	View    *view.View
	Secrets *secrets.Store
	Status  status.Store
	// Clusters holds each cluster of Config by name.
	Clusters map[string]Cluster
	// Sim is nil outside `drover dev`.
	Sim *Sim
	// AnyHost answers requests for any host name, and not only for loopback.
	AnyHost bool
}

// History reads a group's commits one by one. *eventlog.Log documents it.
type History interface {
	Next(ctx context.Context, cluster, groupID string, after uint64) (*v1.Commit, uint64, error)
}

// Cluster is one managed cluster.
type Cluster struct {
	Config *configv1.Cluster
	Kube   kube.Cluster
	Traits provider.Traits
}

const (
	maxRequestBytes = 8 << 20
	// callTimeout bounds a call that is not a stream.
	callTimeout = 30 * time.Second
)

// server answers the calls of NodeGroupService.
type server struct{ Options }

// New returns the handler of all routes: gRPC, gRPC-Web and JSON over HTTP.
func New(opts Options) http.Handler {
	s := &server{Options: opts}
	options := connect.WithHandlerOptions(
		connect.WithInterceptors(interceptor{s}),
		connect.WithCodec(jsonCodec("json")),
		connect.WithCodec(jsonCodec("json; charset=utf-8")),
		connect.WithReadMaxBytes(maxRequestBytes),
		connect.WithCompressMinBytes(4<<10),
	)
	mux := http.NewServeMux()
	mux.Handle(droverv1connect.NewNodeGroupServiceHandler(s, options))
	mux.Handle(droverv1connect.NewOperationServiceHandler(operations{s}, options))
	mux.Handle(droverv1connect.NewSimServiceHandler(simulator{s}, options))
	reflector := grpcreflect.NewStaticReflector(droverv1connect.NodeGroupServiceName, droverv1connect.OperationServiceName, droverv1connect.SimServiceName)
	mux.Handle(grpcreflect.NewHandlerV1(reflector, connect.WithReadMaxBytes(maxRequestBytes)))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, connect.WithReadMaxBytes(maxRequestBytes)))
	return s.guard(mux)
}

// interceptor does what every call needs.
type interceptor struct{ *server }

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		ctx, err := i.begin(ctx, request.Header())
		if err != nil {
			return nil, toConnect(err)
		}
		response, err := next(ctx, request)
		return response, toConnect(err)
	}
}

func (i interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		ctx, err := i.begin(ctx, conn.RequestHeader())
		if err != nil {
			return toConnect(err)
		}
		return toConnect(next(ctx, conn))
	}
}

func (interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// begin catches up with the log, so that a client reads its own writes from any replica.
func (i interceptor) begin(ctx context.Context, header http.Header) (context.Context, error) {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
	return ctx, i.View.Sync(ctx)
}
