package ssh

import (
	"net"
	"net/netip"
	"regexp"
	"strconv"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/catalog"
)

// maxHosts keeps a pool's claims within one NATS message.
const maxHosts = 2000

var hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9._-]{0,98}[a-z0-9])?$`)

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetSsh(), field+".provider.ssh."
	c.Required(path+"private_key_file", settings.GetPrivateKeyFile(), "give a key that every host lets in")
	c.Required(path+"known_hosts_file", settings.GetKnownHostsFile(), "give a file of the hosts' keys, such as ssh-keyscan prints")
	c.Unsupported(field+".defaults.boot_disk", cluster.GetDefaults().GetBootDisk() != nil, "a host keeps the disk that it has")
	c.Unsupported(field+".defaults.subnet_id", cluster.GetDefaults().GetSubnetId() != "", "a host stays in the network that it is in")
	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "ssh needs one; list the hosts' platforms and presets, and the Kubernetes version that they have")
	}
	if count := len(settings.GetHosts()); count == 0 || count > maxHosts {
		c.Add(path+"hosts", "there are %d; list 1 to %d, each with address, platform and preset", count, maxHosts)
		return
	}
	for i, host := range settings.GetHosts() {
		at, address := check.Item(path+"hosts", i), withPort(host.GetAddress())
		if isHostPort(address) {
			// The scope spans all clusters, because a host can be in only one pool.
			c.Unique("ssh hosts", at+".address", address)
		} else {
			c.Add(at+".address", "%.80q is no address; use HOST or HOST:PORT, and put the user in user", host.GetAddress())
		}
		if _, miss := catalog.FindPreset(cluster.GetCatalog(), host.GetPlatform(), host.GetPreset()); miss != nil && len(cluster.GetCatalog().GetPlatforms()) > 0 {
			c.Add(at+map[string]string{catalog.FieldPlatform: ".platform", catalog.FieldPreset: ".preset"}[miss.Field], "%s", miss.Message)
		}
		c.KubeletFlags(at+".kubelet_flags", host.GetKubeletFlags())
		c.OptionalName(at+".zone", host.GetZone(), check.LabelValue)
	}
}

func isHostPort(address string) bool {
	host, port, _ := net.SplitHostPort(address)
	_, notIP := netip.ParseAddr(host)
	number, badPort := strconv.ParseUint(port, 10, 16)
	return badPort == nil && number > 0 && (notIP == nil || hostName.MatchString(host))
}
