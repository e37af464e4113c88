package ssh

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/drover-project/drover/pkg/provider"
)

const (
	ownerPrefix = "drover-owner:"
	// These owners mark a host that kubeadm or another installer has joined. Neither is a valid Node name.
	kubeadmOwner, otherOwner = "/kubeadm", "/other"
	controlPlaneMark         = "runs-the-control-plane"
)

// ownerScript prints which node the host is. It recognizes another installer's by a kubelet's credentials, a listener on
// port 10250, or a pod's mounted volume. A kubelet process is no proof, since a packaged one restarts until it is joined.
const ownerScript = `printf ` + ownerPrefix + `
if [ -e /etc/drover/name ]; then
cat /etc/drover/name
elif [ -e /etc/kubernetes/kubelet.conf ]; then
printf ` + kubeadmOwner + `
elif [ -n "$(ls -d /var/lib/kubelet/kubeconfig /var/lib/rancher/*/agent/kubelet.kubeconfig 2>/dev/null)" ] ||
grep -qs ':280A 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 || grep -qs /kubelet/pods/ /proc/mounts; then
printf ` + otherOwner + `
fi`

// idsScript prints the boot ID and the machine ID. It also detects a control plane, whose Node may have lost its role label.
const idsScript = `cat /proc/sys/kernel/random/boot_id /etc/machine-id || true
for part in kube-apiserver etcd; do [ ! -e /etc/kubernetes/manifests/$part.yaml ] || echo " ` + controlPlaneMark + `"; done`

const joinFailureScript = `cat ` + provider.JoinFailureFile + ` 2>/dev/null || true`

// defaultJoin starts the kubelet that the host already has.
const defaultJoin = provider.StartKubelet

//go:embed reset.sh
var defaultReset string

const defaultReboot = "systemctl reboot"

// inSubshell runs a user's script in a shell of its own, so that nothing in it can end or skip what follows.
func inSubshell(script string) string { return "sh -ec " + quote(script) + "\n" }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// environment tells join_command what to install, if it installs anything.
func environment(request provider.Request) string {
	image := request.Image
	return fmt.Sprintf("export DROVER_NODE=%s DROVER_KUBERNETES_VERSION=%s DROVER_OS=%s DROVER_DRIVERS=%s DROVER_IMAGE=%s\n",
		quote(request.Name), quote(image.GetKubernetesVersion()), quote(image.GetOs()), quote(image.GetDriversPreset()), quote(image.GetId()))
}
