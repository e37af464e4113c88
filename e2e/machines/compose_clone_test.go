package machines_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

// cloneOwner is a user other than root, who has no account.
const cloneOwner = 4321

// clone is a copy of the checkout, in which a test runs a user's commands. The stack has fixed names and ports, so
// such tests are not parallel.
type clone struct {
	*site

	t   *testing.T
	dir string
	env []string
}

func newClone(t *testing.T) *clone {
	c := &clone{site: composeImages(t), t: t, dir: t.TempDir()}
	for _, name := range []string{
		"cmd", "internal", "pkg", "services", "examples", "deploy", "go.mod", "go.sum", "go.work", "e2e/go.mod", "e2e/go.sum",
		".dockerignore", "docker-compose.yml", "Tiltfile",
	} {
		copying := exec.Command("cp", "-R", "--parents", name, c.dir)
		copying.Dir = testbed.Root(t)
		output, err := copying.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	require.NoError(t, os.RemoveAll(c.kubeconfig()))
	require.NoError(t, os.Chown(filepath.Dir(c.kubeconfig()), cloneOwner, cloneOwner))

	settings := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(settings, "cli-plugins"), 0o755))
	require.NoError(t, os.Symlink(testbed.Tool(t, "docker-compose"), filepath.Join(settings, "cli-plugins", "docker-compose")))
	c.env = append(dockerEnvironment(t), "DOCKER_CONFIG="+settings, "KUBECONFIG="+c.kubeconfig(), "KUBECACHEDIR="+t.TempDir(),
		"DROVER_DOCKER_SOCKET="+strings.TrimPrefix(engineHost, "unix://"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.compose("--profile=*", "ps", "--all"), c.compose("--profile=*", "logs", "--tail=15"))
		}
		c.compose("--profile=*", "--progress=quiet", "down", "--volumes", "--timeout=0")
	})
	return c
}

func (c *clone) kubeconfig() string { return filepath.Join(c.dir, "deploy/compose/kubeconfig") }

func (c *clone) command(program string, args ...string) *exec.Cmd {
	cmd := toolCommand(c.t, program, args...)
	cmd.Dir, cmd.Env = c.dir, append(cmd.Env, c.env...)
	return cmd
}

// run returns the standard output of a program, which has to succeed.
func (c *clone) run(program string, args ...string) string {
	c.t.Helper()
	var output bytes.Buffer
	cmd := c.command(program, args...)
	cmd.Stdout = &output
	require.Zero(c.t, testbed.Start(c.t, filepath.Base(program), cmd).Wait(c.t), "%s %v\n%s", program, args, &output)
	return output.String()
}

func (c *clone) compose(args ...string) string {
	c.t.Helper()
	return c.run(testbed.Tool(c.t, "docker"), append([]string{"compose"}, args...)...)
}

func (c *clone) drover(args ...string) string {
	c.t.Helper()
	return c.run(testbed.StaticDrover(c.t), args...)
}

func (c *clone) kubectl(args ...string) string {
	c.t.Helper()
	return c.run(testbed.Tool(c.t, "kubectl"), args...)
}

// nodesOf returns the names of a group's Nodes.
func (c *clone) nodesOf(group string) []string {
	c.t.Helper()
	return strings.Fields(c.kubectl("get", "nodes", "--selector=drover.dev/node-group="+group, "--output=jsonpath={.items[*].metadata.name}"))
}

// send returns the status and the body of the answer.
func send(t *testing.T, method, url string, change func(*http.Request)) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader("{}"))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	if change != nil {
		change(request)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}
