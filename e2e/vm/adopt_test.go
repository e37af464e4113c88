package vm_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stubbornPod is a DaemonSet's, so no drain removes it, and it ignores SIGTERM for an hour.
const stubbornPod = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: stubborn}
spec:
  selector: {matchLabels: {app: stubborn}}
  template:
    metadata: {labels: {app: stubborn}}
    spec:
      terminationGracePeriodSeconds: 3600
      containers: [{name: main, image: "` + busyboxImage + `", command: [sleep, "86400"]}]
`

// leftovers prints what a reset should have removed.
const leftovers = `set +eo pipefail
pidof kubelet coredns kube-proxy pause sleep
ctr --namespace k8s.io containers list --quiet
find /etc/drover /etc/kubernetes/kubelet.conf /etc/systemd/system/drover-kubelet.service /sys/class/net/cni0 2>/dev/null
find /etc/cni/net.d /var/lib/kubelet /var/log/pods /var/log/containers -mindepth 1
iptables-save | grep KUBE-
grep -e /var/lib/kubelet -e /run/netns/cni- /proc/mounts
true`

// Each step goes on from the one before, as in docs/existing-cluster.md.
func TestAHostThatKubeadmJoined(t *testing.T) {
	c, h := startCluster(t), startHost(t, hostOptions{})
	// Kubespray puts the unit there, where it can't be masked.
	h.run(t, "cp /usr/lib/systemd/system/kubelet.service /etc/systemd/system/; systemctl reenable kubelet.service")
	h.kubeadmJoin(t, c)
	resident := c.startPod(t, "resident", h.Name, "exec sleep inf")
	d := c.install(t, "--provider=ssh", "--ssh-key="+h.PrivateKeyFile, "--ssh-known-hosts="+h.KnownHostsFile)
	step := func(name string, run func(*testing.T)) { require.True(t, t.Run(name, run)) }

	step("is adopted", func(t *testing.T) {
		const processes = "pidof kubelet containerd sleep"
		before := h.run(t, processes)
		draft := d.drover(t, "import", "--config", "drover.yaml") + "  maintenance: {policy: RESTART_IN_PLACE}\n"
		assert.Regexp(t, h.Name+" +adopted as it is", d.drover(t, "plan", "-f", writeFile(t, d.dir, "groups.yaml", draft)))
		d.apply(t, draft)
		d.awaitRollout(t, "workers")

		assert.Contains(t, d.drover(t, "events", "workers"), "its machine is ssh://"+h.Address)
		assert.False(t, c.onlyNode(t, "workers").Spec.Unschedulable)
		assert.Equal(t, before, h.run(t, processes))
		assert.Equal(t, resident.Status.ContainerStatuses, c.awaitRunningPod(t, "resident").Status.ContainerStatuses)
		c.kubectl(t, "delete", "pod", "resident")
	})

	maintain := func(t *testing.T) {
		boot, before := h.bootID(t), c.onlyNode(t, "workers")
		d.drover(t, "maintain", before.Name, "--timeout", patience.String())
		assert.NotEqual(t, boot, h.bootID(t))
		after := c.onlyNode(t, "workers")
		assert.Equal(t, before.UID, after.UID)
		assert.False(t, after.Spec.Unschedulable)
		c.requireServiceWorks(t, after.Name)
	}
	step("is rebooted", maintain)

	step("is reset and joined again", func(t *testing.T) {
		d.drover(t, "rollout", "restart", "workers")
		d.awaitRollout(t, "workers")
		node := c.onlyNode(t, "workers")
		assert.Equal(t, "ssh://"+h.Address+":22/"+node.Name, node.Spec.ProviderID)
		assert.Equal(t, []int64{100, 200}, reservedOf(node))
		c.requireServiceWorks(t, node.Name)
	})

	step("prepares its kernel at each boot", func(t *testing.T) {
		h.run(t, "rm /etc/modules-load.d/k8s.conf /etc/sysctl.d/k8s.conf")
		maintain(t)
		assert.Equal(t, "inactive", h.run(t, "systemctl is-active kubelet.service || true"))
	})

	step("is reset with containerd stopped and a stubborn pod", func(t *testing.T) {
		c.kubectl(t, "apply", "--filename", writeFile(t, t.TempDir(), "pod.yaml", stubbornPod))
		await(t, "the stubborn pod", func(ctx context.Context) error {
			_, err := h.try(ctx, "pidof sleep")
			return err
		})
		for _, kind := range []string{"/etc/cni/net.d/", "/sys/class/net/cni0", "/var/log/pods/", "KUBE-SERVICES"} {
			require.Contains(t, h.run(t, leftovers), kind)
		}
		h.run(t, "iptables --append INPUT --source 198.51.100.1 --jump DROP; systemctl stop containerd.service")

		// Without its runtime the kubelet ends no pod, so no drain could finish.
		d.drover(t, "delete", "workers", "--force", "--wait", "--timeout", patience.String())

		c.requireNoNodeOrToken(t)
		assert.Empty(t, strings.TrimSpace(h.run(t, leftovers)))
		assert.Contains(t, h.run(t, "iptables-save"), "198.51.100.1", "the host's own rule")
	})
}
