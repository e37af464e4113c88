#!/usr/bin/env bash
# Builds the image of e2e/vm's guests in .tools/vm/image. Each part is built again only when its inputs have changed.
# It needs root on Debian 12 for amd64, and the package mirrors.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ "$(id -u) $(uname -sm)" != "0 Linux x86_64" ]]; then
	echo "the guests' image can be built only by root, on Linux for amd64" >&2
	exit 1
fi
scripts/install-tools.sh mmdebstrap mke2fs qemu-img kubeadm kubelet kube-proxy
export PATH="$PWD/.tools/bin:$PATH"
umask 022
mkdir -p .tools/vm

# build PART SCRIPT [INPUT...] has the script write .tools/vm/PART. Its mounts and processes end with its namespaces.
build() {
	local part="$PWD/.tools/vm/$1" script=$2 digest
	digest=$(find -H "${@:2}" -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum)
	if [[ -e "$part" && "$(cat "$part.inputs" 2>/dev/null)" == "$digest" ]]; then
		return
	fi
	echo "Building .tools/vm/$1" >&2
	rm -rf "$part.new" "$part.inputs"
	unshare --mount --pid --mount-proc --kill-child "$script" "$part.new"
	rm -rf "$part"
	mv "$part.new" "$part"
	echo "$digest" >"$part.inputs"
}

build coredns scripts/vm-image/coredns.sh
build debian.tar scripts/vm-image/debian.sh
build image scripts/vm-image/disk.sh scripts/vm-image .tools/bin/{kubeadm,kubelet,kube-proxy}
