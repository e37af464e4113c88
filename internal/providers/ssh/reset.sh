# Stops the kubelet and its pods, and removes all that they leave on a host. It is safe to repeat, and on a clean host.
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
units=/etc/systemd/system

has() { command -v "$1" >/dev/null; }
fail() {
	echo "$*" >&2
	exit 1
}

# keep_trying runs a command until it succeeds, for up to two minutes.
keep_trying() {
	deadline=$(($(date +%s) + 120))
	until "$@"; do
		[ "$(date +%s)" -lt "$deadline" ] || return 1
		sleep 1
	done
}

stop_kubelets() {
	if [ -e $units/drover-kubelet.service ]; then
		systemctl disable --quiet --now drover-kubelet.service
		# A join without the drop-in masked the host's own unit instead.
		[ -e $units/kubelet.service.d/99-drover.conf ] || systemctl unmask --quiet kubelet.service
	fi
	rm -f $units/drover-kubelet.service $units/kubelet.service.d/99-drover.conf /run/drover-join-failure
	rmdir $units/kubelet.service.d 2>/dev/null || true
	systemctl daemon-reload
	systemctl stop kubelet.service 2>/dev/null || true
	! pidof kubelet >/dev/null 2>&1 || fail "a kubelet still runs, and not as kubelet.service; stop it, or set reset_command"
	rm -f /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/pki/ca.crt
}

k8s() { ctr --namespace k8s.io "$@"; }

# The pods are killed, since the node is drained and a slow one must not outlast the reset.
remove_containers() {
	containers=$(k8s containers list --quiet) || return 1
	[ -n "$containers" ] || return 0
	had_pods=true
	for id in $(k8s tasks list --quiet); do k8s tasks delete --force "$id" >/dev/null 2>&1 || true; done
	k8s containers delete $containers 2>/dev/null
}

remove_cri_pods() {
	pods=$(crictl --timeout 1m pods --quiet) && { [ -z "$pods" ] || crictl --timeout 1m rmp --force $pods; }
}

# Pods outlive a stopped containerd, and only a running one can remove them.
remove_pods() {
	if has ctr && systemctl start containerd.service; then
		had_pods=false
		keep_trying remove_containers || fail "containerd still has containers: $containers"
		# It also keeps the pods in memory.
		! $had_pods || systemctl restart containerd.service
		# The pods may be those of another runtime beside it.
		has crictl && crictl --timeout 10s version >/dev/null 2>&1 || return 0
	elif ! has crictl; then
		! has ctr || fail "containerd does not start, so its pods can't be removed"
		return 0
	fi
	keep_trying remove_cri_pods || fail "crictl can't remove the pods"
}

mounts_below() { cut -d ' ' -f 2 /proc/mounts | grep -F "$1" | sort -r; }

unmount_below() {
	mounts_below "$1" | while IFS= read -r path; do timeout 30 umount -f "$(printf %b "$path")" || true; done
	[ -z "$(mounts_below "$1")" ]
}

# No file is removed while a volume is mounted, because the volume's data would go too.
remove_pod_files() {
	if [ -d /var/lib/kubelet ]; then
		root=$(cd /var/lib/kubelet && pwd -P)
		keep_trying unmount_below "$root/" || fail "these are still mounted: $(mounts_below "$root/")"
		rm -rf "${root:?}"/*
	fi
	rm -rf /var/log/pods/* /var/log/containers/*
}

# A CNI configuration may name the host's own bridge, which has a port that is no pod's.
has_uplink() { ip -o link show master "$1" | grep -Eqv '^[0-9]+: veth'; }

remove_pod_network() {
	unmount_below /run/netns/cni- && rm -f /run/netns/cni-*
	bridges=$(cat /etc/cni/net.d/*.conf* 2>/dev/null | grep -o '"bridge" *: *"[^"]*"' | cut -d '"' -f 4)
	for link in $bridges cni0 kube-bridge flannel.1 vxlan.calico cilium_host cilium_vxlan kube-ipvs0; do
		if [ -e "/sys/class/net/$link" ] && ! has_uplink "$link"; then
			[ "$link" != kube-ipvs0 ] || ! has ipvsadm || ipvsadm --clear
			ip link delete "$link"
		fi
	done
	rm -rf /etc/cni/net.d/* /var/lib/cni/networks /var/lib/cni/results
}

# The host's own firewall rules stay.
remove_proxy_rules() {
	ours='(^:|-A |-[jg] )(KUBE-|CNI-|FLANNEL-|cali-|CILIUM_)'
	for tool in iptables ip6tables iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy; do
		if rules=$($tool-save 2>/dev/null) && printf '%s\n' "$rules" | grep -Eq -e "$ours"; then
			printf '%s\n' "$rules" | grep -Ev -e "$ours" | $tool-restore
		fi
	done
	for family in ip ip6; do nft delete table $family kube-proxy 2>/dev/null || true; done
}

stop_kubelets
remove_pods
remove_pod_files
remove_pod_network
remove_proxy_rules
