package onboard

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

// This file holds all that `drover init` and `drover import` know about particular providers.

// drafter is how `drover init` writes the configuration of one provider.
type drafter struct {
	// fill sets the cluster's provider from the flags and the Nodes.
	fill func(*configDraft, *configv1.Cluster) error
	// bootsImages says that each image of the catalog needs an id.
	bootsImages bool
	// fixedSizes says that the provider has only certain sizes, so that none can be made up.
	fixedSizes bool
	// namesSizes says that the provider's sizes have names which --size can't give.
	namesSizes bool
}

var drafters = map[string]drafter{
	"aws":     {fill: (*configDraft).fillAWS, bootsImages: true, namesSizes: true},
	"sim":     {fill: (*configDraft).fillSim},
	"docker":  {fill: (*configDraft).fillDocker, bootsImages: true},
	"ssh":     {fill: (*configDraft).fillSSH, fixedSizes: true},
	"libvirt": {fill: (*configDraft).fillLibvirt, bootsImages: true},
	"nebius":  {fill: (*configDraft).fillNebius, bootsImages: true, fixedSizes: true},

	"cluster_api": {fill: (*configDraft).fillClusterAPI, bootsImages: true, fixedSizes: true},
}

// providerFlags holds each flag in the configuration field that it sets, where there is one.
type providerFlags struct {
	aws        awsFlags
	sim        configv1.SimProvider
	docker     configv1.DockerProvider
	ssh        configv1.SshProvider
	nebius     nebiusFlags
	hypervisor configv1.LibvirtHypervisor
	clusterAPI configv1.ClusterApiProvider

	sshPort                              uint16
	sshSpares, libvirtURIs, libvirtZones []string
}

var exclusiveFlags = []string{"libvirt-network", "libvirt-bridge"}

func (f *providerFlags) defineProviderFlags(flags *pflag.FlagSet) {
	f.aws.define(flags)
	f.defineClusterAPIFlags(flags)

	flags.StringVar(&f.sim.StateDir, "sim-state-dir", "", "the `folder` of the simulated machines (default: machines, beside the configuration)")

	flags.StringVar(&f.docker.Host, "docker-host", "", "the engine's socket, such as unix:///var/run/docker.sock")
	flags.StringVar(&f.docker.Network, "docker-network", "", "the Docker network from which nodes reach the API server")
	flags.StringVar(&f.docker.PodCidr, "docker-pod-cidr", "", "the pods' range, for a cluster with no network plugin")

	flags.StringVar(&f.ssh.PrivateKeyFile, "ssh-key", "", "the `file` of a private key that every host lets in")
	flags.StringVar(&f.ssh.KnownHostsFile, "ssh-known-hosts", "", "the `file` of the hosts' keys")
	flags.StringVar(&f.ssh.User, "ssh-user", "", "a user with sudo (default: root)")
	flags.Uint16Var(&f.sshPort, "ssh-port", 22, "the port of each host that names none")
	flags.StringArrayVar(&f.sshSpares, "ssh-host", nil, "the `address` of a spare host, which has the first --size or else that of all workers; may be repeated")

	flags.StringArrayVar(&f.libvirtURIs, "libvirt-uri", nil, "a hypervisor, such as qemu:///system; may be repeated")
	flags.StringArrayVar(&f.libvirtZones, "libvirt-zone", nil, "the zone of each hypervisor, in their order (default: that of all workers)")
	flags.Int32Var(&f.hypervisor.Vcpus, "libvirt-vcpus", 0, "the most vCPUs of all domains on one hypervisor")
	flags.Int32Var(&f.hypervisor.MemoryGibibytes, "libvirt-memory-gibibytes", 0, "the most memory of all domains on one hypervisor")
	flags.StringVar(&f.hypervisor.Pool, "libvirt-pool", "", "the storage pool of the base image and the disks (default: default)")
	flags.StringVar(&f.hypervisor.Network, "libvirt-network", "", "the machines' network (default: default)")
	flags.StringVar(&f.hypervisor.Bridge, "libvirt-bridge", "", "a bridge of the hypervisor, in place of a network")
	flags.BoolVar(&f.hypervisor.SoftwareEmulation, "libvirt-software-emulation", false, "run machines without KVM, which is many times slower")

	f.nebius.define(flags)
}

func (d *configDraft) fillSim(cluster *configv1.Cluster) error {
	settings := &d.flags.sim
	settings.StateDir = cmp.Or(d.path(settings.GetStateDir()), "machines")
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Sim{Sim: settings}}
	return nil
}

func (d *configDraft) fillDocker(cluster *configv1.Cluster) error {
	settings := &d.flags.docker
	d.require("provider.docker.host", "docker-host", settings.GetHost() != "")
	d.require("provider.docker.network", "docker-network", settings.GetNetwork() != "")
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Docker{Docker: settings}}
	return nil
}

