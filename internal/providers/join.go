package providers

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"maps"
	"os"
	"slices"

	"sigs.k8s.io/yaml"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/internal/rules/kubelet"
	"github.com/drover-project/drover/pkg/provider"
)

// ReadJoin returns what the configuration says of how a cluster's machines join it. DiscoverJoin fills in the rest.
func ReadJoin(config *configv1.Cluster) (join provider.Join, err error) {
	settings := config.GetJoin()
	join = provider.Join{APIServer: settings.GetApiServer(), Kubelet: map[string]any{}, KubeletFlags: settings.GetKubeletFlags()}
	if file := settings.GetCaFile(); file != "" {
		join.CA, err = readAuthority(file)
	}
	if file := settings.GetKubeletConfigFile(); file != "" && err == nil {
		err = readKubeletConfig(file, join.Kubelet)
	}
	if err != nil {
		return join, fmt.Errorf("cluster %s: join: %w", config.GetName(), err)
	}
	if addresses := settings.GetClusterDns(); len(addresses) > 0 {
		join.Kubelet["clusterDNS"] = addresses
	}
	return join, nil
}

func readAuthority(file string) (string, error) {
	ca, err := files.ReadText(file)
	if err == nil && (!x509.NewCertPool().AppendCertsFromPEM(ca) || bytes.Contains(ca, []byte("PRIVATE KEY"))) {
		err = fmt.Errorf("%s goes to every machine, so it must hold PEM certificates and no key", file)
	}
	return string(ca), err
}

func readKubeletConfig(file string, into map[string]any) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var fields map[string]any
	if err := yaml.UnmarshalStrict(text, &fields); err != nil {
		return fmt.Errorf("%s is no KubeletConfiguration: %w", file, err)
	}
	if kind := fields["kind"]; kind != nil && kind != "KubeletConfiguration" {
		return fmt.Errorf("%s starts with a %.40v; give a file that holds only the KubeletConfiguration", file, kind)
	}
	for _, own := range slices.Sorted(maps.Keys(kubelet.OwnFields)) {
		if _, set := fields[own]; set {
			return fmt.Errorf("%s sets %s, which Drover takes from each node's group; remove it", file, own)
		}
	}
	maps.Copy(into, fields)
	return nil
}
