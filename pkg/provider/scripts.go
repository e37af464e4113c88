package provider

// The programs that JoinScript leaves on a machine. StartKubelet runs both, and so should a supervisor of your own.
const (
	// CheckMachine fails, and says why, if the kubelet could not work there. Once it has passed it always does, so that
	// a node starts after a reboot even while the API server is away.
	CheckMachine = "/etc/drover/check"
	// RunKubelet runs the kubelet in the foreground.
	RunKubelet = "/etc/drover/run-kubelet"
)

// LabelMachine is on a Node that registered without a provider ID, and has the name of its machine.
const LabelMachine = "drover.dev/machine"

// The scripts have no comments of their own, because clouds limit the size of user data.
const preamble = `#!/bin/sh
set -ef
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
. /etc/drover/settings
`

// checkMachine leaves out the route to an API server on loopback, which may be a static pod's proxy, and to one behind
// an HTTPS proxy. POSIX has no program that opens a connection, and a machine has either bash or BusyBox.
const checkMachine = preamble + `[ ! -e /etc/drover/checked ] || exit 0
fail() { echo "$*" >&2; exit 1; }
eval "set -- \${KUBELET_EXTRA_ARGS:-} $flags"
for flag; do
case $flag in
--fail-swap-on=false) swap_allowed=true ;;
--container-runtime-endpoint=*) runtime=${flag#*=} ;;
esac
done
installed=$(kubelet --version) || fail "no kubelet can be run; install one of Kubernetes $version"
case $installed in
*" v$version${version:+.}"*) ;;
*) fail "the machine has $installed, and the group wants $version; correct the image, or the catalog" ;;
esac
$swap_allowed || ! grep -qs ^/ /proc/swaps || fail "swap is on; turn it off, or set failSwapOn: false in template.kubelet"
socket=${runtime#unix://}
[ -S "$socket" ] || fail "no container runtime listens at $socket; install and start containerd"
if [ "${socket##*/}" = containerd.sock ] && command -v ctr >/dev/null; then
plugins=$(ctr --address "$socket" plugins list) || fail "containerd does not answer at $socket; start it"
echo "$plugins" | grep -q 'grpc.v1  *cri .* ok' || fail "containerd's cri plugin is disabled or has failed; correct its config.toml"
fi
case ${HTTPS_PROXY:-}${https_proxy:-}@$api_host in
@ | @localhost | @127.* | @::1 | ?*@*) ;;
*)
if command -v bash >/dev/null; then set -- bash -c ': </dev/tcp/$0/$1'; else set -- nc; fi
timeout 20 "$@" "$api_host" "$api_port" </dev/null >/dev/null ||
fail "the API server can't be reached at $api_host port $api_port; check the route, or set join.api_server"
esac
: >/etc/drover/checked
`

// runKubelet puts Drover's flags after the machine's and the configuration's, so that they win, and its own arguments
// last. It asks for the provider ID only once, so that a later start needs no metadata service.
const runKubelet = preamble + `name=$(cat /etc/drover/name) labels=$(cat /etc/drover/labels)
case " ${KUBELET_EXTRA_ARGS:-} $flags " in *--cloud-provider[=\ ]external*) id_known=false ;; esac
if [ -n "$id_command" ]; then
[ -s /etc/drover/id ] || { sh -ec "$id_command" >/etc/drover/id.new; mv /etc/drover/id.new /etc/drover/id; }
[ -s /etc/drover/id ] || { echo "the machine's provider ID is not known yet" >&2; exit 1; }
set -- --provider-id="$(cat /etc/drover/id)" "$@"
elif ! $id_known; then
set -- --provider-id= "$@"
labels=${labels:+$labels,}` + LabelMachine + `=$name
fi
set -- --config=/etc/drover/kubelet.json --bootstrap-kubeconfig=/etc/drover/bootstrap.json \
--kubeconfig=/var/lib/kubelet/kubeconfig --hostname-override="$name" --node-labels="$labels" "$@"
eval "set -- \${KUBELET_EXTRA_ARGS:-} $flags \"\$@\""
$resolv_conf_set || [ ! -e ` + resolvedConf + ` ] || set -- --resolv-conf=` + resolvedConf + ` "$@"
exec kubelet "$@"
`

// StartKubelet is a shell script that has systemd prepare the kernel, and run CheckMachine and RunKubelet, now and after
// each boot. It fails with the check's words if that does, though systemd keeps trying. Each failure goes to
// JoinFailureFile and the console.
//
// It keeps the machine's own kubelet.service from starting with a drop-in. A mask fails where that unit is a file in
// /etc/systemd/system.
const StartKubelet = `set -eu
cat >/etc/drover/prepare <<'END'
. /etc/drover/settings
mkdir -p /etc/kubernetes/manifests
modprobe -a overlay br_netfilter
cd /proc/sys/net
for setting in ipv4/ip_forward bridge/bridge-nf-call-iptables bridge/bridge-nf-call-ip6tables; do echo 1 >$setting; done
! $ipv6 || echo 1 >ipv6/conf/all/forwarding
END
cat >/etc/drover/report <<'END'
[ "$SERVICE_RESULT" != success ] || exit 0
journalctl --sync
lines=$(journalctl -o cat -n 3 _SYSTEMD_INVOCATION_ID="$INVOCATION_ID" | sed 's/^[IWEF][0-9]* [^]]*] //' | cut -c -400 | paste -sd '|' -)
echo "` + failureMark + `${EXIT_STATUS:+the kubelet ended with $EXIT_STATUS: }$lines" | tee ` + JoinFailureFile + ` /dev/console >/dev/null
END
mkdir -p /etc/systemd/system/kubelet.service.d
cat >/etc/systemd/system/kubelet.service.d/99-drover.conf <<'END'
[Unit]
ConditionPathExists=!/etc/systemd/system/drover-kubelet.service
END
cat >/etc/systemd/system/drover-kubelet.service <<'END'
[Unit]
Description=The kubelet of a Drover node
Wants=network-online.target containerd.service
After=network-online.target containerd.service systemd-resolved.service
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
ExecStartPre=-/bin/sh /etc/drover/prepare
ExecStartPre=` + CheckMachine + `
ExecStart=` + RunKubelet + `
ExecStopPost=-/bin/sh /etc/drover/report
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
END
systemctl daemon-reload
systemctl stop kubelet.service 2>/dev/null || true
systemctl enable --quiet --now drover-kubelet.service || { cat ` + JoinFailureFile + ` >&2; exit 1; }
`
