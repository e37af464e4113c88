package machines_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

// installation is one Drover, as separate processes with a NATS and a Redis of their own, and the user of its one group.
type installation struct {
	*site

	t *testing.T
	// name is that of the installation and of its group.
	name           string
	config, server string
}

// install starts the services. The settings are the cluster's provider, catalog and more, as lines of YAML.
func (s *site) install(t *testing.T, settings string) *installation {
	t.Helper()
	return s.installJoining(t, "", settings)
}

// installJoining is install with more fields of the cluster's join.
func (s *site) installJoining(t *testing.T, join, settings string) *installation {
	t.Helper()
	d := &installation{site: s, t: t, name: randomName("group")}
	d.config = writeFile(t, "drover.yaml", fmt.Sprintf(`
installation: %s
nats: {url: %q}
redis: {url: %q}
clusters:
  - name: e2e
    kubeconfig: %q
    join: {api_server: %q, ca_file: %q, %s}
    machines: {poll_interval: 1s}
    %s
`, d.name, testbed.StartNATS(t).URL, testbed.StartRedis(t).URL, s.plane.Kubeconfig, s.plane.URL(), s.plane.CAFile(), join, strings.ReplaceAll(settings, "\n", "\n    ")))
	for _, service := range []string{"scheduler", "provisioner", "observer", "drainer", "status-aggregator", "api"} {
		address := testbed.FreeAddress(t)
		process := testbed.Start(t, service, d.command("serve", service, "--config", d.config, "--listen", address))
		t.Cleanup(func() { require.NotContains(t, process.Output(), "WARNING: DATA RACE") })
		d.server = "http://" + address
		testbed.Await(t, service, func(context.Context) error {
			response, err := http.Get(d.server + "/readyz")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("/readyz answers %s", response.Status)
			}
			return nil
		}, process)
	}
	return d
}

func (d *installation) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Drover(d.t), args...)
	// By default the race detector sleeps for a second at each exit.
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// run returns the output of a command for the api, which has to succeed.
func (d *installation) run(args ...string) string {
	d.t.Helper()
	var output bytes.Buffer
	cmd := d.command(append(args, "--server", d.server)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	require.Zero(d.t, testbed.Start(d.t, "drover "+args[0], cmd).Wait(d.t), "drover %v\n%s", args, &output)
	return output.String()
}

// waitTimeout ends a command's wait before the test's patience does, so that the command says what held it.
var waitTimeout = (testbed.Patience * 9 / 10).String()

// converge applies the group's spec, given as YAML in flow style, and waits until the group matches it.
func (d *installation) converge(spec string) {
	d.t.Helper()
	d.run("apply", "-f", writeFile(d.t, "group.yaml", fmt.Sprintf("metadata: {name: %s}\nspec: {%s}\n", d.name, spec)))
	d.run("rollout", "status", d.name, "--timeout", waitTimeout)
}

// nodes returns the group's Nodes, by name.
func (d *installation) nodes() map[string]corev1.Node {
	d.t.Helper()
	list, err := d.plane.Client.CoreV1().Nodes().List(d.t.Context(), metav1.ListOptions{LabelSelector: kube.LabelGroup + "=" + d.name})
	require.NoError(d.t, err)
	nodes := map[string]corev1.Node{}
	for _, node := range list.Items {
		nodes[node.Name] = node
	}
	return nodes
}

// tokens returns the group's nodes that have a bootstrap token.
func (d *installation) tokens() (nodes []string) {
	d.t.Helper()
	list, err := d.plane.Client.CoreV1().Secrets(metav1.NamespaceSystem).List(d.t.Context(), metav1.ListOptions{LabelSelector: kube.LabelJoinToken})
	require.NoError(d.t, err)
	for _, secret := range list.Items {
		if node := secret.Labels[kube.LabelJoinToken]; strings.HasPrefix(node, d.name) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// await waits for a condition that may itself fail the test.
func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testbed.Await(t, what, func(context.Context) error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	})
}
