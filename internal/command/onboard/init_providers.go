package onboard

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

// providerKind is what `drover init` knows of a provider.
type providerKind struct {
	// fill sets the cluster's provider from the flags and the Nodes.
	fill func(*configDraft, *configv1.Cluster) error
	// simulated machines have no kubelet to join.
	simulated bool
	// bootsImages says that each image of the catalog needs an id.
	bootsImages bool
	// noGPUs says that a preset can have none.
	noGPUs bool
	// fixedSizes says that the provider has only certain sizes, so that none can be made up.
	fixedSizes bool
}

var providerKinds = map[string]providerKind{
	"sim":     {fill: (*configDraft).fillSim, simulated: true},
	"docker":  {fill: (*configDraft).fillDocker, bootsImages: true, noGPUs: true},
	"ssh":     {fill: (*configDraft).fillSSH, fixedSizes: true},
	"libvirt": {fill: (*configDraft).fillLibvirt, bootsImages: true, noGPUs: true},
	"nebius":  {fill: (*configDraft).fillNebius, bootsImages: true, fixedSizes: true},
}

func (d *configDraft) fillSim(cluster *configv1.Cluster) error {
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Sim{Sim: &configv1.SimProvider{StateDir: cmp.Or(d.path(d.flags.simStateDir), "machines")}}}
	return nil
}

func (d *configDraft) fillDocker(cluster *configv1.Cluster) error {
	f := d.flags.docker
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Docker{Docker: &configv1.DockerProvider{
		Host:    d.need("provider.docker.host", "docker-host", f.host),
		Network: d.need("provider.docker.network", "docker-network", f.network),
		PodCidr: f.podCIDR,
	}}}
	return nil
}

func (d *configDraft) fillNebius(cluster *configv1.Cluster) error {
	f := d.flags.nebius
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Nebius{Nebius: &configv1.NebiusProvider{
		ProjectId:       d.need("provider.nebius.project_id", "nebius-project", f.project),
		CredentialsFile: d.need("provider.nebius.credentials_file", "nebius-credentials", d.existingFile("nebius-credentials", f.credentials)),
		Endpoint:        f.endpoint, TokenUrl: f.tokenURL,
	}}}
	cluster.Defaults = &configv1.Defaults{SubnetId: d.need("defaults.subnet_id", "nebius-subnet", f.subnet)}
	return nil
}

func (d *configDraft) fillLibvirt(cluster *configv1.Cluster) error {
	const path = "provider.libvirt.hypervisors[]."
	f, uris := d.flags.libvirt, d.flags.libvirt.uris
	if len(uris) == 0 {
		d.lacks(path+"uri", "libvirt-uri")
		uris = []string{""}
	}
	if f.vcpus == 0 {
		d.lacks(path+"vcpus", "libvirt-vcpus")
	}
	if f.gibibytes == 0 {
		d.lacks(path+"memory_gibibytes", "libvirt-memory-gibibytes")
	}
	zones := f.zones
	if len(zones) == 0 {
		zones = slices.Repeat([]string{d.onlyZone()}, len(uris))
	} else if len(zones) != len(uris) {
		return fmt.Errorf("there are %d of --libvirt-zone and %d of --libvirt-uri; give one zone for each hypervisor, or none", len(zones), len(f.uris))
	}
	settings := &configv1.LibvirtProvider{}
	for i, uri := range uris {
		settings.Hypervisors = append(settings.Hypervisors, &configv1.LibvirtHypervisor{
			Uri: uri, Zone: zones[i], Vcpus: f.vcpus, MemoryGibibytes: f.gibibytes,
			Pool: f.pool, Network: f.network, Bridge: f.bridge, SoftwareEmulation: f.softwareEmulation,
		})
	}
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Libvirt{Libvirt: settings}}
	return nil
}

// onlyZone returns the zone of all workers, or "" if they differ.
func (d *configDraft) onlyZone() string {
	if zones := distinct(d.cluster.workers(), zoneOf); len(zones) == 1 {
		return zones[0]
	}
	return ""
}

func (d *configDraft) fillSSH(cluster *configv1.Cluster) error {
	f := d.flags.ssh
	settings := &configv1.SshProvider{
		User:           f.user,
		PrivateKeyFile: d.need("provider.ssh.private_key_file", "ssh-key", d.existingFile("ssh-key", f.key)),
		KnownHostsFile: d.need("provider.ssh.known_hosts_file", "ssh-known-hosts", d.existingFile("ssh-known-hosts", f.knownHosts)),
	}
	add := func(address string, s size, zone string) {
		if _, _, err := net.SplitHostPort(address); err != nil && f.port != 22 {
			address = net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(int(f.port)))
		}
		settings.Hosts = append(settings.Hosts, &configv1.SshHost{Address: address, Platform: s.platform, Preset: s.preset, Zone: zone})
	}
	for _, node := range d.cluster.workers() {
		if address := addressOf(node); address != "" {
			add(address, sizeOf(node), zoneOf(node))
		} else {
			d.warnf("Node %s reports no address, so it is not among the hosts; add it to provider.ssh.hosts", node.Name)
		}
	}
	for _, address := range f.hosts {
		if node := nodeAt(d.cluster.nodes, address); node != nil {
			return fmt.Errorf("--ssh-host %s is Node %s, and so no spare host; leave it out, since worker Nodes are listed anyway", address, node.Name)
		}
		s, err := d.sizeOfSpares()
		if err != nil {
			return err
		}
		add(address, s, d.onlyZone())
	}
	if len(settings.GetHosts()) == 0 {
		d.lacks("provider.ssh.hosts", "ssh-host")
	}
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Ssh{Ssh: settings}}
	return nil
}

func (d *configDraft) sizeOfSpares() (size, error) {
	workers := d.cluster.workers()
	switch {
	case len(d.extraSizes) > 0:
		return d.extraSizes[0], nil
	case len(distinct(workers, func(node *corev1.Node) string { return sizeOf(node).String() })) == 1:
		return sizeOf(workers[0]), nil
	default:
		return size{}, errors.New("the size of --ssh-host can't be told from the cluster's workers; give it with --size, such as --size 16vcpu-64gb")
	}
}

// addressOf prefers the address at which the control plane reaches the Node.
func addressOf(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeInternalDNS, corev1.NodeExternalDNS, corev1.NodeHostName} {
		for _, address := range node.Status.Addresses {
			if address.Type == kind {
				return address.Address
			}
		}
	}
	return ""
}

// nodeAt returns the Node that has the address of an ssh host, or nil.
func nodeAt(nodes []*corev1.Node, address string) *corev1.Node {
	for _, node := range nodes {
		if isAt(node, address) {
			return node
		}
	}
	return nil
}

func isAt(node *corev1.Node, address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	return slices.ContainsFunc(node.Status.Addresses, func(own corev1.NodeAddress) bool { return strings.EqualFold(own.Address, host) })
}
