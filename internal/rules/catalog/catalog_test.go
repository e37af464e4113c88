package catalog_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	cpus = "cpu-e1 cpu-e2 cpu-d3"
	gpus = "gpu-l40s-a gpu-l40s-d gpu-h100-sxm gpu-h200-sxm"
)

func TestTheBuiltinImagesAreExactlyTheDocumentedOnes(t *testing.T) {
	const (
		from131 = "1.31 1.32 1.33 1.34"
		from133 = "1.33 1.34 1.35 1.36"
		b200s   = " gpu-b200-sxm gpu-b200-sxm-a"
		newest  = " gpu-b300-sxm gpu-rtx6000 gpu-rtx6000-a gpu-gb300"
	)
	documented := map[string][]string{}
	for _, row := range []struct{ platforms, drivers, minors, systems string }{
		{cpus + " " + gpus, "", "1.30", "ubuntu22.04"},
		{cpus + " " + gpus, "", from131, "ubuntu22.04 ubuntu24.04"},
		{gpus, "cuda12", "1.30 " + from131, "ubuntu22.04"},
		{gpus, "cuda12.4", from131, "ubuntu22.04"},
		{gpus, "cuda12.8", from131, "ubuntu24.04"},
		{"gpu-b200-sxm", "", "1.30 " + from131, "ubuntu24.04"},
		{"gpu-b200-sxm", "cuda12", "1.30 " + from131, "ubuntu24.04"},
		{"gpu-b200-sxm", "cuda12.8", from131, "ubuntu24.04"},
		{"gpu-b200-sxm-a", "", from131, "ubuntu24.04"},
		{"gpu-b200-sxm-a", "cuda12.8", from131, "ubuntu24.04"},
		{gpus + b200s + newest, "cuda13.0", from133, "ubuntu24.04"},
		{newest, "", from133, "ubuntu24.04"},
		{cpus + " " + gpus + b200s, "", "1.35 1.36", "ubuntu24.04"},
	} {
		for platform := range strings.FieldsSeq(row.platforms) {
			for minor := range strings.FieldsSeq(row.minors) {
				systems := strings.Fields(row.systems)
				documented[platform+"/"+row.drivers+"/"+minor] = systems
				image, miss := catalog.FindImage(catalog.Builtin(), catalog.Query{Platform: platform, Drivers: row.drivers, Minor: minor})
				require.Nil(t, miss)
				require.Equal(t, systems[0], image.GetOs(), "the default of %s with %q at %s", platform, row.drivers, minor)
			}
		}
	}
	offered := map[string][]string{}
	for _, image := range catalog.Builtin().GetImages() {
		for _, platform := range image.GetPlatforms() {
			if key := platform + "/" + image.GetDriversPreset() + "/" + catalog.Minor(image); !slices.Contains(offered[key], image.GetOs()) {
				offered[key] = append(offered[key], image.GetOs())
			}
		}
	}
	require.Equal(t, documented, offered)
}

