package vm_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

// libvirtdScript gives one libvirtd its own copy of each folder that it writes to. $1 holds its files, and $2 its sockets.
const libvirtdScript = `set -e
for folder in etc var; do
	mkdir -p "$1/$folder" "$1/work/$folder"
	mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$1/$folder,workdir=$1/work/$folder" /$folder
done
mkdir -p /run/libvirt /run/lock
mount --bind "$2" /run/libvirt
# Debian's build looks this user up before it reads its configuration.
grep -q ^libvirt-qemu: /etc/passwd || echo libvirt-qemu:x:64055:64055::/:/bin/false >>/etc/passwd
grep -q ^libvirt-qemu: /etc/group || echo libvirt-qemu:x:64055: >>/etc/group
grep -q ^kvm: /etc/group || echo kvm:x:64056: >>/etc/group
libvirtd --pid-file /run/libvirt/libvirtd.pid
exit`

const libvirtdConfig = `auth_unix_rw = "none"
auth_unix_ro = "none"
log_outputs = "3:stderr"
`

// qemuConfig turns off what needs systemd, cgroups, other daemons or the right to raise a limit.
const qemuConfig = `user = "root"
group = "root"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
max_core = 0
`

// hypervisor is a running libvirtd. Its domains must have the type "qemu", since it has no KVM.
type hypervisor struct {
	// URI is for go-libvirt and virsh.
	URI string
	// PoolDir is the folder of the running storage pool "default".
	PoolDir string
	// Bridge is for <interface type='bridge'>. Every hypervisor has the same one.
	Bridge string
}

// startLibvirt starts a hypervisor that shares only its bridge with others. It and its guests end with the test.
func startLibvirt(t testing.TB) *hypervisor {
	t.Helper()
	sharedNetwork(t)
	dir := t.TempDir()
	// The path of a socket must be short, which that of a test's folder is not.
	sockets := filepath.Join("/run", randomName("libvirt"))
	require.NoError(t, os.Mkdir(sockets, 0o755))
	h := &hypervisor{URI: "qemu:///system?socket=" + filepath.Join(sockets, "libvirt-sock"), PoolDir: t.TempDir(), Bridge: bridgeName}
	writeFile(t, dir, "etc/libvirt/libvirtd.conf", libvirtdConfig)
	writeFile(t, dir, "etc/libvirt/qemu.conf", qemuConfig)

	// Guests outlive their libvirtd, but not its pid namespace.
	testbed.Tool(t, "libvirtd")
	daemon := testbed.Start(t, "libvirtd", exec.Command(testbed.Tool(t, "unshare"), "--mount", "--pid", "--mount-proc", "--kill-child",
		"sh", "-c", libvirtdScript, "libvirtd", dir, sockets))
	testbed.Await(t, "libvirtd", func(ctx context.Context) error {
		_, err := tryTool(ctx, "virsh", "--connect", h.URI, "version")
		return err
	}, daemon)
	h.virsh(t, "pool-define-as", "default", "dir", "--target", h.PoolDir)
	h.virsh(t, "pool-start", "default")
	return h
}

// virsh runs a command such as "list", "--all", "--name", and returns its output.
func (h *hypervisor) virsh(t testing.TB, args ...string) string {
	t.Helper()
	return runTool(t, "virsh", append([]string{"--quiet", "--connect", h.URI}, args...)...)
}

func TestHypervisorsShareOnlyTheirBridge(t *testing.T) {
	first, second := startLibvirt(t), startLibvirt(t)
	for _, h := range []*hypervisor{first, second} {
		require.Empty(t, h.virsh(t, "list", "--all", "--name"))
		require.Empty(t, h.virsh(t, "vol-list", "default"))
		h.virsh(t, "vol-create-as", "default", "disk", "1G", "--format", "qcow2")
		require.FileExists(t, filepath.Join(h.PoolDir, "disk"))
		h.virsh(t, "create", writeFile(t, t.TempDir(), "domain.xml", `<domain type='qemu'>
			<name>empty</name><memory unit='MiB'>64</memory><os><type machine='q35'>hvm</type></os>
			<devices>
				<disk type='volume'><driver type='qcow2'/><source pool='default' volume='disk'/><target dev='vda'/></disk>
				<interface type='bridge'><source bridge='`+h.Bridge+`'/><model type='virtio'/></interface>
				<rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
				<serial type='pty'/>
			</devices>
		</domain>`))
		require.Equal(t, "running", h.virsh(t, "domstate", "empty"))
	}
	require.Regexp(t, `(?s)vnet\d+.*vnet\d+`, runTool(t, "ip", "link", "show", "master", bridgeName))
}
