package serve_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natstest "github.com/nats-io/nats-server/v2/test"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/serve"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/freeport"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const patience = time.Minute

// service is `drover serve scheduler`, which needs nothing but NATS.
type service struct {
	*testing.T

	address, natsAddress *net.TCPAddr
	stop                 context.CancelFunc
	ended                chan error
}

func startService(t *testing.T) *service {
	s := &service{T: t, address: freeport.Address(t), natsAddress: freeport.Address(t), ended: make(chan error, 1)}
	file := filepath.Join(t.TempDir(), "drover.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `{installation: test, nats: {url: "nats://%s"}, redis: {url: "redis://127.0.0.1"},
		clusters: [{name: one, provider: {sim: {state_dir: m}}}]}`, s.natsAddress), 0o600))
	command := serve.Command("test")
	command.SetArgs([]string{"scheduler", "--config", file, "--listen", s.address.String()})
	command.SetOut(io.Discard)
	command.SetErr(io.Discard)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer close(s.ended)
		s.ended <- command.ExecuteContext(ctx)
	}()
	s.stop = stop
	t.Cleanup(func() { assert.NoError(t, <-s.ended) })
	return s
}

func (s *service) startNATS(dir, token string) *server.Server {
	options := natstest.DefaultTestOptions
	options.Port, options.JetStream, options.StoreDir, options.Authorization = s.natsAddress.Port, true, dir, token
	running := natstest.RunServer(&options)
	s.Cleanup(running.Shutdown)
	return running
}

func (s *service) openLog(installation string) *eventlog.Log {
	conn, err := nats.Connect(s.natsAddress.String())
	require.NoError(s, err)
	s.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(s, err)
	log, err := eventlog.Open(s.Context(), js, eventlog.Options{Installation: installation, Replicas: 1})
	require.NoError(s, err)
	return log
}

// await waits until the route's status and body match.
func (s *service) await(route, pattern string) {
	s.Helper()
	require.EventuallyWithT(s, func(t *assert.CollectT) {
		response, err := http.Get("http://" + s.address.String() + route)
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		assert.Regexp(t, "(?is)^"+pattern, fmt.Sprintf("%d %s", response.StatusCode, body))
	}, patience, 10*time.Millisecond)
}

func (s *service) outcome() error {
	select {
	case err := <-s.ended:
		return err
	case <-time.After(patience):
		require.FailNow(s, "the service did not end")
		return nil
	}
}

func TestReadinessFollowsNATSAndGivesTheReason(t *testing.T) {
	dir := t.TempDir()
	s := startService(t)
	s.await("/readyz", "503 log: not connected to NATS: .*(no servers|refused)")
	s.await("/healthz", "200")
	running := s.startNATS(dir, "")
	s.await("/readyz", "200")
	s.await("/drover.v1.NodeGroupService/List", "503 .*another service")

	running.Shutdown()
	running = s.startNATS(dir, "a-new-token")
	s.await("/readyz", "503 .*not connected to NATS: .*authorization violation")

	running.Shutdown()
	s.startNATS(dir, "")
	s.await("/readyz", "200")
	s.stop()
	require.NoError(t, s.outcome())
}

func TestANewerFormatLeavesTheProcessUpAndNotReady(t *testing.T) {
	dir := t.TempDir()
	s := startService(t)
	s.startNATS(dir, "")
	s.await("/readyz", "200")

	_, err := s.openLog("test").Append(t.Context(), &v1.Commit{Cluster: "one", GroupId: "g", Format: group.Format + 1}, 0)
	require.NoError(t, err)

	s.await("/readyz", "503 .*upgrade this process")
	s.await("/healthz", "200")
	assert.Empty(t, s.ended)
	s.stop()
	require.NoError(t, s.outcome())
}

func TestAReplacedLogEndsTheProcess(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	s := startService(t)
	running := s.startNATS(first, "")
	s.await("/readyz", "200")

	running.Shutdown()
	s.startNATS(second, "")

	require.ErrorIs(t, s.outcome(), eventlog.ErrReplaced)
}

func TestAnotherInstallationsLogEndsTheProcess(t *testing.T) {
	dir := t.TempDir()
	other := &service{T: t, natsAddress: freeport.Address(t)}
	running := other.startNATS(dir, "")
	other.openLog("other")
	running.Shutdown()

	s := startService(t)
	s.startNATS(dir, "")

	require.ErrorContains(t, s.outcome(), `belongs to installation "other"`)
}