func TestTheBuiltinPresetsAreTheDocumentedOnesAndTheirNamesGiveTheirSizes(t *testing.T) {
	const (
		middle    = "4vcpu-16gb 8vcpu-32gb 16vcpu-64gb 32vcpu-128gb 48vcpu-192gb 64vcpu-256gb 80vcpu-320gb"
		hopper    = "1gpu-16vcpu-200gb 8gpu-128vcpu-1600gb"
		blackwell = "1gpu-20vcpu-224gb 8gpu-160vcpu-1792gb"
		rtx       = "1gpu-24vcpu-218gb 8gpu-192vcpu-1744gb"
	)
	offered := map[string]string{}
	for _, platform := range catalog.Builtin().GetPlatforms() {
		var names []string
		for _, p := range platform.GetPresets() {
			require.Equal(t, strings.TrimPrefix(fmt.Sprintf("%dgpu-%dvcpu-%dgb", p.GetGpus(), p.GetVcpus(), p.GetMemoryGibibytes()), "0gpu-"), p.GetName())
			require.Equal(t, platform.GetName() == "gpu-gb300", p.GetArchitecture() == "arm64")
			names = append(names, p.GetName())
		}
		offered[platform.GetName()] = strings.Join(names, " ")
	}
	require.Equal(t, map[string]string{
		"cpu-e1": "2vcpu-8gb " + middle, "cpu-e2": "2vcpu-8gb " + middle,
		"cpu-d3":       "2vcpu-8gb " + middle + " 96vcpu-384gb 128vcpu-512gb 160vcpu-640gb 192vcpu-768gb 224vcpu-896gb 256vcpu-1024gb",
		"gpu-l40s-a":   "1gpu-8vcpu-32gb 1gpu-16vcpu-64gb 1gpu-24vcpu-96gb 1gpu-32vcpu-128gb 1gpu-40vcpu-160gb",
		"gpu-l40s-d":   "1gpu-16vcpu-96gb 1gpu-32vcpu-192gb 1gpu-48vcpu-288gb 2gpu-64vcpu-384gb 2gpu-96vcpu-576gb 4gpu-128vcpu-768gb 4gpu-192vcpu-1152gb",
		"gpu-b300-sxm": "1gpu-24vcpu-346gb 8gpu-192vcpu-2768gb", "gpu-rtx6000": rtx, "gpu-rtx6000-a": rtx, "gpu-gb300": "4gpu-112vcpu-800gb",
		"gpu-h100-sxm": hopper, "gpu-h200-sxm": hopper, "gpu-b200-sxm": blackwell, "gpu-b200-sxm-a": blackwell,
	}, offered)
}

func TestAMissNamesTheFieldToChangeAndWhatWouldWork(t *testing.T) {
	for query, want := range map[catalog.Query]catalog.Miss{
		{Platform: "tpu", Minor: "1.31"}:            {Field: catalog.FieldPlatform, Message: "the catalog has no image for tpu; choose another platform"},
		{Platform: "gpu-b200-sxm-a", Minor: "1.30"}: {Field: catalog.FieldVersion, Message: `gpu-b200-sxm-a has no image for Kubernetes 1.30; use "1.31", "1.32", "1.33", "1.34", "1.35" or "1.36"`},
		{Platform: "gpu-h100-sxm", Minor: "1.30", Drivers: "cuda12.8"}: {
			Field: catalog.FieldDrivers, Message: `gpu-h100-sxm has no image with drivers "cuda12.8" for Kubernetes 1.30; use none or "cuda12"`,
		},
		{Platform: "gpu-b200-sxm", Minor: "1.31", OS: "ubuntu22.04"}: {
			Field: catalog.FieldOS, Message: `gpu-b200-sxm has no "ubuntu22.04" image for Kubernetes 1.31; use "ubuntu24.04"`,
		},
		{Platform: "cpu-e2", Minor: "1.31", Infra: 9}: {
			Field: catalog.FieldVersion, Message: `the catalog has no image 9 of Kubernetes 1.31 for this template; use "1.31-nebius-node.13" or "1.31-nebius-node.14"`,
		},
	} {
		_, miss := catalog.FindImage(catalog.Builtin(), query)
		require.Equal(t, &want, miss)
	}
}

func TestTheNewestImageWinsUnlessOneIsPinned(t *testing.T) {
	image := func(os string, infra int32) *v1.Image {
		return &v1.Image{KubernetesVersion: "1.33.1", InfraVersion: infra, Os: os, Platforms: []string{"metal"}}
	}
	own := &v1.Catalog{Images: []*v1.Image{image("debian", 9), image("talos", 12), image("debian", 10), image("debian", 2), image("talos", 9)}}
	for pinned, want := range map[int32]*v1.Image{0: own.GetImages()[2], 9: own.GetImages()[0]} {
		found, miss := catalog.FindImage(own, catalog.Query{Platform: "metal", Minor: "1.33", Infra: pinned})
		require.Nil(t, miss)
		require.Same(t, want, found)
	}
}
