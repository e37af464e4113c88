package config

import (
	"net/netip"
	"net/url"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/kubelet"
)

// provider checks the cluster at this path for what its kind of provider needs.
func (c *checker) provider(field string, cluster *configv1.Cluster) {
	switch cluster.GetProvider().GetKind().(type) {
	case nil:
		c.Add(field+".provider", "exactly one is required; write one such as `sim: {state_dir: machines}`")
		return
	case *configv1.Provider_Ssh:
		c.ssh(field, cluster)
	case *configv1.Provider_Docker:
		c.docker(field, cluster)
	case *configv1.Provider_Libvirt:
		c.libvirt(field, cluster)
	case *configv1.Provider_Sim:
		c.sim(field, cluster)
		return
	case *configv1.Provider_Nebius:
		c.nebius(field, cluster)
	}
	c.join(field+".join", cluster.GetJoin())
}

func (c *checker) sim(field string, cluster *configv1.Cluster) {
	sim := cluster.GetProvider().GetSim()
	if sim.GetStateDir() == "" {
		c.Add(field+".provider.sim.state_dir", "it is required; give a folder that all provisioners share")
	}
	c.duration(field+".provider.sim.boot_time", sim.GetBootTime(), 0)
	if cluster.GetJoin() != nil {
		c.Add(field+".join", "simulated machines have no kubelet to join; remove it")
	}
}

func (c *checker) join(field string, join *configv1.Join) {
	server, err := url.Parse(join.GetApiServer())
	if c.document.Mentioned(field+".api_server") && (err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil) {
		c.Add(field+".api_server", "it is no https URL; give the one at which machines reach the cluster, such as https://10.0.0.1:6443")
	}
	c.notBlank(field+".ca_file", join.GetCaFile() == "", "give the cluster's authority in PEM, such as kubeadm's /etc/kubernetes/pki/ca.crt")
	c.kubeletFlags(field+".kubelet_flags", join.GetKubeletFlags())
	for i, address := range join.GetClusterDns() {
		if _, err := netip.ParseAddr(address); err != nil {
			c.Add(item(field+".cluster_dns", i), "%.80q is no IP address; give that of the cluster's DNS service, such as 10.96.0.10", address)
		}
	}
}

func (c *checker) kubeletFlags(field string, flags []string) {
	for i, flag := range flags {
		if err := kubelet.CheckFlag(flag); err != nil {
			c.Add(item(field, i), "%v", err)
		}
	}
}
