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

// clusterConfig is the configuration that a draft has to fit. Without --config its Cluster is nil, and allows anything.
type clusterConfig struct{ *configv1.Cluster }

// sizeOf returns a Node's size under the catalog's names: those of its ssh host, those that `drover init` gives it, or
// those of a preset with its architecture, CPUs, memory and GPUs.
func (s clusterConfig) sizeOf(node *corev1.Node) size {
	own := sizeOf(node)
	if platform, preset, listed := s.configuredSize(node); listed {
		own.platform, own.preset = platform, preset
		return own
	}
	if _, miss := catalog.FindPreset(s.GetCatalog(), own.platform, own.preset); miss == nil {
		return own
	}
	// A cloud's instance type says all, although its Node may show less than the preset has.
	if only := catalog.OnlyPreset(s.GetCatalog(), own.platform); only != nil && providers.KindOf(s.Cluster).ListsCatalog {
		own.preset = only.GetName()
		return own
	}
	fits := func(preset *v1.Preset) bool {
		return catalog.Architecture(preset) == own.arch() && preset.GetVcpus() == own.vcpus && preset.GetGpus() == own.gpus &&
			nominalGibibytes(int64(preset.GetMemoryGibibytes())<<30) == own.gibibytes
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
func (s clusterConfig) versionsOf(platform string, controlPlane *utilversion.Version) (minors []string) {
	for older := range int(controlPlane.Minor()) {
		minor := minorOf(controlPlane.SubtractMinor(uint(older)))
		if _, miss := catalog.FindImage(s.GetCatalog(), catalog.Query{Minor: minor, Platform: platform}); miss == nil && admission.CanJoin(minor, minorOf(controlPlane)) {
			minors = append(minors, minor)
		}
	}
	return minors
}

func (s clusterConfig) honoursZone() bool {
	return s.Cluster == nil || slices.Contains(providers.Traits(s.Cluster).Honours, "zone")
}

// whyNoReplacement returns why the provider can make no machine like this, or "".
func (s clusterConfig) whyNoReplacement(wanted size, zone string) string {
	if s.Cluster == nil {
		return ""
	}
	switch preset, miss := catalog.FindPreset(s.GetCatalog(), wanted.platform, wanted.preset); {
	case miss != nil:
		return fmt.Sprintf("the catalog has no size like %s; add it before you apply this", wanted)
	case preset.GetGpus() == 0 && wanted.gpus > 0:
		return fmt.Sprintf("its Nodes have GPUs, and the preset %s has none", wanted)
	case catalog.Architecture(preset) != wanted.arch():
		return fmt.Sprintf("its Nodes are %s, and the architecture of the preset %s is %s", wanted.arch(), wanted, catalog.Architecture(preset))
	default:
		return s.whyNoPlace(wanted, zone)
	}
}
