// Package vm_test runs virtual machines, and a cluster that kubeadm made. It needs root on Debian for amd64, and
// `make vm` runs it.
//
// The tests run in network, mount and pid namespaces of their own. So they and their guests reach nothing but what they
// start, and all of that ends with them. QEMU emulates the guests' processors, so the machine needs no KVM.
package vm_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/drover-project/drover/e2e/testbed"
)

// envInside is set only inside the namespaces.
const envInside = "DROVER_TEST_VM"

const setupScript = `
# Debian's packages are unpacked and not installed, but QEMU and libvirt look for their parts in /usr.
for folder in bin sbin lib libexec share; do
	layers=
	for layer in ../../.tools/debian/usr/$folder ../../.tools/debian/$folder; do
		[ ! -d $layer ] || layers=$layers$layer:
	done
	[ -z "$layers" ] || mount -t overlay overlay -o lowerdir=$layers/usr/$folder /usr/$folder
done

# libvirt must see this namespace's interfaces in /sys, and none of the host's cgroups.
umount --lazy /sys
mount -t sysfs -o ro sysfs /sys

# libvirt probes every device that it finds, so it gets a /dev with few of them, and no /dev/kvm.
mkdir /run/dev
mount -t tmpfs -o mode=755 tmpfs /run/dev
mkdir /run/dev/net /run/dev/pts /run/dev/shm
for device in null zero full random urandom tty net/tun; do
	cp -a /dev/$device /run/dev/$device
done
mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts
ln -s pts/ptmx /run/dev/ptmx
ln -s /proc/self/fd /run/dev/fd
mount --move /run/dev /dev
`

func TestMain(m *testing.M) {
	if os.Getenv(envInside) != "" {
		testbed.Main(m)
		return
	}
	err := errors.New("these tests make a bridge and mount file systems, which needs root")
	if os.Geteuid() == 0 {
		err = testbed.RunInNamespaces(setupScript, envInside+"=1")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e/vm:", err)
		os.Exit(1)
	}
}
