package provider

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Join is how a machine's kubelet gets into the cluster.
type Join struct {
	// APIServer is the URL at which machines reach the cluster, and CA its authority in PEM.
	APIServer, CA string
	// Token is a secret: a bootstrap token for this node alone. A repeated request has the same one.
	Token string
	// Discovered holds the fields of KubeletConfiguration that were read from the cluster, by their JSON names.
	Discovered map[string]any
	// Kubelet holds those that Drover's configuration sets.
	Kubelet map[string]any
	// KubeletFlags are more arguments for the kubelet.
	KubeletFlags []string
}

// JoinScript returns a POSIX shell script, for root, that writes CheckMachine, RunKubelet and all that they read under
// /etc/drover. It starts nothing, and is safe to repeat. It holds the token, so keep it out of command lines and errors.
//
// ProviderID is empty if it is known only once the machine exists. The Node then gets what the request's
// ProviderIDCommand prints. Without a command, a kubelet that has --cloud-provider=external leaves the Node's provider
// ID to the cloud controller, whatever is given here.
//
// Kubelet holds the fields of KubeletConfiguration that the provider's machines need, and may be nil. KubeletConfig says
// which others win over them.
func (r Request) JoinScript(providerID string, kubelet map[string]any) (string, error) {
	script, err := r.writeFiles(providerID, kubelet)
	if err != nil {
		return "", err
	}
	return script + writePrograms, nil
}

// writeFiles returns the part of JoinScript that differs between nodes.
func (r Request) writeFiles(providerID string, kubelet map[string]any) (string, error) {
	fields := r.KubeletConfig(kubelet)
	fields["providerID"] = providerID
	config, err := json.Marshal(fields)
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
		{"settings", r.settings(providerID, fields)},
	} {
		// Base64 keeps the content from ending the here-document or running as a command.
		script += fmt.Sprintf("base64 -d >/etc/drover/%s <<'_END'\n%s\n_END\n", file.name, base64.StdEncoding.EncodeToString([]byte(file.text)))
	}
	return script + "umask 022\n", nil
}

func (r Request) bootstrapConfig() map[string]any {
	type object = map[string]any
	return object{
		"apiVersion": "v1", "kind": "Config", "current-context": "join",
		"clusters": []object{{"name": "join", "cluster": object{"server": r.Join.APIServer, "certificate-authority": caFile}}},
		"users":    []object{{"name": "join", "user": object{"token": r.Join.Token}}},
		"contexts": []object{{"name": "join", "context": object{"cluster": "join", "user": "join"}}},
	}
}

// settings returns the shell variables that the machine's scripts read.
func (r Request) settings(providerID string, kubelet map[string]any) string {
	server, err := url.Parse(r.Join.APIServer)
	if err != nil {
		server = &url.URL{}
	}
	runtime, _ := kubelet["containerRuntimeEndpoint"].(string)
	_, resolvConfSet := kubelet["resolvConf"]
	version := r.Image.GetKubernetesVersion()
	var flags []string
	for _, flag := range r.Join.KubeletFlags {
		flags = append(flags, quote(flag))
	}
	variables := map[string]any{
		"version":         version[:max(0, strings.LastIndexByte(version, '.'))],
		"api_host":        server.Hostname(),
		"api_port":        cmp.Or(server.Port(), "443"),
		"runtime":         cmp.Or(runtime, "unix:///run/containerd/containerd.sock"),
		"swap_allowed":    kubelet["failSwapOn"] == false,
		"resolv_conf_set": resolvConfSet,
		"ipv6":            strings.Contains(server.Hostname()+fmt.Sprint(kubelet["clusterDNS"]), ":"),
		"id_known":        providerID != "",
		"id_command":      r.ProviderIDCommand,
		"flags":           strings.Join(flags, " "),
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		fmt.Fprintf(&text, "%s=%s\n", name, quote(fmt.Sprint(variables[name])))
	}
	return text.String()
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
