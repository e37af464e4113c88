#!/bin/sh
# Makes a node of a container: prepares it, runs containerd, and runs the kubelet once the machine has been joined.
#
# DROVER_POD_CIDR, if set, is the cluster's IPv4 range for pods, and has the node bring its own pod network.
set -eu

# Drover's docker provider puts the first there, and running it writes the second.
join=/etc/drover-join.sh
run_kubelet=/etc/drover/run-kubelet

# The kubelet would set these for the whole host. It finds private files that have the values it wants.
mask_sysctls() {
	mkdir -p /run/sysctls
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		name=${setting%=*}
		echo "${setting#*=}" >"/run/sysctls/${name##*/}"
		mount --bind "/run/sysctls/${name##*/}" "/proc/sys/$name"
	done
}

prepare_cgroups() {
	for point in $(awk '$3 == "cgroup" || $3 == "cgroup2" { print $2 }' /proc/mounts); do
		mount -o remount,bind,rw "$point"
	done
	# In cgroup v2, a group that hands controllers to its children may hold no process.
	if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
		mkdir -p /sys/fs/cgroup/init
		for pid in $(cat /sys/fs/cgroup/cgroup.procs); do
			echo "$pid" 2>/dev/null >/sys/fs/cgroup/init/cgroup.procs || true
		done
		sed 's/[^ ][^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
	fi
}

configure_containerd() {
	cat >/run/containerd.toml <<-END
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "registry.k8s.io/pause:3.10"
		# Lowering a score takes CAP_SYS_RESOURCE, which the container lacks.
		restrict_oom_score_adj = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/opt/cni/bin"
		conf_template = "${DROVER_POD_CIDR:+/run/pods.conflist}"
	END
}

# Each node answers ARP for its own pods, so nodes on one Docker network need no route to each other.
prepare_pod_network() {
	cat >/run/pods.conflist <<-'END'
		{"cniVersion": "0.4.0", "name": "drover", "plugins": [{"type": "ptp", "ipam": {
		"type": "host-local", "dataDir": "/run/cni-ipam", "subnet": "{{.PodCIDR}}", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	END
	# The Node may have another range than before the restart.
	rm -f /etc/cni/net.d/10-containerd-net.conflist
	echo 1 >/proc/sys/net/ipv4/ip_forward
	echo 1 >/proc/sys/net/ipv4/conf/eth0/proxy_arp
	echo 0 >/proc/sys/net/ipv4/neigh/eth0/proxy_delay
	ip route replace "$DROVER_POD_CIDR" dev eth0
	iptables -t nat -A POSTROUTING -s "$DROVER_POD_CIDR" ! -d "$DROVER_POD_CIDR" -j MASQUERADE
}

import_images() {
	until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
	for archive in /usr/share/drover/images/*.tar; do
		[ ! -f "$archive" ] || ctr --namespace k8s.io images import "$archive"
	done
}

keep_running() {
	while true; do
		"$@" || echo "$1 ended with status $?" >&2
		sleep 1
	done
}

kubelet_once_joined() {
	until [ -x "$run_kubelet" ]; do
		if [ -f "$join" ] && sh "$join" && [ -x "$run_kubelet" ]; then
			rm -f "$join"
		else
			sleep 0.2
		fi
	done
	/etc/drover/check && "$run_kubelet"
}

trap 'exit 0' INT TERM
mask_sysctls
prepare_cgroups
mount --make-rshared /
configure_containerd
[ -z "${DROVER_POD_CIDR:-}" ] || prepare_pod_network
keep_running containerd --config /run/containerd.toml --log-level warn &
import_images
keep_running kubelet_once_joined &
wait
