package vm_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestHostJoinedByKubeadmReachesAService(t *testing.T) {
	c, h := startCluster(t), startHost(t, hostOptions{})
	requireUnprepared(t, h)

	h.kubeadmJoin(t, c)
	c.requireServiceWorks(t, h.Name)

	node := c.awaitReadyNode(t, h.Name)
	reserved := node.Status.Capacity.Cpu()
	reserved.Sub(*node.Status.Allocatable.Cpu())
	require.True(t, reserved.Equal(resource.MustParse(reservedCPU)), "the Node reserves %s of CPU", reserved)
	c.startPod(t, "resident", h.Name, "exec sleep inf")
	resolver := c.kubectl(t, "exec", "resident", "--", "cat", "/etc/resolv.conf")
	require.Contains(t, resolver, "nameserver "+clusterDNS)
	require.Contains(t, resolver, "svc."+clusterDomain)

	boot := h.bootID(t)
	h.run(t, "systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
	h.awaitBootAfter(t, boot)
	c.requireServiceWorks(t, h.Name)
}

// requireUnprepared shows that the image leaves to a join all that a join has to get right.
func requireUnprepared(t testing.TB, h *host) {
	t.Helper()
	require.Equal(t, "nameserver 127.0.0.53", h.run(t, "grep ^nameserver /etc/resolv.conf"))
	require.Equal(t, "nameserver "+gateway, h.run(t, "grep ^nameserver /run/systemd/resolve/resolv.conf"))
	require.NotContains(t, h.run(t, "cat /proc/modules"), "br_netfilter")
	require.Equal(t, "0", h.run(t, "sysctl --values net.ipv4.ip_forward"))
	require.Empty(t, h.run(t, "type -P crictl curl || true"))
}
