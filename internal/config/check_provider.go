package config

import (
	"net/netip"
	"net/url"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/rules/catalog"
)

// provider checks the cluster at this path for what its kind of provider needs.
func (c *checker) provider(field string, cluster *configv1.Cluster) {
	if cluster.GetProvider().GetKind() == nil {
		c.Add(field+".provider", "exactly one is required; write one such as `sim: {state_dir: machines}`")
		return
	}
	kind := providers.KindOf(cluster)
	kind.CheckConfig(c.Checker, field, cluster)
	for i, platform := range cluster.GetCatalog().GetPlatforms() {
		for j, preset := range platform.GetPresets() {
			path := check.Item(check.Item(field+".catalog.platforms", i)+".presets", j)
			c.Unsupported(path+".gpus", kind.NoGPUs && preset.GetGpus() > 0, kind.Traits.Name+" gives its machines no GPUs")
			c.Unsupported(path+".architecture", kind.OnlyAMD64 && catalog.Architecture(preset) != catalog.DefaultArchitecture, kind.Traits.Name+" makes only amd64 machines")
		}
	}
	if kind.Simulated {
		c.Unsupported(field+".join", cluster.GetJoin() != nil, "simulated machines have no kubelet to join")
	} else {
		c.join(field+".join", cluster.GetJoin())
	}
}

func (c *checker) join(field string, join *configv1.Join) {
	server, err := url.Parse(join.GetApiServer())
	if c.Document.Mentioned(field+".api_server") && (err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil) {
		c.Add(field+".api_server", "it is no https URL; give the one at which machines reach the cluster, such as https://10.0.0.1:6443")
	}
	c.notBlank(field+".ca_file", join.GetCaFile() == "", "give the cluster's authority in PEM, such as kubeadm's /etc/kubernetes/pki/ca.crt")
	c.KubeletFlags(field+".kubelet_flags", join.GetKubeletFlags())
	for i, address := range join.GetClusterDns() {
		if _, err := netip.ParseAddr(address); err != nil {
			c.Add(check.Item(field+".cluster_dns", i), "%.80q is no IP address; give that of the cluster's DNS service, such as 10.96.0.10", address)
		}
	}
}
