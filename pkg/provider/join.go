package provider

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	droverv1 "github.com/drover-project/drover/pkg/api/v1"
)

// Join is how a machine's kubelet gets into the cluster.
type Join struct {
	// APIServer is the URL at which machines reach the cluster, and CA its authority in PEM.
	APIServer, CA string
	// Token is a secret: a bootstrap token for this node alone. A repeated request has the same one.
	Token string
	// Kubelet holds the cluster's own fields of KubeletConfiguration, by their JSON names.
	Kubelet map[string]any
}

// RunKubelet is the program that JoinScript leaves on a machine. It runs the kubelet in the foreground.
const RunKubelet = "/etc/drover/run-kubelet"

// StartKubelet is a shell script that has systemd run RunKubelet, now and after each boot.
const StartKubelet = `set -eu
cat >/etc/systemd/system/drover-kubelet.service <<'END'
[Unit]
Description=The kubelet of a Drover node
Wants=network-online.target
After=network-online.target containerd.service
StartLimitIntervalSec=0
[Service]
ExecStart=` + RunKubelet + `
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
END
systemctl mask --now kubelet.service
systemctl daemon-reload
systemctl enable --now drover-kubelet.service
`

const runKubelet = `#!/bin/sh
exec kubelet --config=/etc/drover/kubelet.json \
  --bootstrap-kubeconfig=/etc/drover/bootstrap.json --kubeconfig=/var/lib/kubelet/kubeconfig \
  --hostname-override="$(cat /etc/drover/name)" --node-labels="$(cat /etc/drover/labels)" "$@"
`

// JoinScript returns a POSIX shell script, for root, that writes RunKubelet and all that it reads under /etc/drover.
// It starts nothing, and is safe to repeat. It holds the token, so keep it out of command lines and errors.
//
// Kubelet holds the fields of KubeletConfiguration that the provider's machines need, and may be nil. The cluster's own
// fields win over them, and the node's provider ID, taints and max_pods over both.
func (r Request) JoinScript(providerID string, kubelet map[string]any) (string, error) {
	config, err := json.Marshal(r.kubeletConfig(providerID, kubelet))
	if err != nil {
		return "", fmt.Errorf("%w: the kubelet's configuration: %w", ErrInvalid, err)
	}
	bootstrap, _ := json.Marshal(r.bootstrapConfig())
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		if strings.ContainsAny(key+r.Labels[key], ",=\n") {
			return "", fmt.Errorf("%w: label %q would be read as several", ErrInvalid, key)
		}
		labels = append(labels, key+"="+r.Labels[key])
	}

	script := "set -eu\numask 077\nmkdir -p /etc/drover\n"
	for _, file := range []struct{ name, text string }{
		{"ca.crt", r.Join.CA},
		{"bootstrap.json", string(bootstrap)},
		{"kubelet.json", string(config)},
		{"name", r.Name},
		{"labels", strings.Join(labels, ",")},
		// Last, because a machine may start the kubelet as soon as this exists.
		{"run-kubelet.new", runKubelet},
	} {
		// In base64 nobody's text can end the document or become a command.
		script += fmt.Sprintf("base64 -d >/etc/drover/%s <<'_END'\n%s\n_END\n", file.name, base64.StdEncoding.EncodeToString([]byte(file.text)))
	}
	return script + fmt.Sprintf("chmod 700 %s.new\nmv %[1]s.new %[1]s\numask 022\n", RunKubelet), nil
}

func (r Request) bootstrapConfig() map[string]any {
	type object = map[string]any
	return object{
		"apiVersion": "v1", "kind": "Config", "current-context": "join",
		"clusters": []object{{"name": "join", "cluster": object{"server": r.Join.APIServer, "certificate-authority": "/etc/drover/ca.crt"}}},
		"users":    []object{{"name": "join", "user": object{"token": r.Join.Token}}},
		"contexts": []object{{"name": "join", "context": object{"cluster": "join", "user": "join"}}},
	}
}

var taintEffects = map[droverv1.NodeTaint_Effect]string{
	droverv1.NodeTaint_NO_EXECUTE: "NoExecute", droverv1.NodeTaint_NO_SCHEDULE: "NoSchedule", droverv1.NodeTaint_PREFER_NO_SCHEDULE: "PreferNoSchedule",
}

// kubeletConfig leaves authentication and authorization at a configuration file's defaults, which let no stranger in.
func (r Request) kubeletConfig(providerID string, ofProvider map[string]any) map[string]any {
	config := map[string]any{
		"cgroupDriver":       "systemd",
		"rotateCertificates": true,
		"authentication":     map[string]any{"x509": map[string]any{"clientCAFile": "/etc/drover/ca.crt"}},
	}
	maps.Copy(config, ofProvider)
	maps.Copy(config, r.Join.Kubelet)
	taints := []map[string]string{}
	for _, taint := range r.Taints {
		taints = append(taints, map[string]string{"key": taint.GetKey(), "value": taint.GetValue(), "effect": taintEffects[taint.GetEffect()]})
	}
	maps.Copy(config, map[string]any{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"providerID": providerID, "registerWithTaints": taints, "maxPods": r.Template.GetMaxPods(),
	})
	return config
}
