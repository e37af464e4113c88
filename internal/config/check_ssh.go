package config

import (
	"net"
	"net/netip"
	"regexp"
	"strconv"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/ssh"
	"github.com/drover-project/drover/internal/rules/catalog"
)

// maxHosts keeps a pool's claims within one NATS message.
const maxHosts = 2000

var hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9._-]{0,98}[a-z0-9])?$`)

func (c *checker) ssh(field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetSsh(), field+".provider.ssh."
	if settings.GetPrivateKeyFile() == "" {
		c.Add(path+"private_key_file", "it is required; give a key that every host lets in")
	}
	if settings.GetKnownHostsFile() == "" {
		c.Add(path+"known_hosts_file", "it is required; give a file of the hosts' keys, such as ssh-keyscan prints")
	}
	if cluster.GetDefaults().GetBootDisk() != nil {
		c.Add(field+".defaults.boot_disk", "a host keeps the disk that it has; remove it")
	}
	if cluster.GetDefaults().GetSubnetId() != "" {
		c.Add(field+".defaults.subnet_id", "a host stays in the network that it is in; remove it")
	}
	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "ssh needs one; list the hosts' platforms and presets, and the Kubernetes version that they have")
	}
	if count := len(settings.GetHosts()); count == 0 || count > maxHosts {
		c.Add(path+"hosts", "there are %d; list 1 to %d, each with address, platform and preset", count, maxHosts)
		return
	}
	if c.sshHosts == nil {
		c.sshHosts = map[string]string{}
	}
	for i, host := range settings.GetHosts() {
		at, address := item(path+"hosts", i), ssh.WithPort(host.GetAddress())
		if isHostPort(address) {
			c.unique(c.sshHosts, at+".address", address)
		} else {
			c.Add(at+".address", "%.80q is no address; use HOST or HOST:PORT, and put the user in user", host.GetAddress())
		}
		if _, miss := catalog.FindPreset(cluster.GetCatalog(), host.GetPlatform(), host.GetPreset()); miss != nil && len(cluster.GetCatalog().GetPlatforms()) > 0 {
			c.Add(at+map[string]string{catalog.FieldPlatform: ".platform", catalog.FieldPreset: ".preset"}[miss.Field], "%s", miss.Message)
		}
		c.kubeletFlags(at+".kubelet_flags", host.GetKubeletFlags())
		if host.GetZone() != "" {
			c.name(at+".zone", host.GetZone(), labelValue)
		}
	}
}

func isHostPort(address string) bool {
	host, port, _ := net.SplitHostPort(address)
	_, notIP := netip.ParseAddr(host)
	number, badPort := strconv.ParseUint(port, 10, 16)
	return badPort == nil && number > 0 && (notIP == nil || hostName.MatchString(host))
}
