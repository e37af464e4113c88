#!/usr/bin/env bash
# Gives the guest whose tree is $1 its container images. They are made of its own programs, so that nothing is pulled,
# and its own containerd unpacks them now, so that no boot has to.
set -euo pipefail

readonly root=$1 work=/tmp/containers

guest() { chroot "$root" env -i PATH=/usr/sbin:/usr/bin "$@"; }

# Prints the name under which kubeadm's manifests ask for an image. kubeadm warns that there is no network here.
kubeadm_image() {
	kubeadm config images list --kubernetes-version "$(kubeadm version --output short)" 2>/dev/null | grep "/$1:"
}

# add_files LAYER PATH... copies files of the guest into a layer, with the libraries that they need.
add_files() {
	guest sh -c 'layer=$1; shift; cp --parents --dereference "$@" $(ldd "$@" | grep -o "/[^ ]* (0x" | cut -d" " -f1 | sort -u) "$layer"' \
		sh "$work/$1" "${@:2}"
}

# import LAYER NAME ENTRYPOINT makes an image of one layer, in the format of `docker save`. The entrypoint is JSON.
import() (
	cd "$root$work"
	tar --create --file layer.tar --directory "$1" .
	cat >config.json <<-END
		{"architecture": "amd64", "os": "linux",
		 "config": {"Entrypoint": $3, "Env": ["PATH=/usr/local/bin:/usr/sbin:/bin"]},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | cut -d' ' -f1)"]}}
	END
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$2\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
	tar --create manifest.json config.json layer.tar | guest ctr --connect-timeout 3m --namespace k8s.io images import - >/dev/null
)

mkdir -p "$root$work"/{busybox/{bin,tmp},coredns,kube-proxy/{usr/local/bin,tmp}}

cp "$root/usr/bin/busybox" "$root$work/busybox/bin"
chroot "$root$work/busybox" /bin/busybox --install -s /bin

cp .tools/vm/coredns "$root$work/coredns"

cp .tools/bin/kube-proxy "$root$work/kube-proxy/usr/local/bin"
mapfile -t extensions < <(guest find /usr/lib/x86_64-linux-gnu/xtables -name '*.so')
add_files kube-proxy /usr/sbin/xtables-nft-multi "${extensions[@]}"
for name in ip{,6}tables{,-save,-restore}; do
	ln -s xtables-nft-multi "$root$work/kube-proxy/usr/sbin/$name"
done

printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >"$root$work/containerd.toml"
chroot "$root" containerd --config "$work/containerd.toml" --log-level error &
containerd=$!
until [[ -S "$root/run/containerd/containerd.sock" ]]; do
	kill -0 "$containerd"
	sleep 0.1
done

pause=$(kubeadm_image pause)
sed -i "s|@PAUSE@|$pause|" "$root/etc/containerd/config.toml"
# Process 1 ignores SIGTERM unless it has a handler, and a reboot would wait 90 seconds for it.
import busybox "$pause" '["/bin/sh", "-c", "trap exit TERM; sleep inf & wait"]'
import busybox drover.test/busybox:1 '[]'
import coredns "$(kubeadm_image coredns)" '["/coredns"]'
import kube-proxy "$(kubeadm_image kube-proxy)" '[]'

kill "$containerd"
wait "$containerd"
rm -r "${root:?}$work"
