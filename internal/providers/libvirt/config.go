package libvirt

import (
	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// maxHypervisors is low because each call to the provider asks them all.
const maxHypervisors = 100

const namePattern = `^[^/\x00-\x1f]{1,200}$`

var (
	poolFormat    = check.NewFormat(namePattern, "a name that `virsh pool-list` shows")
	networkFormat = check.NewFormat(namePattern, "a name that `virsh net-list` shows")
	volumeFormat  = check.NewFormat(namePattern, "the name of the base image in each hypervisor's pool, as `virsh vol-list` shows it, and not its path")
	bridgeFormat  = check.NewFormat(`^[\w.-]{1,15}$`, "a name that `ip link show type bridge` shows on the hypervisor")
)

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	hypervisors, path := cluster.GetProvider().GetLibvirt().GetHypervisors(), field+".provider.libvirt.hypervisors"
	if count := len(hypervisors); count == 0 || count > maxHypervisors {
		c.Add(path, "there are %d; list 1 to %d, each with uri, vcpus and memory_gibibytes", count, maxHypervisors)
	}
	for i, hypervisor := range hypervisors {
		checkHypervisor(c, path, check.Item(path, i), hypervisor)
	}
	disk := cluster.GetDefaults().GetBootDisk()
	c.Unsupported(field+".defaults.boot_disk.type", disk.GetType() != v1.DiskSpec_UNSPECIFIED, "a disk is a file in its hypervisor's pool, and has no type")
	c.Unsupported(field+".defaults.boot_disk.block_size_bytes", disk.GetBlockSizeBytes() != 0, "a disk has the block size of its base image")
	c.Unsupported(field+".defaults.subnet_id", cluster.GetDefaults().GetSubnetId() != "", "a machine is in the network or bridge of its hypervisor")
	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "libvirt needs one; list the sizes of your machines, and each base image with its volume's name as id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		c.Name(check.Item(field+".catalog.images", i)+".id", image.GetId(), volumeFormat)
	}
}

func checkHypervisor(c *check.Checker, list, field string, hypervisor *configv1.LibvirtHypervisor) {
	if hypervisor.GetUri() == "" {
		c.Add(field+".uri", "it is required; give one such as qemu:///system or qemu+ssh://USER@HOST/system")
	} else if endpoint, err := parseURI(hypervisor.GetUri()); err != nil {
		c.Add(field+".uri", "%v", err)
	} else {
		c.Unique(list, field+".uri", endpoint.String())
	}
	if hypervisor.GetVcpus() <= 0 {
		c.Add(field+".vcpus", "it must be 1 or more; give the most vCPUs that all domains there may have together")
	}
	if hypervisor.GetMemoryGibibytes() <= 0 {
		c.Add(field+".memory_gibibytes", "it must be 1 or more; give the most memory that all domains there may have together")
	}
	c.OptionalName(field+".zone", hypervisor.GetZone(), check.LabelValue)
	c.OptionalName(field+".pool", hypervisor.GetPool(), poolFormat)
	c.OptionalName(field+".network", hypervisor.GetNetwork(), networkFormat)
	c.OptionalName(field+".bridge", hypervisor.GetBridge(), bridgeFormat)
	if hypervisor.GetNetwork() != "" && hypervisor.GetBridge() != "" {
		c.Add(field+".bridge", "a machine has one interface, and network is set too; remove one of them")
	}
}
