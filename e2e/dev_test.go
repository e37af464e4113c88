package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

func startDev(t *testing.T, group string, flags ...string) (*replica, *user) {
	t.Helper()
	dev := startReplica(t, append([]string{"dev", "--boot-time=300ms", "--data-dir", t.TempDir()}, flags...)...)
	dev.await("/readyz")
	return dev, &user{t: t, server: dev.url(), group: group}
}

// pinInSim holds a node's drain in the embedded cluster, and returns the file of the pod that does so.
func (u *user) pinInSim(node string) string {
	u.t.Helper()
	pin := u.file(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: pin-%s, annotations: {karpenter.sh/do-not-disrupt: "true"}}
spec:
  nodeSelector: {kubernetes.io/hostname: %[1]s}
  containers: [{name: main, image: none}]
`, node))
	u.run("sim", "apply", "-f", pin)
	return pin
}

func TestDevRollsAGroupOnARealCluster(t *testing.T) {
	t.Parallel()
	cluster := newTenant(t, testbed.SharedControlPlane(t))
	dev, u := startDev(t, cluster.name, "--kubeconfig", cluster.plane.Kubeconfig)
	spec := groupSpec{nodes: 3}
	u.converge(spec)
	cluster.deploy(6, 1)
	witness := cluster.startWitness()

	u.converge(spec.changed())

	cluster.awaitServing(workload, 6)
	witness.testify().assertFullRollout(t, promise{nodes: 3, surge: 1, pods: 6, podsAway: 1})
	assert.Equal(t, "dev", u.get().GetMetadata().GetParentId())
	assert.Equal(t, cluster.servingNodes(), u.providerIDs())

	u.run("delete", u.group, "--force", "--timeout", rolloutTimeout)

	assert.Empty(t, cluster.kubeNodes())
	assert.Zero(t, dev.Terminate(t))
}

func TestDevCarriesOnAfterSIGKILL(t *testing.T) {
	t.Parallel()
	const nodes = 8
	dev, u := startDev(t, "pool")
	restart := func() {
		dev.Kill()
		dev.start()
		dev.await("/readyz")
	}
	spec := groupSpec{nodes: nodes}
	u.converge(spec)
	id, old := u.get().GetMetadata().GetId(), u.nodeNames()
	// The rollout can't end while this pod is there.
	pin := u.pinInSim(old[nodes-1])
	u.apply(spec.changed())
	var made map[string]string
	awaitTrue(t, "the rollout to be under way", func() bool {
		made = u.providerIDs()
		maps.DeleteFunc(made, func(name, _ string) bool { return slices.Contains(old, name) })
		return len(made) >= 3
	})

	restart()

	assert.Equal(t, id, u.get().GetMetadata().GetId())
	assert.Equal(t, old[nodes-1], u.awaitWait("do-not-disrupt").GetNode())
	u.run("sim", "delete", "-f", pin)
	u.awaitRollout()
	rolled := u.providerIDs()
	assert.Len(t, rolled, nodes)
	assert.Subset(t, rolled, made)
	assert.Len(t, u.events("NodeRequested"), 2*nodes)

	restart()

	// A further change shows that every service has looked at the nodes again.
	u.run("scale", u.group, fmt.Sprint(nodes+1), "--timeout", rolloutTimeout)
	assert.Subset(t, u.providerIDs(), rolled)
	assert.Len(t, u.events("NodeRequested"), 2*nodes+1)
	assert.Equal(t, atRest(nodes+1), countsOf(u.get().GetStatus()))
}

func TestAnInstalledBinaryRunsTheDemoWithoutItsSource(t *testing.T) {
	t.Parallel()
	source, bin, home := copyOfRootModule(t), t.TempDir(), t.TempDir()
	// With a release's flags the copy shares the build cache, wherever it lies.
	install := exec.Command("go", "install", "-trimpath", "-ldflags=-s -w", "./cmd/drover")
	install.Dir, install.Env = source, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOBIN="+bin)
	output, err := install.CombinedOutput()
	require.NoError(t, err, "%s", output)
	goMod, err := os.ReadFile(filepath.Join(source, "go.mod"))
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^(replace|exclude)\b`, string(goMod), "go install refuses a version of such a module")
	require.NoError(t, os.RemoveAll(source))

	demo := exec.Command(filepath.Join(bin, "drover"), "demo")
	demo.Dir, demo.Env = home, []string{"HOME=" + home, "TMPDIR=" + home}

	assertDemoRan(t, runToEnd(t, demo))
	left, err := os.ReadDir(home)
	require.NoError(t, err)
	assert.Empty(t, left, "the demo leaves nothing behind")
}

func assertDemoRan(t *testing.T, r result) {
	t.Helper()
	require.Zero(t, r.exitCode, "%s%s", r.stdout, r.stderr)
	for _, measure := range []string{"peak nodes", "fewest ready", "pods evicted"} {
		assert.Regexp(t, `(?i)`+measure+`\D*[1-9]`, r.stdout)
	}
}

func copyOfRootModule(t *testing.T) string {
	t.Helper()
	root, target := testbed.Root(t), t.TempDir()
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	for _, entry := range entries {
		from, to := filepath.Join(root, entry.Name()), filepath.Join(target, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."), slices.Contains([]string{"bin", "dist", "e2e"}, entry.Name()):
		case entry.IsDir():
			require.NoError(t, os.CopyFS(to, os.DirFS(from)))
		default:
			data, err := os.ReadFile(from)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(to, data, 0o600))
		}
	}
	return target
}
