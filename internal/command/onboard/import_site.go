package onboard

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// site answers what a configuration allows a draft. Without a configuration, it allows all.
type site struct{ *configv1.Cluster }

// sizeOf returns a Node's size under the catalog's names: those of its ssh host, those that `drover init` gives it, or
// those of a preset with its CPUs, memory and GPUs.
func (s site) sizeOf(node *corev1.Node) size {
	own := sizeOf(node)
	for _, host := range s.GetProvider().GetSsh().GetHosts() {
		if isAt(node, host.GetAddress()) {
			own.platform, own.preset = host.GetPlatform(), host.GetPreset()
			return own
		}
	}
	if _, miss := catalog.FindPreset(s.GetCatalog(), own.platform, own.preset); miss == nil {
		return own
	}
	fits := func(preset *v1.Preset) bool {
		return preset.GetVcpus() == own.vcpus && preset.GetGpus() == own.gpus && nominalGibibytes(int64(preset.GetMemoryGibibytes())<<30) == own.gibibytes
	}
	found := own
	for _, platform := range slices.Backward(s.GetCatalog().GetPlatforms()) {
		if i := slices.IndexFunc(platform.GetPresets(), fits); i >= 0 {
			found.platform, found.preset = platform.GetName(), platform.GetPresets()[i].GetName()
			if found.platform == own.platform {
				break
			}
		}
	}
	return found
}

// versionsOf returns the minor versions that a platform can boot and that can join the control plane, newest first.
func (s site) versionsOf(platform string, controlPlane *utilversion.Version) (minors []string) {
	for older := range int(controlPlane.Minor()) {
		minor := minorOf(controlPlane.SubtractMinor(uint(older)))
		if _, miss := catalog.FindImage(s.GetCatalog(), catalog.Query{Minor: minor, Platform: platform}); miss == nil && admission.CanJoin(minor, minorOf(controlPlane)) {
			minors = append(minors, minor)
		}
	}
	return minors
}

func (s site) honoursZone() bool {
	return s.Cluster == nil || slices.Contains(providers.Traits(s.Cluster).Honours, "zone")
}

// whyNoSuccessor returns why the provider can make no machine like this, or "".
func (s site) whyNoSuccessor(wanted size, zone string) string {
	if s.Cluster == nil {
		return ""
	}
	preset, miss := catalog.FindPreset(s.GetCatalog(), wanted.platform, wanted.preset)
	inZone := func(hypervisor *configv1.LibvirtHypervisor) bool { return zone == "" || hypervisor.GetZone() == zone }
	switch libvirt, ssh := s.GetProvider().GetLibvirt(), s.GetProvider().GetSsh(); {
	case miss != nil:
		return fmt.Sprintf("the catalog has no size like %s; add it before you apply this", wanted)
	case preset.GetGpus() == 0 && wanted.gpus > 0:
		return fmt.Sprintf("its Nodes have GPUs, and the preset %s has none", wanted)
	case libvirt != nil && !slices.ContainsFunc(libvirt.GetHypervisors(), inZone):
		return "no hypervisor has the zone " + zone
	case ssh != nil && len(s.hostsLike(wanted, zone)) == 0:
		return "no ssh host has its size and its zone"
	default:
		return ""
	}
}

func (s site) hostsLike(wanted size, zone string) []*configv1.SshHost {
	return slices.DeleteFunc(slices.Clone(s.GetProvider().GetSsh().GetHosts()), func(host *configv1.SshHost) bool {
		return host.GetPlatform() != wanted.platform || host.GetPreset() != wanted.preset || zone != "" && host.GetZone() != zone
	})
}

// lacksSpareHost reports whether an ssh pool has no host for a surge, for which the default strategy would wait for ever.
func (s site) lacksSpareHost(wanted size, zone string, nodes []*corev1.Node) bool {
	isSpare := func(host *configv1.SshHost) bool { return nodeAt(nodes, host.GetAddress()) == nil }
	return s.GetProvider().GetSsh() != nil && !slices.ContainsFunc(s.hostsLike(wanted, zone), isSpare)
}