func (d *configDraft) fillLibvirt(cluster *configv1.Cluster) error {
	const path = "provider.libvirt.hypervisors[]."
	f, uris, zones := d.flags, d.flags.libvirtURIs, d.flags.libvirtZones
	d.require(path+"uri", "libvirt-uri", len(uris) > 0)
	d.require(path+"vcpus", "libvirt-vcpus", f.hypervisor.GetVcpus() != 0)
	d.require(path+"memory_gibibytes", "libvirt-memory-gibibytes", f.hypervisor.GetMemoryGibibytes() != 0)
	if len(uris) == 0 {
		uris = []string{""}
	}
	if len(zones) == 0 {
		zones = slices.Repeat([]string{commonZone(d.cluster.workers())}, len(uris))
	} else if len(zones) != len(uris) {
		return fmt.Errorf("there are %d of --libvirt-zone and %d of --libvirt-uri; give one zone for each hypervisor, or none", len(zones), len(f.libvirtURIs))
	}
	settings := &configv1.LibvirtProvider{}
	for i, uri := range uris {
		hypervisor := proto.CloneOf(&f.hypervisor)
		hypervisor.Uri, hypervisor.Zone = uri, zones[i]
		settings.Hypervisors = append(settings.Hypervisors, hypervisor)
	}
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Libvirt{Libvirt: settings}}
	return nil
}

func (d *configDraft) fillSSH(cluster *configv1.Cluster) error {
	f, settings := d.flags, &d.flags.ssh
	settings.PrivateKeyFile = d.requiredFile("provider.ssh.private_key_file", "ssh-key", settings.GetPrivateKeyFile())
	settings.KnownHostsFile = d.requiredFile("provider.ssh.known_hosts_file", "ssh-known-hosts", settings.GetKnownHostsFile())
	add := func(address string, s size, zone string) {
		if _, _, err := net.SplitHostPort(address); err != nil && f.sshPort != 22 {
			address = net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(int(f.sshPort)))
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
	for _, address := range f.sshSpares {
		if node := nodeAt(d.cluster.nodes, address); node != nil {
			return fmt.Errorf("--ssh-host %s is Node %s, and so no spare host; leave it out, since worker Nodes are listed anyway", address, node.Name)
		}
		s, err := d.sizeOfSpares()
		if err != nil {
			return err
		}
		add(address, s, commonZone(d.cluster.workers()))
	}
	d.require("provider.ssh.hosts", "ssh-host", len(settings.GetHosts()) > 0)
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

// configuredSize returns the platform and preset that the provider's settings give to the Node's machine, if they list it.
func (s clusterConfig) configuredSize(node *corev1.Node) (platform, preset string, listed bool) {
	for _, host := range s.GetProvider().GetSsh().GetHosts() {
		if isAt(node, host.GetAddress()) {
			return host.GetPlatform(), host.GetPreset(), true
		}
	}
	return "", "", false
}

// whyNoPlace returns why the provider's settings have no place for a machine of this size and zone, or "".
func (s clusterConfig) whyNoPlace(wanted size, zone string) string {
	inZone := func(hypervisor *configv1.LibvirtHypervisor) bool { return zone == "" || hypervisor.GetZone() == zone }
	switch libvirt, ssh := s.GetProvider().GetLibvirt(), s.GetProvider().GetSsh(); {
	case s.GetProvider().GetAws() != nil && zone != "" && !hasSubnet(s.GetProvider().GetAws(), zone):
		return "the zone " + zone + " has no subnet"
	case libvirt != nil && !slices.ContainsFunc(libvirt.GetHypervisors(), inZone):
		return "no hypervisor has the zone " + zone
	case ssh != nil && len(s.hostsLike(wanted, zone)) == 0:
		return "no ssh host has its size and its zone"
	default:
		return ""
	}
}

func (s clusterConfig) hostsLike(wanted size, zone string) []*configv1.SshHost {
	return slices.DeleteFunc(slices.Clone(s.GetProvider().GetSsh().GetHosts()), func(host *configv1.SshHost) bool {
		return host.GetPlatform() != wanted.platform || host.GetPreset() != wanted.preset || zone != "" && host.GetZone() != zone
	})
}

// lacksSpareHost reports whether an ssh pool has no host for a surge, for which the default strategy would wait for ever.
func (s clusterConfig) lacksSpareHost(wanted size, zone string, nodes []*corev1.Node) bool {
	isSpare := func(host *configv1.SshHost) bool { return nodeAt(nodes, host.GetAddress()) == nil }
	return s.GetProvider().GetSsh() != nil && !slices.ContainsFunc(s.hostsLike(wanted, zone), isSpare)
}
