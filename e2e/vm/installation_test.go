package vm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

// installation is `drover serve all` on the configuration that `drover init` wrote, and a user in its folder.
type installation struct {
	*cluster

	dir, server string
}

// install takes the flags of `drover init`.
func (c *cluster) install(t *testing.T, flags ...string) *installation {
	t.Helper()
	address := testbed.FreeAddress(t)
	d := &installation{cluster: c, dir: t.TempDir(), server: "http://" + address}
	d.drover(t, append([]string{"init", "--kubeconfig", c.Kubeconfig}, flags...)...)
	config, err := os.ReadFile(filepath.Join(d.dir, "drover.yaml"))
	require.NoError(t, err)
	require.NotContains(t, string(config), "join:")
	require.Contains(t, d.drover(t, "doctor", "--config", "drover.yaml"), fmt.Sprintf("the name servers [%s] and the domain %s", clusterDNS, clusterDomain))

	process := testbed.Start(t, "drover serve all", d.command(t, "serve", "all", "--config", "drover.yaml", "--data-dir", "data", "--listen", address))
	testbed.Await(t, "the api", func(context.Context) error { return d.command(t, "get").Run() }, process)
	return d
}

func (d *installation) command(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testbed.Drover(t), args...)
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), "DROVER_SERVER="+d.server)
	return cmd
}

// drover returns the standard output of a command that has to succeed.
func (d *installation) drover(t testing.TB, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := d.command(t, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "drover %v\n%s%s", args, output, &stderr)
	t.Logf("$ drover %s\n%s%s", strings.Join(args, " "), &stderr, output)
	return string(output)
}

func (d *installation) apply(t testing.TB, file string) {
	t.Helper()
	d.drover(t, "apply", "-f", writeFile(t, d.dir, "groups.yaml", file))
}

func (d *installation) awaitRollout(t testing.TB, group string) {
	t.Helper()
	d.drover(t, "rollout", "status", group, "--timeout", patience.String())
}

// awaitStatus waits until `drover describe` has this text.
func (d *installation) awaitStatus(t testing.TB, group, text string) {
	t.Helper()
	await(t, "status to say "+text, func(context.Context) error {
		output, err := d.command(t, "describe", group).Output()
		if err == nil && !strings.Contains(string(output), text) {
			err = errors.New(string(output))
		}
		return err
	})
}

func (c *cluster) nodes(t testing.TB) []corev1.Node {
	t.Helper()
	list, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	return list.Items
}

func (c *cluster) onlyNode(t testing.TB, group string) corev1.Node {
	t.Helper()
	nodes := c.nodes(t)
	require.Len(t, nodes, 1)
	require.Equal(t, group, nodes[0].Labels[kube.LabelGroup])
	return nodes[0]
}

func (c *cluster) requireNoNodeOrToken(t testing.TB) {
	t.Helper()
	require.Empty(t, c.nodes(t))
	require.Empty(t, c.kubectl(t, "get", "secrets", "--namespace=kube-system", "--field-selector=type="+string(corev1.SecretTypeBootstrapToken), "--output=name"))
}

// reservedOf returns the millicores and the mebibytes of a Node that are not for pods.
func reservedOf(node corev1.Node) []int64 {
	all, left := node.Status.Capacity, node.Status.Allocatable
	return []int64{all.Cpu().MilliValue() - left.Cpu().MilliValue(), (all.Memory().Value() - left.Memory().Value()) >> 20}
}
