package vm_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// hostOptions are those of startHost. Each has a default.
type hostOptions struct {
	// Name is the host name. It is random by default.
	Name string
	// UserData is for cloud-init's first boot.
	UserData string
}

// hostDomain takes the name, the folder of the seed and the console's log, and the bridge.
const hostDomain = `<domain type='qemu'>
	<name>%[1]s</name><memory unit='GiB'>2</memory><vcpu>1</vcpu>
	<os><type machine='q35'>hvm</type></os><features><acpi/></features>
	<devices>
		<disk type='volume'><driver type='qcow2' cache='unsafe'/><source pool='default' volume='disk'/><target dev='vda'/></disk>
		<disk type='file' device='cdrom'><source file='%[2]s/seed.iso'/><target dev='sda' bus='sata'/><readonly/></disk>
		<interface type='bridge'><source bridge='%[3]s'/><model type='virtio'/></interface>
		<rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
		<serial type='pty'><log file='%[2]s/console'/></serial>
		<controller type='usb' model='none'/><memballoon model='none'/>
	</devices>
</domain>`

func randomName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// startHost boots a guest with one processor and 2 GiB that has joined nothing. It has a hypervisor to itself, so no
// libvirt provider sees it.
func startHost(t testing.TB, options hostOptions) *host {
	t.Helper()
	name, dir := cmp.Or(options.Name, randomName("host")), t.TempDir()
	hypervisor := startLibvirt(t)
	hypervisor.virsh(t, "vol-create-as", "default", "disk", "64G", "--format=qcow2", "--backing-vol="+hypervisor.addBaseImage(t), "--backing-vol-format=qcow2")
	runTool(t, "genisoimage", "-volid", "cidata", "-joliet", "-rock", "-output", filepath.Join(dir, "seed.iso"),
		writeFile(t, dir, "meta-data", fmt.Sprintf("instance-id: %[1]s\nlocal-hostname: %[1]s\n", name)),
		writeFile(t, dir, "user-data", options.UserData))

	hypervisor.virsh(t, "create", writeFile(t, dir, "domain.xml", fmt.Sprintf(hostDomain, name, dir, hypervisor.Bridge)))
	h := hypervisor.guest(t, name)
	// cloud-init has nothing to do at a later boot, and would take half of its time.
	h.run(t, "systemctl start cloud-final.service; touch /etc/cloud/cloud-init.disabled")
	return h
}

// prepareForKubeadm does what kubeadm's documentation leaves to the administrator, for this boot and every later one.
func (h *host) prepareForKubeadm(t testing.TB) {
	t.Helper()
	h.run(t, `
		printf '%s\n' overlay br_netfilter >/etc/modules-load.d/k8s.conf
		printf '%s = 1\n' net.bridge.bridge-nf-call-iptables net.ipv4.ip_forward >/etc/sysctl.d/k8s.conf
		modprobe --all overlay br_netfilter
		sysctl --load /etc/sysctl.d/k8s.conf`)
}

// kubeadmJoin prepares the host, runs the real `kubeadm join`, and waits until its Node is Ready.
// The token is gone afterwards, so any that a test finds in the cluster is Drover's.
func (h *host) kubeadmJoin(t testing.TB, c *cluster) {
	t.Helper()
	h.prepareForKubeadm(t)
	token := runTool(t, "kubeadm", "token", "generate")
	h.run(t, runTool(t, "kubeadm", "token", "create", token, "--print-join-command", "--kubeconfig", c.Kubeconfig))
	runTool(t, "kubeadm", "token", "delete", token, "--kubeconfig", c.Kubeconfig)
	c.awaitReadyNode(t, h.Name)
}

// requireUnprepared shows that the image leaves to a join all that a join has to get right.
func (h *host) requireUnprepared(t testing.TB) {
	t.Helper()
	require.Equal(t, "nameserver 127.0.0.53", h.run(t, "grep ^nameserver /etc/resolv.conf"))
	require.NotContains(t, h.run(t, "cat /proc/modules"), "br_netfilter")
	require.Equal(t, "0", h.run(t, "sysctl --values net.ipv4.ip_forward"))
	require.Empty(t, h.run(t, "type -P crictl curl || true"))
}
