package machines_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

const (
	engineHost = "unix:///run/drover-engine.sock"
	// nodeNetwork is the Docker network of all nodes, and its bridge. The tests and the control plane are at its gateway.
	nodeNetwork = "nodes"
	nodeSubnet  = "172.30.0.0/16"
	gateway     = "172.30.0.1"
)

// site is the engine with its images, and the control plane. The tests reach every container and pod by its address.
type site struct {
	engine *client.Client
	plane  *testbed.ControlPlane
}

// sharedEngine is the site without its network, its images and its control plane.
var sharedEngine = testbed.Shared(func(t testing.TB) *site { return &site{engine: startEngine(t)} })

// sharedSite is for all tests. Each keeps to its own containers, Nodes and namespace.
var sharedSite = testbed.Shared(func(t testing.TB) *site {
	s := &site{engine: sharedEngine(t).engine}
	_, err := s.engine.NetworkCreate(t.Context(), nodeNetwork, client.NetworkCreateOptions{
		Options: map[string]string{"com.docker.network.bridge.name": nodeNetwork},
		IPAM:    &network.IPAM{Config: []network.IPAMConfig{{Subnet: netip.MustParsePrefix(nodeSubnet), Gateway: netip.MustParseAddr(gateway)}}},
	})
	require.NoError(t, err)
	output, err := exec.Command(testbed.Tool(t, "ip"), "route", "add", testbed.PodCIDR, "dev", nodeNetwork).CombinedOutput()
	require.NoError(t, err, "%s", output)
	sharedNodeImage(t)
	s.plane = testbed.StartControlPlaneForKubelets(t, gateway+":6443")
	return s
})

func startEngine(t testing.TB) *client.Client {
	dir := t.TempDir()
	// The engine's own containerd would write under /opt.
	containerd := testbed.Start(t, "containerd", toolCommand(t, testbed.Tool(t, "containerd"), "--config", writeFile(t, "containerd.toml", fmt.Sprintf(`
version = 2
root = %q
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "/run/drover-containerd.sock"
`, filepath.Join(dir, "containerd")))))
	config, err := json.Marshal(map[string]any{
		"hosts": []string{engineHost}, "containerd": "/run/drover-containerd.sock", "data-root": filepath.Join(dir, "docker"),
		"deprecated-key-path": filepath.Join(dir, "key.json"), "cgroup-parent": "/" + os.Getenv(envCgroup),
		"exec-opts": []string{"native.cgroupdriver=cgroupfs"}, "bridge": "none", "userland-proxy": false, "group": "root",
	})
	require.NoError(t, err)
	testbed.Await(t, "containerd", func(context.Context) error {
		_, err := os.Stat("/run/drover-containerd.sock")
		return err
	}, containerd)
	dockerd := testbed.Start(t, "dockerd", toolCommand(t, testbed.Tool(t, "dockerd"), "--config-file", writeFile(t, "daemon.json", string(config))))

	engine, err := client.New(client.WithHost(engineHost))
	require.NoError(t, err)
	testbed.Await(t, "dockerd", func(ctx context.Context) error {
		_, err := engine.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
		return err
	}, containerd, dockerd)
	return engine
}

// toolCommand lets a program find the libraries that scripts/install-tools.sh has unpacked beside it.
func toolCommand(t testing.TB, program string, args ...string) *exec.Cmd {
	libraries, err := filepath.Glob(filepath.Join(testbed.Root(t), ".tools/debian/*/*-linux-gnu"))
	require.NoError(t, err)
	more, err := filepath.Glob(filepath.Join(testbed.Root(t), ".tools/debian/usr/lib/*-linux-gnu"))
	require.NoError(t, err)
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+strings.Join(append(libraries, more...), ":"), "XTABLES_LIBDIR="+iptablesExtensions(t))
	return cmd
}

// dockerCLI runs docker in the root of the checkout, and returns its output. It has to succeed.
func dockerCLI(t testing.TB, args ...string) string {
	t.Helper()
	cmd := toolCommand(t, testbed.Tool(t, "docker"), args...)
	cmd.Dir, cmd.Env = testbed.Root(t), append(cmd.Env, dockerEnvironment(t)...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "docker %v\n%s", args, output)
	return string(output)
}

// dockerEnvironment keeps a client from the user's own contexts, builders and credentials.
func dockerEnvironment(t testing.TB) []string {
	return []string{"DOCKER_HOST=" + engineHost, "DOCKER_CONFIG=" + t.TempDir(), "DOCKER_CONTEXT=", "DOCKER_TLS_VERIFY=", "DOCKER_BUILDKIT=0"}
}

func iptablesExtensions(t testing.TB) string {
	for _, pattern := range []string{testbed.Root(t) + "/.tools/debian/usr/lib/*/xtables", "/usr/lib/*/xtables", "/usr/lib*/xtables"} {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return found[0]
		}
	}
	require.FailNow(t, "found no extensions of iptables; run `make tools`")
	return ""
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// shell runs a script in a container, and returns its output. The script has to succeed.
func (s *site) shell(t testing.TB, container, script string) string {
	t.Helper()
	created, err := s.engine.ExecCreate(t.Context(), container, client.ExecCreateOptions{Cmd: []string{"sh", "-c", script}, AttachStdout: true, AttachStderr: true})
	require.NoError(t, err)
	attached, err := s.engine.ExecAttach(t.Context(), created.ID, client.ExecAttachOptions{})
	require.NoError(t, err)
	defer attached.Close()
	var output bytes.Buffer
	_, err = stdcopy.StdCopy(&output, &output, attached.Reader)
	require.NoError(t, err)
	ended, err := s.engine.ExecInspect(t.Context(), created.ID, client.ExecInspectOptions{})
	require.NoError(t, err)
	require.Zero(t, ended.ExitCode, "%s", &output)
	return output.String()
}

// log returns the last lines of a container's output, or "all" of them.
func (s *site) log(container, lines string) string {
	var text bytes.Buffer
	if log, err := s.engine.ContainerLogs(context.Background(), container, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: lines}); err == nil {
		defer log.Close()
		_, _ = stdcopy.StdCopy(&text, &text, log)
	}
	return text.String()
}

// showLogIfFailed is for a cleanup, before the container is removed.
func (s *site) showLogIfFailed(t testing.TB, container string) {
	if t.Failed() {
		t.Logf("The last output of container %s:\n%s", container, s.log(container, "40"))
	}
}
