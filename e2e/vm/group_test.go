package vm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func virtualGroup(t testing.TB, kubelet string) string {
	return fmt.Sprintf(`
metadata: {name: lab}
spec:
  fixed_node_count: 1
  template:
    resources: {platform: cpu, preset: 1vcpu-2gb}
    system_labels: {node-role.kubernetes.io/worker: ""}
    kubelet: {%s}
    cloud_init_user_data: |
      #cloud-config
      runcmd: [touch /ran-user-data]
      ssh_authorized_keys:
        - %s
`, kubelet, readImageFile(t, "host_key.pub"))
}

// Each step goes on from the one before. CI leaves out those in the middle.
func TestAGroupOfVirtualMachines(t *testing.T) {
	c, hypervisor := startCluster(t), startLibvirt(t)
	d := c.install(t, "--provider=libvirt", "--libvirt-uri="+hypervisor.URI, "--libvirt-bridge="+hypervisor.Bridge, "--libvirt-software-emulation",
		"--libvirt-vcpus=2", "--libvirt-memory-gibibytes=4", "--image="+hypervisor.addBaseImage(t), "--size=1vcpu-2gb")
	step := func(name string, run func(*testing.T)) { require.True(t, t.Run(name, run)) }
	var first string

	step("boots", func(t *testing.T) {
		d.apply(t, virtualGroup(t, ""))
		d.awaitRollout(t, "lab")
		node := c.onlyNode(t, "lab")
		first = node.Name
		guest := hypervisor.guest(t, first)
		c.requireServiceWorks(t, first)

		assert.Equal(t, "libvirt://"+hypervisor.virsh(t, "domuuid", first), node.Spec.ProviderID)
		assert.Contains(t, node.Labels, "node-role.kubernetes.io/worker")
		// The kubelet keeps 100Mi more for its own threshold.
		assert.Equal(t, []int64{100, 200}, reservedOf(node))
		// CoreDNS takes its upstream from the node, and would forward to itself with the stub's address.
		assert.Equal(t, "nameserver "+gateway, guest.run(t, "test -e /ran-user-data; grep ^nameserver /proc/$(pidof coredns)/root/etc/resolv.conf"))
	})

	step("shows a crashing kubelet", func(t *testing.T) {
		d.apply(t, virtualGroup(t, "imageGCHighThresholdPercent: 500"))
		d.awaitStatus(t, "lab", "imageGCHighThresholdPercent (--image-gc-high-threshold) 500")
		assert.False(t, c.onlyNode(t, "lab").Spec.Unschedulable)
	})

	step("rolls", func(t *testing.T) {
		d.apply(t, virtualGroup(t, "kubeReserved: {cpu: 200m}"))
		d.awaitRollout(t, "lab")
		node := c.onlyNode(t, "lab")
		assert.NotEqual(t, first, node.Name)
		assert.Equal(t, node.Name, hypervisor.virsh(t, "list", "--all", "--name"))
		assert.Equal(t, []int64{200, 200}, reservedOf(node), "the group's field is merged into the cluster's")
		c.requireServiceWorks(t, node.Name)
	})

	step("leaves nothing", func(t *testing.T) {
		d.drover(t, "delete", "lab", "--wait", "--timeout", patience.String())
		c.requireNoNodeOrToken(t)
		assert.Empty(t, hypervisor.virsh(t, "list", "--all", "--name"))
		assert.Equal(t, baseVolume, strings.TrimSpace(runTool(t, "ls", hypervisor.PoolDir)))
	})
}
