package docker

import (
	"net/netip"
	"strings"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

var networkFormat = check.NewFormat(`^[a-zA-Z0-9][\w.-]*$`, "a name that `docker network ls` lists")

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetDocker(), field+".provider.docker."
	if !strings.HasPrefix(settings.GetHost(), "unix:///") {
		c.Add(path+"host", "it is no Unix socket; give the one that `docker context ls` shows, such as unix:///var/run/docker.sock")
	}
	c.Name(path+"network", settings.GetNetwork(), networkFormat)
	if written := settings.GetPodCidr(); written != "" {
		if prefix, err := netip.ParsePrefix(written); err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() || prefix.Bits() == 0 {
			c.Add(path+"pod_cidr", "%.80q is no IPv4 range; give the controller manager's --cluster-cidr, such as 10.244.0.0/16", written)
		}
	}
	c.Unsupported(field+".defaults.boot_disk", cluster.GetDefaults().GetBootDisk() != nil, "a container has no disk of its own")
	c.Unsupported(field+".defaults.subnet_id", cluster.GetDefaults().GetSubnetId() != "", "containers are all in provider.docker.network")
	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "docker needs one; list the presets that fit the engine, and each node image with its Docker name as id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		if image.GetId() == "" {
			c.Add(check.Item(field+".catalog.images", i)+".id", "docker needs it; give the Docker image's name, such as drover-node:1.34")
		}
	}
}
