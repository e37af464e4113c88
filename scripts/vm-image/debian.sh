#!/usr/bin/env bash
# Writes the guest's Debian packages to the tar archive $1, from the mirror that this machine's apt uses.
set -euo pipefail

readonly suite=bookworm
# The kernel is not the one for clouds, which can't read a seed from a SATA CD-ROM.
readonly packages=(
	linux-image-amd64 grub-pc-bin kmod udev systemd-sysv systemd-resolved dbus libpam-systemd cloud-init openssh-server sudo
	containerd runc containernetworking-plugins iptables conntrack iproute2 procps busybox-static e2fsprogs
)

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
# apt downloads as a user of its own.
chmod 755 "$work"

mkdir -p "$work/lists/partial"
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root)
"${apt[@]}" update
# shellcheck disable=SC2016 # apt expands the format.
mirror=$("${apt[@]}" indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $suite" 'Component: main' | sed -n 1p)
if [[ -z "$mirror" ]]; then
	echo "the guest is made of Debian's $suite, which is not among this machine's apt sources; run this on Debian 12" >&2
	exit 1
fi
# mmdebstrap does not read how this machine reaches its mirror.
apt-config dump --no-empty Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date >"$work/apt.conf"

# The guest gets a smaller initrd than Debian's, from disk.sh.
INITRD=No mmdebstrap --quiet --mode=root --variant=minbase --include="${packages[*]}" --aptopt="$work/apt.conf" \
	"$suite" "$work/root" "deb $mirror $suite main"

rm -r "$work"/root/usr/lib/modules/*/kernel/{sound,drivers/{gpu,infiniband,media,net/ethernet,net/wireless,staging}}
tar --create --numeric-owner --file "$1" --directory "$work/root" .
