package ssh

import (
	"fmt"
	"strings"

	"github.com/drover-project/drover/pkg/provider"
)

const ownerPrefix = "drover-owner:"

// whoseScript also knows a node that kubeadm has made.
const whoseScript = `printf ` + ownerPrefix + `
if [ -e /etc/drover/name ]; then cat /etc/drover/name; elif [ -e /etc/kubernetes/kubelet.conf ]; then printf /kubeadm; fi`

// defaultJoin installs nothing, so it has to refuse a host that isn't what the group's status would say.
const defaultJoin = `installed=$(kubelet --version)
case "$installed" in
*" v${DROVER_KUBERNETES_VERSION%.*}."*) ;;
*) echo "the host has $installed, and the group wants $DROVER_KUBERNETES_VERSION" >&2; exit 1 ;;
esac
` + provider.StartKubelet

// defaultReset removes nothing while a volume is mounted below it.
const defaultReset = `if [ -e /etc/systemd/system/drover-kubelet.service ]; then
  systemctl disable --now drover-kubelet.service
  rm /etc/systemd/system/drover-kubelet.service
fi
pods=$(crictl pods --quiet)
[ -z "$pods" ] || crictl rmp --force $pods
[ -d /var/lib/kubelet ] || exit 0
cd /var/lib/kubelet
mounts() { cut -d ' ' -f 2 /proc/mounts | grep -F "$(pwd -P)/"; }
mounts | sort -r | while IFS= read -r path; do umount "$path"; done
if mounts >&2; then echo "these are still mounted" >&2; exit 1; fi
rm -rf ./*`

const defaultReboot = "systemctl reboot"

// apart runs a user's script in a shell of its own, so that nothing in it can end or skip what follows.
func apart(script string) string { return "sh -ec " + quote(script) + "\n" }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// environment tells join_command what to install, if it installs anything.
func environment(request provider.Request) string {
	image := request.Image
	return fmt.Sprintf("export DROVER_NODE=%s DROVER_KUBERNETES_VERSION=%s DROVER_OS=%s DROVER_DRIVERS=%s DROVER_IMAGE=%s\n",
		quote(request.Name), quote(image.GetKubernetesVersion()), quote(image.GetOs()), quote(image.GetDriversPreset()), quote(image.GetId()))
}
