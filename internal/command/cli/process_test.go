package cli_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/dev"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
)

const minimalFile = "../../../examples/groups/minimal.yaml"

// process is a drover command that a test reads while it runs.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout *bufio.Scanner
	stderr strings.Builder
}

func launch(t *testing.T, server string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	p := &process{t: t, cmd: exec.CommandContext(ctx, "drover", append(args, "--server", server)...)}
	p.cmd.Stderr = &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	require.NoError(t, err)
	p.stdout = bufio.NewScanner(stdout)
	require.NoError(t, p.cmd.Start())
	return p
}

// sees reads up to a line that matches.
func (p *process) sees(pattern string) *process {
	p.t.Helper()
	var read []string
	for wanted := regexp.MustCompile(pattern); p.stdout.Scan(); read = append(read, p.stdout.Text()) {
		if wanted.MatchString(p.stdout.Text()) {
			return p
		}
	}
	_ = p.cmd.Wait()
	require.FailNow(p.t, "the output ended", "no match for %q in %q; stderr: %s", pattern, read, &p.stderr)
	return p
}

func (p *process) interrupt() *process {
	require.NoError(p.t, p.cmd.Process.Signal(os.Interrupt))
	return p
}

// exits returns what the command wrote to standard error.
func (p *process) exits(code int) string {
	p.t.Helper()
	for p.stdout.Scan() {
		p.t.Log(p.stdout.Text())
	}
	_ = p.cmd.Wait()
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), &p.stderr)
	return p.stderr.String()
}

func serve(t *testing.T, listen, folder string) *dev.Server {
	t.Helper()
	server, err := dev.Start(context.WithoutCancel(t.Context()), dev.Options{Listen: listen, DataDir: folder, BootTime: quickBoot})
	require.NoError(t, err)
	return server
}

func running(t *testing.T) string {
	t.Helper()
	server := serve(t, "127.0.0.1:0", t.TempDir())
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return server.URL()
}

func TestStreamsFollowAGroupToItsDeletion(t *testing.T) {
	t.Parallel()
	server := running(t)
	launch(t, server, "apply", "-f", minimalFile, "--wait").exits(0)
	all := launch(t, server, "get", "--watch").sees(`^minimal +Running +3 +3 +3 `)
	one := launch(t, server, "get", "minimal", "-w", "-o", "json").sees(`^\{"metadata":.*"ready_node_count":"3".*\}$`)
	events := launch(t, server, "events", "minimal", "-f").sees("NodeGroupConverged")

	launch(t, server, "delete", "minimal").exits(0)

	assert.Empty(t, one.sees(`^\{"deleted":true,"metadata":`).exits(0))
	assert.Empty(t, events.sees("NodeGroupDeleted").exits(0))
	assert.Empty(t, all.sees(`^minimal +Deleted `).interrupt().exits(0))
}

func TestAnInterruptedWaitFailsAndSaysThatTheChangeGoesOn(t *testing.T) {
	t.Parallel()
	server := running(t)
	launch(t, server, "sim", "quota", "0").exits(0)
	stderr := launch(t, server, "apply", "-f", minimalFile, "--wait").sees("QuotaExceeded").interrupt().exits(1)
	assert.Contains(t, stderr, "stopped waiting for minimal; Drover carries on")
}

func TestAWaitOutlastsARestartThatEndsAStream(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	server := serve(t, "127.0.0.1:0", folder)
	address := strings.TrimPrefix(server.URL(), "http://")
	launch(t, address, "sim", "quota", "0").exits(0)
	waiting := launch(t, address, "apply", "-f", minimalFile, "--wait").sees("QuotaExceeded")
	watching := launch(t, address, "get", "--watch").sees("^minimal")
	following := launch(t, address, "events", "minimal", "--follow").sees("NodeGroupCreated")

	require.NoError(t, server.Close())
	waiting.sees("lost the connection")
	assert.Contains(t, watching.exits(1), "lost the connection")
	assert.Contains(t, following.exits(1), "lost the connection")

	server = serve(t, address, folder)
	defer server.Close()
	launch(t, address, "sim", "quota", "none").exits(0)
	assert.Empty(t, waiting.sees("minimal is up to date").exits(0))
}

func TestAnAbsentServerGetsTheWayOut(t *testing.T) {
	t.Parallel()
	gone := httptest.NewServer(http.NotFoundHandler())
	gone.Close()
	for _, args := range [][]string{{"get"}, {"get", "-w"}, {"events", "web", "-f"}, {"apply", "-f", minimalFile, "--wait"}, {"sim", "pods"}} {
		assert.Regexp(t, "^error: can't reach Drover at .*`drover dev`.*--server.*\n$", launch(t, gone.URL, args...).exits(1))
	}
	assert.Contains(t, launch(t, gone.URL, "version").sees("^Client: +v1.2.3$").exits(0), "warning: can't reach")
	assert.Regexp(t, "(?s)max_surg.*the rest is unchecked: can't reach",
		launch(t, gone.URL, "apply", "-f", "../../config/protofile/testdata/specs/refused/typo.yaml").exits(1))
}

func TestAServerThatMisbehavesGetsOnePlainLine(t *testing.T) {
	t.Parallel()
	for want, handler := range map[string]http.HandlerFunc{
		"names its API": http.NotFound,
		"timed out before Drover": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
		`error: \x1b[2J\nall is well`: func(w http.ResponseWriter, r *http.Request) {
			_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeNotFound, errors.New("\x1b[2J\nall is well")))
		},
	} {
		server := httptest.NewServer(handler)
		stderr := launch(t, server.URL, "delete", "web", "--timeout", "2s").exits(1)
		server.Close()
		assert.Contains(t, stderr, want)
		assert.Equal(t, 1, strings.Count(stderr, "\n"))
	}
}

// stalledServer has a group that waits for a scheduler which never decides.
type stalledServer struct {
	droverv1connect.UnimplementedNodeGroupServiceHandler
}

func (stalledServer) GetByName(context.Context, *v1.GetByNameRequest) (*v1.NodeGroup, error) {
	return &v1.NodeGroup{
		Metadata: &v1.ResourceMetadata{Id: "id", Name: "web"},
		Status:   &v1.NodeGroupStatus{Reconciling: true, WaitingFor: []*v1.Wait{{Code: "Scheduler", Message: "\x1b[2Jits decision"}}},
	}, nil
}

func (s stalledServer) Watch(ctx context.Context, _ *v1.WatchRequest, stream *connect.ServerStream[v1.WatchResponse]) error {
	g, _ := s.GetByName(ctx, nil)
	err := stream.Send(&v1.WatchResponse{NodeGroup: g})
	<-ctx.Done()
	return err
}

func TestASchedulerThatStaysSilentIsNamed(t *testing.T) {
	t.Parallel()
	_, handler := droverv1connect.NewNodeGroupServiceHandler(stalledServer{})
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	launch(t, server.URL, "rollout", "status", "web").sees(`^web: .*; Scheduler: \\x1b\[2Jits decision$`).interrupt().exits(1)
}
