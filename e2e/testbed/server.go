package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Server is a NATS or Redis server. It keeps its URL across restarts, and lives no longer than the test that made it.
type Server struct {
	URL string
	// Monitoring is the address of a NATS server's monitoring port.
	Monitoring string
	// Dir holds all that it writes to disk.
	Dir string

	t       testing.TB
	tool    string
	args    []string
	answers func(ctx context.Context, url string) error
	process *Process
	// name and routes are set for a NATS server of a cluster.
	name   string
	routes []*Relay
}

// StartNATS returns a running NewNATS.
func StartNATS(t testing.TB) *Server {
	t.Helper()
	s := NewNATS(t)
	s.Start()
	return s
}

// NewNATS prepares a nats-server with JetStream that syncs every write. Its data survives a restart.
// Each setting is a line of its configuration.
func NewNATS(t testing.TB, settings ...string) *Server {
	t.Helper()
	address, monitoring, dir := FreeAddress(t), FreeAddress(t), t.TempDir()
	config := fmt.Appendf(nil, "listen: %q\nhttp: %q\njetstream { store_dir: %q, sync_interval: always }\n%s\n", address, monitoring, dir, strings.Join(settings, "\n"))
	return &Server{
		URL: "nats://" + address, Monitoring: monitoring, Dir: dir, t: t, answers: jetStreamAnswers,
		tool: "nats-server", args: []string{"--config", writeFile(t, dir, "nats.conf", config)},
	}
}

// StartRedis returns a running NewRedis.
func StartRedis(t testing.TB) *Server {
	t.Helper()
	s := NewRedis(t)
	s.Start()
	return s
}

// NewRedis prepares a redis-server that saves nothing, so a restart empties it.
func NewRedis(t testing.TB) *Server {
	t.Helper()
	address, dir := FreeAddress(t), t.TempDir()
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	return &Server{
		URL: "redis://" + address + "/0", Dir: dir, t: t, answers: redisAnswers,
		tool: "redis-server", args: []string{"--bind", host, "--port", port, "--dir", dir, "--save", ""},
	}
}

// Start runs the server, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	s.process = Start(s.t, s.tool, exec.Command(Tool(s.t, s.tool), s.args...))
	Await(s.t, s.URL, func(ctx context.Context) error { return s.answers(ctx, s.URL) }, s.process)
}

// Stop kills the server, as a crash would.
func (s *Server) Stop() { s.process.Kill() }

func jetStreamAnswers(ctx context.Context, url string) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.AccountInfo(ctx)
	}
	return err
}

func redisAnswers(ctx context.Context, url string) error {
	options, err := redis.ParseURL(url)
	if err != nil {
		return err
	}
	// The client would log each refused connection.
	conn, err := net.Dial("tcp", options.Addr)
	if err != nil {
		return err
	}
	client := redis.NewClient(options)
	return errors.Join(conn.Close(), client.Ping(ctx).Err(), client.Close())
}

// Terminate stops the server in good order, and returns its exit code.
func (s *Server) Terminate() int { return s.process.Terminate(s.t) }
