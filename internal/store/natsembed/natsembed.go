// Package natsembed runs a NATS server inside the process.
package natsembed

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Server is a JetStream server that listens on no port, and syncs every write to disk.
type Server struct{ nats *server.Server }

// Start runs a server on the data in dir.
func Start(dir string) (*Server, error) {
	s, err := server.NewServer(&server.Options{JetStream: true, StoreDir: dir, SyncAlways: true, DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, err
	}
	failed, fail := context.WithCancelCause(context.Background())
	s.SetLogger(logger{fail}, false, false)
	s.Start()
	if failed.Err() == nil && !s.ReadyForConnections(time.Minute) {
		fail(context.DeadlineExceeded)
	}
	if failed.Err() != nil {
		s.Shutdown()
		return nil, fmt.Errorf("the embedded NATS server did not start on %s: %w", dir, context.Cause(failed))
	}
	return &Server{nats: s}, nil
}

// logger passes on the server's errors, which it reports in no other way.
type logger struct{ fail func(error) }

func (l logger) Fatalf(format string, args ...any) { l.fail(fmt.Errorf(format, args...)) }

func (logger) Errorf(format string, args ...any) {
	slog.Error("the embedded NATS server has trouble", "error", fmt.Sprintf(format, args...))
}

func (logger) Warnf(string, ...any)   {}
func (logger) Noticef(string, ...any) {}
func (logger) Debugf(string, ...any)  {}
func (logger) Tracef(string, ...any)  {}

// Connect opens a connection to the server.
func (s *Server) Connect(options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append(options, nats.InProcessServer(s.nats))...)
}

// Close stops the server and waits for it.
func (s *Server) Close() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}
