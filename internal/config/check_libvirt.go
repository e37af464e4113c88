package config

import (
	"regexp"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/libvirt"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// maxHypervisors is low because each call to the provider asks them all.
const maxHypervisors = 100

var (
	libvirtName    = regexp.MustCompile(`^[^/\x00-\x1f]{1,200}$`)
	libvirtPool    = shape{libvirtName, "a name that `virsh pool-list` shows"}
	libvirtNetwork = shape{libvirtName, "a name that `virsh net-list` shows"}
	libvirtVolume  = shape{libvirtName, "the name of the base image in each hypervisor's pool, as `virsh vol-list` shows it, and not its path"}
	bridgeName     = shape{regexp.MustCompile(`^[\w.-]{1,15}$`), "a name that `ip link show type bridge` shows on the hypervisor"}
)

func (c *checker) libvirt(field string, cluster *configv1.Cluster) {
	hypervisors, path := cluster.GetProvider().GetLibvirt().GetHypervisors(), field+".provider.libvirt.hypervisors"
	if count := len(hypervisors); count == 0 || count > maxHypervisors {
		c.Add(path, "there are %d; list 1 to %d, each with uri, vcpus and memory_gibibytes", count, maxHypervisors)
	}
	endpoints := map[string]string{}
	for i, hypervisor := range hypervisors {
		c.hypervisor(item(path, i), hypervisor, endpoints)
	}
	disk := cluster.GetDefaults().GetBootDisk()
	if disk.GetType() != v1.DiskSpec_UNSPECIFIED {
		c.Add(field+".defaults.boot_disk.type", "a disk is a file in its hypervisor's pool, and has no type; remove it")
	}
	if disk.GetBlockSizeBytes() != 0 {
		c.Add(field+".defaults.boot_disk.block_size_bytes", "a disk has the block size of its base image; remove it")
	}
	if cluster.GetDefaults().GetSubnetId() != "" {
		c.Add(field+".defaults.subnet_id", "a machine is in the network or bridge of its hypervisor; remove it")
	}
	c.libvirtCatalog(field+".catalog", cluster.GetCatalog())
}

func (c *checker) hypervisor(field string, hypervisor *configv1.LibvirtHypervisor, endpoints map[string]string) {
	if hypervisor.GetUri() == "" {
		c.Add(field+".uri", "it is required; give one such as qemu:///system or qemu+ssh://USER@HOST/system")
	} else if endpoint, err := libvirt.ParseURI(hypervisor.GetUri()); err != nil {
		c.Add(field+".uri", "%v", err)
	} else {
		c.unique(endpoints, field+".uri", endpoint.String())
	}
	if hypervisor.GetVcpus() <= 0 {
		c.Add(field+".vcpus", "it must be 1 or more; give the most vCPUs that all domains there may have together")
	}
	if hypervisor.GetMemoryGibibytes() <= 0 {
		c.Add(field+".memory_gibibytes", "it must be 1 or more; give the most memory that all domains there may have together")
	}
	optional := func(name, value string, want shape) {
		if value != "" {
			c.name(field+"."+name, value, want)
		}
	}
	optional("zone", hypervisor.GetZone(), labelValue)
	optional("pool", hypervisor.GetPool(), libvirtPool)
	optional("network", hypervisor.GetNetwork(), libvirtNetwork)
	optional("bridge", hypervisor.GetBridge(), bridgeName)
	if hypervisor.GetNetwork() != "" && hypervisor.GetBridge() != "" {
		c.Add(field+".bridge", "a machine has one interface, and network is set too; remove one of them")
	}
}

func (c *checker) libvirtCatalog(field string, catalog *v1.Catalog) {
	if catalog == nil {
		c.Add(field, "libvirt needs one; list the sizes of your machines, and each base image with its volume's name as id")
	}
	for i, image := range catalog.GetImages() {
		c.name(item(field+".images", i)+".id", image.GetId(), libvirtVolume)
	}
	for i, platform := range catalog.GetPlatforms() {
		for j, preset := range platform.GetPresets() {
			if preset.GetGpus() > 0 {
				c.Add(item(item(field+".platforms", i)+".presets", j)+".gpus", "libvirt gives its machines no GPUs; remove it")
			}
		}
	}
}
