#!/usr/bin/env bash
# Makes the named programs available in .tools/bin. Running it again changes nothing.
set -euo pipefail

readonly kubernetes_version=1.34.3

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
readonly root tools="$root/.tools" bin="$root/.tools/bin"

usage() {
	cat >&2 <<-END
		usage: $0 NAME...
		From PATH or conda-forge: etcd kube-apiserver kube-controller-manager kube-scheduler kubectl kubelet kube-proxy redis-server
		                          kubeadm docker-compose tilt helm actionlint goreleaser jq moto_server
		From PATH or Debian:      docker dockerd docker-init containerd containerd-shim-runc-v2 ctr runc busybox iptables ip sshd
		                          chromium prometheus promtool, and the CNI plugins ptp host-local loopback
		                          qemu-system-x86_64 qemu-img libvirtd virsh dnsmasq genisoimage mmdebstrap mke2fs
		Built with Go:            kwok nats-server golangci-lint buf protoc-gen-go protoc-gen-connect-go cluster-api
	END
	exit 2
}

# Prints the package, and the folder of the go.mod that has it as a tool. A tool that the root module doesn't already
# require has a module of its own, so that programs which import pkg/ don't inherit its dependencies.
go_package() {
	case "$1" in
	nats-server) echo github.com/nats-io/nats-server/v2 . ;;
	protoc-gen-go) echo google.golang.org/protobuf/cmd/protoc-gen-go . ;;
	protoc-gen-connect-go) echo connectrpc.com/connect/cmd/protoc-gen-connect-go . ;;
	kwok) echo sigs.k8s.io/kwok/cmd/kwok scripts/tools/kwok ;;
	cluster-api) echo sigs.k8s.io/cluster-api/core scripts/tools/cluster-api ;;
	golangci-lint) echo github.com/golangci/golangci-lint/v2/cmd/golangci-lint scripts/tools/golangci-lint ;;
	buf) echo github.com/bufbuild/buf/cmd/buf scripts/tools/buf ;;
	esac
}

conda_package() {
	case "$1" in
	etcd | redis-server | docker-compose | tilt | actionlint | jq) echo "$1" ;;
	moto_server) echo moto=5.1.22 flask flask-cors ;;
	helm) echo kubernetes-helm ;;
	goreleaser) echo goreleaser=2.11.2 ;;
	kube-apiserver | kube-controller-manager | kube-scheduler) echo "kubernetes-server=$kubernetes_version" ;;
	kubectl) echo "kubernetes-client=$kubernetes_version" ;;
	kubelet | kube-proxy | kubeadm) echo "kubernetes-node=$kubernetes_version" ;;
	esac
}

# Prints the package, and the program's path in it.
debian_package() {
	case "$1" in
	docker) echo docker.io usr/bin/docker ;;
	prometheus | promtool) echo prometheus "usr/bin/$1" ;;
	chromium) echo chromium usr/lib/chromium/chromium ;;
	dockerd) echo docker.io usr/sbin/dockerd ;;
	docker-init) echo tini usr/bin/tini-static ;;
	containerd | containerd-shim-runc-v2 | ctr) echo containerd "usr/bin/$1" ;;
	runc) echo runc usr/sbin/runc ;;
	ptp | host-local | loopback) echo containernetworking-plugins "usr/lib/cni/$1" ;;
	busybox) echo busybox-static bin/busybox ;;
	iptables) echo iptables usr/sbin/xtables-nft-multi ;;
	ip) echo iproute2 bin/ip ;;
	sshd) echo openssh-server usr/sbin/sshd ;;
	# These look for their libraries, modules and firmware in /usr, where e2e/vm mounts what was unpacked.
	qemu-system-x86_64) echo qemu-system-x86 usr/bin/qemu-system-x86_64 ;;
	qemu-img) echo qemu-utils usr/bin/qemu-img ;;
	libvirtd) echo libvirt-daemon usr/sbin/libvirtd ;;
	virsh) echo libvirt-clients usr/bin/virsh ;;
	dnsmasq) echo dnsmasq-base usr/sbin/dnsmasq ;;
	genisoimage | mmdebstrap) echo "$1" "usr/bin/$1" ;;
	mke2fs) echo e2fsprogs sbin/mke2fs ;;
	esac
}

built_version() {
	go version -m "$1" 2>/dev/null | awk '$1 == "mod" { print $3 }'
}

install_with_go() {
	local name=$1 package=$2 module="$root/$3" version
	if ! command -v go >/dev/null; then
		echo "$name is built with Go, which is not on PATH; install Go and run this again" >&2
		exit 1
	fi
	version=$(GOWORK=off go -C "$module" list -find -f '{{.Module.Version}}' "$package")
	if [[ "$(built_version "$bin/$name")" != "$version" ]]; then
		echo "Building $name $version" >&2
		GOWORK=off go -C "$module" build -o "$bin/$name" "$package"
	fi
}

