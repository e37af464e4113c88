package config

import (
	"net/netip"
	"regexp"
	"strings"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

var dockerNetwork = shape{regexp.MustCompile(`^[a-zA-Z0-9][\w.-]*$`), "a name that `docker network ls` lists"}

func (c *checker) docker(field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetDocker(), field+".provider.docker."
	if !strings.HasPrefix(settings.GetHost(), "unix:///") {
		c.Add(path+"host", "it is no Unix socket; give the one that `docker context ls` shows, such as unix:///var/run/docker.sock")
	}
	c.name(path+"network", settings.GetNetwork(), dockerNetwork)
	if written := settings.GetPodCidr(); written != "" {
		if prefix, err := netip.ParsePrefix(written); err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() || prefix.Bits() == 0 {
			c.Add(path+"pod_cidr", "%.80q is no IPv4 range; give the controller manager's --cluster-cidr, such as 10.244.0.0/16", written)
		}
	}
	if cluster.GetDefaults().GetBootDisk() != nil {
		c.Add(field+".defaults.boot_disk", "a container has no disk of its own; remove it")
	}
	if cluster.GetDefaults().GetSubnetId() != "" {
		c.Add(field+".defaults.subnet_id", "containers are all in provider.docker.network; remove it")
	}
	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "docker needs one; list the presets that fit the engine, and each node image with its Docker name as id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		if image.GetId() == "" {
			c.Add(item(field+".catalog.images", i)+".id", "docker needs it; give the Docker image's name, such as drover-node:1.34")
		}
	}
	for i, platform := range cluster.GetCatalog().GetPlatforms() {
		for j, preset := range platform.GetPresets() {
			if preset.GetGpus() > 0 {
				c.Add(item(item(field+".catalog.platforms", i)+".presets", j)+".gpus", "docker gives its machines no GPUs; remove it")
			}
		}
	}
}
