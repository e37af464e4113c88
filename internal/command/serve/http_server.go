package serve

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/command/health"
)

const shutdownGrace = 5 * time.Second

// httpServer is a process's HTTP server. It answers for its health and metrics from the first moment, and for the api once
// that is open.
type httpServer struct {
	mux *http.ServeMux
	api atomic.Pointer[http.Handler]
}

func newHTTPServer(checks *health.Checks, metrics http.HandlerFunc) *httpServer {
	f := &httpServer{mux: http.NewServeMux()}
	checks.Register(f.mux)
	f.mux.Handle("GET /metrics", metrics)
	f.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if handler := f.api.Load(); handler != nil {
			(*handler).ServeHTTP(w, r)
			return
		}
		err := fmt.Errorf("no api answers at %s: it is starting, or this is another service; see /readyz", r.Host)
		_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeUnavailable, err))
	})
	return f
}

func (f *httpServer) open(handler http.Handler) { f.api.Store(&handler) }

// serve returns once ctx has ended, and the calls in flight with it.
func (f *httpServer) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           f.mux,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		Protocols:         &http.Protocols{},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace)
	return server.Close()
}
