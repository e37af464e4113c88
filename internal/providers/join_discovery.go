package providers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

const defaultClusterDomain = "cluster.local"

// DiscoverJoin fills in what the configured join leaves out, from the same objects that `kubeadm join` reads.
// The warning, if any, says what a node that joins this way will lack.
func DiscoverJoin(ctx context.Context, cluster kube.JoinReader, configured provider.Join) (join provider.Join, warning string, err error) {
	join = configured
	// If the configuration has both, Drover's credentials need not be allowed to read the rest.
	selfSufficient := join.APIServer != "" && join.CA != ""
	if !selfSufficient {
		server, ca, err := readClusterInfo(ctx, cluster)
		if err != nil {
			return join, "", fmt.Errorf("the ConfigMap kube-public/cluster-info can't be used (%w); set join.api_server and join.ca_file", err)
		}
		join.APIServer, join.CA = cmp.Or(join.APIServer, server), cmp.Or(join.CA, ca)
	}
	join.Discovered = map[string]any{"clusterDomain": defaultClusterDomain}
	if err = readKubeletConfigMap(ctx, cluster, &join.Discovered); err == nil && !hasDNS(join.Kubelet) {
		warning, err = discoverDNS(ctx, cluster, join.Discovered)
	}
	switch {
	case !apierrors.IsForbidden(err) || !selfSufficient:
		return join, warning, err
	case hasDNS(join.Kubelet):
		return join, "", nil
	default:
		return join, "Drover was not allowed to read the cluster's DNS address and kubelet settings; grant what `drover doctor` names", nil
	}
}

func readClusterInfo(ctx context.Context, cluster kube.JoinReader) (server, ca string, err error) {
	data, err := cluster.ReadConfigMap(ctx, metav1.NamespacePublic, "cluster-info")
	if err != nil {
		return "", "", err
	}
	config, err := clientcmd.Load([]byte(data["kubeconfig"]))
	if err != nil {
		return "", "", err
	}
	for _, only := range config.Clusters {
		if len(config.Clusters) == 1 && only.Server != "" && len(only.CertificateAuthorityData) > 0 {
			return only.Server, string(only.CertificateAuthorityData), nil
		}
	}
	return "", "", errors.New("it does not name one server with its authority")
}

// readKubeletConfigMap leaves the fields as they are in a cluster that kubeadm did not make.
func readKubeletConfigMap(ctx context.Context, cluster kube.JoinReader, fields *map[string]any) error {
	data, err := cluster.ReadConfigMap(ctx, metav1.NamespaceSystem, "kubelet-config")
	if err == nil && data["kubelet"] != "" {
		err = yaml.Unmarshal([]byte(data["kubelet"]), fields)
	}
	if err = kube.IgnoreNotFound(err); err != nil {
		return fmt.Errorf("read the ConfigMap kube-system/kubelet-config: %w", err)
	}
	return nil
}

func hasDNS(fields map[string]any) bool {
	switch addresses := fields["clusterDNS"].(type) {
	case []string:
		return len(addresses) > 0
	case []any:
		return len(addresses) > 0
	default:
		return false
	}
}

// discoverDNS looks for the Service even if the fields have an address, since kubeadm writes one whether or not it
// installs CoreDNS.
func discoverDNS(ctx context.Context, cluster kube.JoinReader, fields map[string]any) (warning string, err error) {
	services, err := cluster.ListServices(ctx, metav1.NamespaceSystem)
	if err != nil {
		return "", fmt.Errorf("look for the DNS Service in kube-system: %w", err)
	}
	services = slices.DeleteFunc(services, func(service corev1.Service) bool { return !servesDNS(service) })
	if len(services) == 0 {
		return "kube-system had no DNS Service, so pods can't resolve the names of Services; install CoreDNS, or set join.cluster_dns", nil
	}
	if !hasDNS(fields) {
		// NodeLocal DNSCache adds a second Service, for its own use.
		usual := slices.IndexFunc(services, func(service corev1.Service) bool { return service.Name == "kube-dns" })
		fields["clusterDNS"] = []string{services[max(0, usual)].Spec.ClusterIP}
	}
	return "", nil
}

func servesDNS(service corev1.Service) bool {
	usual := []string{"kube-dns", "coredns"}
	return (slices.Contains(usual, service.Name) || slices.Contains(usual, service.Labels["k8s-app"])) &&
		service.Spec.ClusterIP != "" && service.Spec.ClusterIP != corev1.ClusterIPNone &&
		slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == 53 })
}
