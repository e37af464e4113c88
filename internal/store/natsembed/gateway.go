package natsembed

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// Gateway lets other processes use the server through a listener. It asks for no credentials, so the listener has to
// be a Unix socket that only the server's user can reach.
type Gateway struct {
	listener net.Listener
	// active counts the loop that accepts, and each client.
	active     sync.WaitGroup
	disconnect context.CancelFunc
}

// Serve passes each connection of the listener on to the server.
func (s *Server) Serve(listener net.Listener) *Gateway {
	ctx, disconnect := context.WithCancel(context.Background())
	g := &Gateway{listener: listener, disconnect: disconnect}
	g.active.Go(func() {
		keepAccepting(listener, func(client net.Conn) { g.active.Go(func() { s.relay(ctx, client) }) })
	})
	return g
}

// keepAccepting returns once the listener is closed. It retries after other errors, such as a lack of file descriptors.
func keepAccepting(listener net.Listener, handle func(net.Conn)) {
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			slog.Warn("the socket of the embedded NATS server can't take a connection", "error", err)
			time.Sleep(time.Second)
		default:
			handle(client)
		}
	}
}

func (s *Server) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := s.nats.InProcessConn()
	if err != nil {
		return
	}
	defer server.Close()
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	go func() { _, _ = io.Copy(server, client); ended() }()
	go func() { _, _ = io.Copy(client, server); ended() }()
	<-ctx.Done()
}

// Close takes no more clients, and lets those that are connected finish until ctx ends.
func (g *Gateway) Close(ctx context.Context) {
	_ = g.listener.Close()
	defer context.AfterFunc(ctx, g.disconnect)()
	notice := time.AfterFunc(time.Second, func() { slog.Info("waiting for a backup, a restore or another command to finish with the log") })
	defer notice.Stop()
	g.active.Wait()
	g.disconnect()
}

// ConnectThrough connects to a Gateway over a connection to its listener. It never reconnects, because another process may
// own the socket by then.
func ConnectThrough(conn net.Conn, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append(options, nats.InProcessServer(dialed{conn}), nats.NoReconnect())...)
}

type dialed struct{ conn net.Conn }

func (d dialed) InProcessConn() (net.Conn, error) { return d.conn, nil }
