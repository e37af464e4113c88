// Package natstest runs real NATS servers on loopback, which a test can stop and start again.
package natstest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/freeport"
)

const (
	loopback = "127.0.0.1"
	patience = time.Minute
)

// Servers is one JetStream server, or a cluster of them.
type Servers struct {
	t       testing.TB
	options []*server.Options
	running []*server.Server
}

// Start runs so many servers until the test ends, and returns once they take requests.
func Start(t testing.TB, count int) *Servers {
	t.Helper()
	s := &Servers{t: t, running: make([]*server.Server, count)}
	var routes []string
	for i := range count {
		options := &server.Options{
			ServerName: fmt.Sprint("nats-", i), Host: loopback, Port: freeport.Address(t).Port,
			JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
		}
		if count > 1 {
			options.Cluster = server.ClusterOpts{Name: "test", Host: loopback, Port: freeport.Address(t).Port}
			routes = append(routes, fmt.Sprintf("nats://%s:%d", loopback, options.Cluster.Port))
		}
		s.options = append(s.options, options)
	}
	t.Cleanup(func() {
		for i := range count {
			s.Stop(i)
		}
	})
	for i, options := range s.options {
		if count > 1 {
			options.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		}
		s.Restart(i)
	}
	js := s.Connect()
	defer js.Conn().Close()
	require.Eventually(t, func() bool { return s.canPlaceStream(js) }, patience, 20*time.Millisecond)
	return s
}

// canPlaceStream reports whether there is a leader, and it knows of every server.
func (s *Servers) canPlaceStream(js jetstream.JetStream) bool {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
	defer cancel()
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "PROBE", Replicas: len(s.running), Storage: jetstream.MemoryStorage})
	return err == nil
}

// Connect opens a connection that outlives any restart.
func (s *Servers) Connect() jetstream.JetStream {
	s.t.Helper()
	var urls []string
	for _, options := range s.options {
		urls = append(urls, fmt.Sprintf("nats://%s:%d", loopback, options.Port))
	}
	conn, err := nats.Connect(strings.Join(urls, ","), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.ReconnectJitter(0, 0))
	require.NoError(s.t, err)
	s.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(s.t, err)
	return js
}

// Stop stops one server, and keeps its data.
func (s *Servers) Stop(i int) {
	if running := s.running[i]; running != nil {
		running.Shutdown()
		running.WaitForShutdown()
		s.running[i] = nil
	}
}

// Restart stops one server if it runs, and starts it on the same port and data.
func (s *Servers) Restart(i int) {
	s.t.Helper()
	s.Stop(i)
	started, err := server.NewServer(s.options[i].Clone())
	require.NoError(s.t, err)
	s.running[i] = started
	started.Start()
	require.True(s.t, started.ReadyForConnections(patience))
}

// Dir returns the folder that holds one server's data.
func (s *Servers) Dir(i int) string { return s.options[i].StoreDir }

// LeaderOf returns the number of the server that leads a stream, or -1 if none does.
func (s *Servers) LeaderOf(stream string) int {
	for i, running := range s.running {
		if running != nil && (len(s.running) == 1 || running.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream)) {
			return i
		}
	}
	return -1
}
