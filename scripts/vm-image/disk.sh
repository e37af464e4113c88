#!/usr/bin/env bash
# Makes the folder $1, with the guests' disk (disk.qcow2), root's ssh key (root_key) and the guests' host key (host_key.pub).
# build-vm-image.sh runs it from the top of the checkout, in a mount namespace of its own.
#
# The guest is a machine as a join may find it. systemd-resolved's stub is its /etc/resolv.conf, br_netfilter is not
# loaded, forwarding is off, and it has no crictl. Don't mend those here: the tests show that a join copes with them.
set -euo pipefail

readonly out=$1
work=$(mktemp -d)
readonly work root="$work/root"
# The guest's tree is a mount, so that one umount also takes away those below it.
trap 'umount --lazy "$root" && rm -rf "$work"' EXIT
mkdir "$out" "$root"
mount --bind "$root" "$root"

guest() { chroot "$root" env -i PATH=/usr/sbin:/usr/bin "$@"; }

configure_system() {
	cp -r --no-preserve=mode scripts/vm-image/root/. "$root"
	install .tools/bin/{kubeadm,kubelet} "$root/usr/bin"
	mkdir -p "$root/etc/kubernetes/manifests"
	# These describe the machine that built the image.
	rm -f "$root"/etc/{hostname,apt/sources.list,apt/apt.conf.d/99mmdebstrap} "$root"/etc/ssh/ssh_host_*
	: >"$root/etc/machine-id"
	ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
	guest systemctl --quiet enable kubelet containerd systemd-networkd systemd-resolved
	guest systemctl --quiet mask systemd-timesyncd.service apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
		e2scrub_all.timer e2scrub_reap.service fstrim.timer getty-static.service getty@tty1.service serial-getty@ttyS0.service

	guest ssh-keygen -q -t ed25519 -N '' -C guest -f /etc/ssh/ssh_host_ed25519_key
	guest ssh-keygen -q -t ed25519 -N '' -C tests -f /tmp/root_key
	cp "$root/etc/ssh/ssh_host_ed25519_key.pub" "$out/host_key.pub"
	mv "$root/tmp/root_key" "$out"
	mv "$root/tmp/root_key.pub" "$root/etc/ssh/authorized_keys"
}

# Debian's initrd starts udev, which is slow under emulation. This one only mounts the disk.
write_initrd() {
	local initrd="$root/tmp/initrd" kernel module
	kernel=$(ls "$root/usr/lib/modules")
	mkdir -p "$initrd"/{dev,root}
	cp "$root/usr/bin/busybox" "$initrd"
	{
		echo '#!/busybox sh'
		for module in $(guest modprobe --set-version "$kernel" --show-depends --all virtio_pci virtio_blk crc32c_generic ext4 |
			awk '$1 == "insmod" && !/crc32c-intel/ && !seen[$2]++ { print $2 }'); do
			cp "$root$module" "$initrd"
			echo "/busybox insmod /${module##*/}"
		done
		echo '/busybox mount -t devtmpfs dev /dev'
		echo '/busybox mount -t ext4 /dev/vda1 /root'
		echo 'exec /busybox switch_root /root /sbin/init'
	} >"$initrd/init"
	chmod +x "$initrd/init"
	guest sh -c 'cd /tmp/initrd && find . | busybox cpio -o -H newc >/boot/initrd 2>/dev/null'
	rm -r "$initrd"
	ln -s "vmlinuz-$kernel" "$root/boot/kernel"
}

write_boot_loader() {
	# The kernel's options spare an emulated processor some work, and give it time for the rest.
	cat >"$root/tmp/grub.cfg" <<-END
		linux /boot/kernel root=/dev/vda1 rw console=ttyS0 loglevel=4 mitigations=off cryptomgr.notests tsc=reliable no_timer_check systemd.default_device_timeout_sec=600 systemd.default_timeout_start_sec=600
		initrd /boot/initrd
		boot
	END
	guest grub-mkimage --format=i386-pc --prefix='(hd0,msdos1)/boot' --config=/tmp/grub.cfg --output=/boot/core.img biosdisk part_msdos ext2 linux boot
	rm "$root/tmp/grub.cfg"
}

# The disk has GRUB's boot sector, then the rest of GRUB, and from 1 MiB on a partition of 6 GiB.
write_disk() {
	local raw="$work/disk.raw"
	{
		head -c 446 "$root/usr/lib/grub/i386-pc/boot.img"
		# A bootable Linux partition that begins at sector 0x800 and has 0xc00000 sectors, and three unused entries.
		printf '\x80\xfe\xff\xff\x83\xfe\xff\xff\x00\x08\x00\x00\x00\x00\xc0\x00'
		head -c 48 /dev/zero
		printf '\x55\xaa'
		cat "$root/boot/core.img"
	} >"$raw"
	truncate --size $((6 * 1024 + 1))M "$raw"
	mke2fs -q -F -t ext4 -E offset=1048576,nodiscard,assume_storage_prezeroed=1 -d "$root" "$raw" 6G
	LD_LIBRARY_PATH=.tools/debian/usr/lib/x86_64-linux-gnu:.tools/debian/lib/x86_64-linux-gnu \
		qemu-img convert -f raw -O qcow2 "$raw" "$out/disk.qcow2"
}

tar --extract --numeric-owner --file .tools/vm/debian.tar --directory "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"
configure_system
unshare --net --pid --mount-proc="$root/proc" --kill-child scripts/vm-image/containers.sh "$root"
write_initrd
write_boot_loader
umount "$root/proc" "$root/run"
write_disk