install_from_path_or_conda() {
	local name=$1 package more found
	read -r package more <<<"$2"
	local environment="conda/${package/=/-}"
	# A link into the environment of another version is left over from before the version changed.
	if [[ -L "$bin/$name" && "$(readlink "$bin/$name")" == ../conda/* && "$(readlink "$bin/$name")" != "../$environment/"* ]]; then
		rm "$bin/$name"
	fi
	if [[ -x "$bin/$name" ]]; then
		return
	fi
	if found=$(type -P "$name"); then
		ln -sf "$(cd "$(dirname "$found")" && pwd)/$name" "$bin/$name"
		return
	fi

	if [[ ! -x "$tools/$environment/bin/$name" ]]; then
		if ! command -v micromamba >/dev/null; then
			cat >&2 <<-END
				$name is not on PATH. Do one of these, and run this again:
				  - install it from its makers or with your package manager (the tests use Kubernetes $kubernetes_version);
				  - install micromamba, and this script takes it from conda-forge.
			END
			exit 1
		fi
		echo "Installing $package from conda-forge" >&2
		# shellcheck disable=SC2086 # Each word is a package.
		micromamba create --yes --quiet --prefix "$tools/$environment" --override-channels --channel conda-forge "$package" $more
	fi
	if [[ ! -x "$tools/$environment/bin/$name" ]]; then
		echo "conda-forge's $package has no $name for this platform; put one on PATH and run this again" >&2
		exit 1
	fi
	ln -sf "../$environment/bin/$name" "$bin/$name"
}

# Packages are unpacked and not installed, so that no service starts and the system stays as it is.
unpack_from_debian() (
	local package=$1 missing
	echo "Unpacking Debian's $package" >&2
	mkdir -p "$tools/debian/apt/partial"
	cd "$tools/debian/apt"
	local apt=(apt-get -qq -o "Dir::State::Lists=$PWD" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o "APT::Sandbox::User=$(id -un)")
	[[ -n "$(find . -name updated -mmin -60)" ]] || { "${apt[@]}" update && touch updated; }
	mapfile -t missing < <("${apt[@]}" install --simulate --no-install-recommends "$package" | awk '$1 == "Inst" { print $2 }')
	mkdir -p ../downloads
	cd ../downloads
	"${apt[@]}" download "$package" "${missing[@]}"
	for archive in *.deb; do
		dpkg-deb --extract "$archive" ..
		rm "$archive"
	done
)

# Debian's own launcher works only once installed. This one finds the libraries and fonts that were unpacked with Chromium.
write_chromium_launcher() {
	cat >"$tools/debian/fonts.conf" <<-'END'
		<fontconfig>
		<dir>/usr/share/fonts</dir>
		<dir prefix="relative">usr/share/fonts</dir>
		<cachedir prefix="xdg">fontconfig</cachedir>
		</fontconfig>
	END
	rm -f "$bin/chromium"
	cat >"$bin/chromium" <<-'END'
		#!/bin/sh
		root=$(cd "$(dirname "$0")/../debian" && pwd)
		for folder in "$root"/lib/*-linux-gnu* "$root"/usr/lib/*-linux-gnu* "$root"/usr/lib/*-linux-gnu*/pulseaudio; do
		  LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
		done
		export LD_LIBRARY_PATH FONTCONFIG_FILE="$root/fonts.conf"
		exec "$root/usr/lib/chromium/chromium" "$@"
	END
	chmod +x "$bin/chromium"
}

install_from_path_or_debian() {
	local name=$1 package=$2 path=$3 found
	if [[ -x "$bin/$name" ]]; then
		return
	fi
	if found=$(PATH="$PATH:/usr/sbin:/usr/lib/cni:/opt/cni/bin:/usr/libexec/docker" type -P "$name"); then
		ln -sf "$(cd "$(dirname "$found")" && pwd)/$name" "$bin/$name"
		return
	fi
	if [[ ! -x "$tools/debian/$path" && ! -x "$tools/debian/usr/$path" ]]; then
		if ! command -v apt-get >/dev/null; then
			echo "$name is not on PATH; install what Debian calls $package, on Linux, and run this again" >&2
			exit 1
		fi
		unpack_from_debian "$package"
	fi
	[[ -x "$tools/debian/$path" ]] || path="usr/$path"
	if [[ ! -x "$tools/debian/$path" ]]; then
		echo "this system's $package has no $name; put one on PATH and run this again" >&2
		exit 1
	fi
	if [[ "$name" == chromium ]]; then
		write_chromium_launcher
	else
		ln -sf "../debian/$path" "$bin/$name"
	fi
}

(($# > 0)) || usage
for name in "$@"; do
	if [[ -z "$(go_package "$name")$(conda_package "$name")$(debian_package "$name")" ]]; then
		echo "unknown program: $name" >&2
		usage
	fi
done

mkdir -p "$bin"
for name in "$@"; do
	if read -r package module < <(go_package "$name"); then
		install_with_go "$name" "$package" "$module"
	elif read -r package path < <(debian_package "$name"); then
		install_from_path_or_debian "$name" "$package" "$path"
	else
		install_from_path_or_conda "$name" "$(conda_package "$name")"
	fi
done
