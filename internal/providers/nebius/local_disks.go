package nebius

import (
	"crypto/sha256"
	"fmt"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// useLocalDisks has each start of the kubelet put its folder on the local disks, of which it formats only blank ones.
// A stop wipes them, so the kubelet's credentials stay on the boot disk.
const useLocalDisks = `#!/bin/sh
set -eu
mkdir -p /etc/drover /etc/systemd/system/drover-kubelet.service.d /var/lib/kubelet
cat >/etc/drover/mount-local-disks <<'END'
set -eu
if mountpoint -q /var/lib/kubelet; then exit; fi
if ! blkid -L drover-local; then
  set --
  for disk in $(lsblk -dnpo NAME); do
    case $disk in /dev/nvme*) blkid -p "$disk" || set -- "$@" "$disk" ;; esac
  done
  if [ $# = 0 ]; then echo "there is no blank local disk for the kubelet" >&2; exit 1; fi
  mdadm --create /dev/md/drover --run --force --level=0 --raid-devices=$# "$@"
  mkfs.ext4 -q -L drover-local /dev/md/drover
fi
mount -L drover-local /var/lib/kubelet
END
cat >/etc/systemd/system/drover-kubelet.service.d/local-disks.conf <<'END'
[Service]
TimeoutStartSec=10min
ExecStartPre=/bin/sh /etc/drover/mount-local-disks
ExecStart=
ExecStart=` + provider.RunKubelet + ` --kubeconfig=/etc/drover/kubeconfig --cert-dir=/etc/drover/pki
END
`

// withLocalDisks adds to a cloud-init document what local_disks.config asks for. Compute itself only attaches the disks.
func withLocalDisks(document string, disks *v1.LocalDisksSpec) (string, error) {
	requested, config := disks.GetPassthroughGroup().GetRequested(), disks.GetConfig()
	if config.GetKubeletEphemeral() && !requested {
		return "", fmt.Errorf("%w: kubelet_ephemeral needs local disks; set local_disks.passthrough_group.requested", provider.ErrInvalid)
	}
	if forKubelet := config.GetType() == nil || config.GetKubeletEphemeral(); !requested || !forKubelet {
		return document, nil
	}
	// The document can't hold its own hash, and the script's name puts it just before the join.
	sum := sha256.Sum256([]byte(document))
	return fmt.Sprintf(`Content-Type: multipart/mixed; boundary="%[1]s"
MIME-Version: 1.0

--%[1]s
%[2]s
--%[1]s
Content-Type: text/x-shellscript
Content-Disposition: attachment; filename="zz-drover-disks"

%[3]s
--%[1]s--
`, fmt.Sprintf("disks-%x", sum[:16]), document, useLocalDisks), nil
}
