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

	"github.com/drover-project/drover/internal/health"
	"github.com/drover-project/drover/services/api"
)

const shutdownGrace = 5 * time.Second

// front is a process's HTTP server. It answers for its health from the first moment, and for the api once that is open.
type front struct {
	mux *http.ServeMux
	api atomic.Pointer[http.Handler]
}

func newFront(board *health.Board) *front {
	f := &front{mux: http.NewServeMux()}
	board.Register(f.mux)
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

func (f *front) open(handler http.Handler) { f.api.Store(&handler) }

// serve returns once ctx has ended, and the calls in flight with it.
func (f *front) serve(ctx context.Context, listener net.Listener) error {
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

// Listen opens an address. Unless open is set, it refuses one that other machines could reach.
func Listen(address string, open bool) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("--listen %q is not HOST:PORT; use an address such as 127.0.0.1:7420", address)
	}
	if !open && !api.IsLoopback(address) {
		return nil, fmt.Errorf("anybody who reaches %s could delete machines; listen on 127.0.0.1, or accept that with --insecure-no-auth", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}
