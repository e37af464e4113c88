package provider

import (
	"encoding/json"
	"strings"

	droverv1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	caFile = "/etc/drover/ca.crt"
	// resolvedConf lists systemd-resolved's real name servers. Its /etc/resolv.conf has only a stub that no pod reaches.
	resolvedConf = "/run/systemd/resolve/resolv.conf"
)

var taintEffects = map[droverv1.NodeTaint_Effect]string{
	droverv1.NodeTaint_NO_EXECUTE: "NoExecute", droverv1.NodeTaint_NO_SCHEDULE: "NoSchedule", droverv1.NodeTaint_PREFER_NO_SCHEDULE: "PreferNoSchedule",
}

// KubeletConfig returns the node's KubeletConfiguration without its provider ID. It merges these field by field, and a
// later one wins: Drover's defaults, Join.Discovered, what the provider's machines need, Join.Kubelet, the template's
// kubelet, and the node's taints and max_pods. A list is one value.
//
// Authentication and authorization default as in any configuration file, which refuses anonymous requests.
func (r Request) KubeletConfig(ofProvider map[string]any) map[string]any {
	config := map[string]any{"cgroupDriver": "systemd", "rotateCertificates": true}
	merge(config, r.Join.Discovered)
	// The cluster's value is right for the machine that it was read on. This machine finds its own as it starts.
	if config["resolvConf"] == "/etc/resolv.conf" {
		delete(config, "resolvConf")
	}
	merge(config, clientCA(caFile))
	merge(config, ofProvider)
	merge(config, r.Join.Kubelet)
	merge(config, r.Template.GetKubelet().AsMap())

	if config["resolvConf"] == resolvedConf {
		delete(config, "resolvConf")
	}
	// Only kubeadm writes the authority there.
	if path := clientCAOf(config); path == "" || strings.HasPrefix(path, "/etc/kubernetes/") {
		merge(config, clientCA(caFile))
	}
	taints := []map[string]string{}
	for _, taint := range r.Taints {
		taints = append(taints, map[string]string{"key": taint.GetKey(), "value": taint.GetValue(), "effect": taintEffects[taint.GetEffect()]})
	}
	config["apiVersion"], config["kind"] = "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"
	config["registerWithTaints"], config["maxPods"] = taints, r.Template.GetMaxPods()
	return config
}

func clientCA(path string) map[string]any {
	return map[string]any{"authentication": map[string]any{"x509": map[string]any{"clientCAFile": path}}}
}

func clientCAOf(config map[string]any) string {
	authentication, _ := config["authentication"].(map[string]any)
	x509, _ := authentication["x509"].(map[string]any)
	path, _ := x509["clientCAFile"].(string)
	return path
}

// merge copies a layer's fields over those of config, and shares no object with the layer afterwards.
func merge(config, layer map[string]any) {
	for name, value := range layer {
		// Through JSON, so that a map of any Go type counts as an object.
		var fields map[string]any
		if text, err := json.Marshal(value); err != nil || json.Unmarshal(text, &fields) != nil {
			config[name] = value
		} else if fields != nil {
			inner, isObject := config[name].(map[string]any)
			if !isObject {
				inner = map[string]any{}
			}
			merge(inner, fields)
			config[name] = inner
		}
	}
}
