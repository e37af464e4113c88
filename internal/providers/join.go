package providers

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"maps"
	"os"

	"sigs.k8s.io/yaml"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/tlsfiles"
	"github.com/drover-project/drover/pkg/provider"
)

// ReadJoin returns how a cluster's machines join it, without a token. It is zero for a cluster of simulated machines.
func ReadJoin(config *configv1.Cluster) (join provider.Join, err error) {
	settings := config.GetJoin()
	if settings == nil {
		return join, nil
	}
	if join, err = readJoin(settings); err != nil {
		err = fmt.Errorf("cluster %s: join: %w", config.GetName(), err)
	}
	return join, err
}

func readJoin(settings *configv1.Join) (provider.Join, error) {
	ca, err := tlsfiles.Read(settings.GetCaFile())
	if err != nil {
		return provider.Join{}, err
	}
	if !x509.NewCertPool().AppendCertsFromPEM(ca) || bytes.Contains(ca, []byte("PRIVATE KEY")) {
		return provider.Join{}, fmt.Errorf("%s goes to every machine, so it must hold PEM certificates and no key", settings.GetCaFile())
	}
	join := provider.Join{APIServer: settings.GetApiServer(), CA: string(ca), Kubelet: map[string]any{}}
	if file := settings.GetKubeletConfigFile(); file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return join, err
		}
		var fields map[string]any
		if err := yaml.UnmarshalStrict(text, &fields); err != nil {
			return join, fmt.Errorf("%s is no KubeletConfiguration: %w", file, err)
		}
		for _, own := range []string{"providerID", "registerWithTaints", "maxPods"} {
			if _, set := fields[own]; set {
				return join, fmt.Errorf("%s sets %s, which Drover takes from each node's group; remove it", file, own)
			}
		}
		maps.Copy(join.Kubelet, fields)
	}
	if addresses := settings.GetClusterDns(); len(addresses) > 0 {
		join.Kubelet["clusterDNS"] = addresses
		if join.Kubelet["clusterDomain"] == nil {
			join.Kubelet["clusterDomain"] = "cluster.local"
		}
	}
	return join, nil
}
