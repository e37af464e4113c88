package catalog

import (
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	ubuntu22 = "ubuntu22.04"
	ubuntu24 = "ubuntu24.04"
)

// The platforms, by the images that they share.
var (
	cpu         = []string{"cpu-e1", "cpu-e2", "cpu-d3"}
	gpu         = []string{"gpu-l40s-a", "gpu-l40s-d", "gpu-h100-sxm", "gpu-h200-sxm"}
	b200, b200a = []string{"gpu-b200-sxm"}, []string{"gpu-b200-sxm-a"}
	cuda13Only  = []string{"gpu-b300-sxm", "gpu-rtx6000", "gpu-rtx6000-a", "gpu-gb300"}
)

// release is one infrastructure version of one Kubernetes patch.
type release struct {
	kubernetes string
	infra      int32
}

func (r release) image(os, drivers string, platforms ...[]string) *v1.Image {
	return &v1.Image{KubernetesVersion: r.kubernetes, InfraVersion: r.infra, Os: os, DriversPreset: drivers, Platforms: slices.Concat(platforms...)}
}

// Builtin returns the catalog of the sim provider. Each minor version has two releases, so that a pinned image and an
// upgrade can be rehearsed.
func Builtin() *v1.Catalog {
	catalog := &v1.Catalog{Platforms: platforms()}
	for _, r := range []release{{"1.30.0", 9}, {"1.30.0", 10}} {
		catalog.Images = append(catalog.Images, images(r, false)...)
	}
	for _, r := range []release{
		{"1.31.9", 13}, {"1.31.9", 14}, {"1.32.0", 1}, {"1.32.0", 2}, {"1.33.0", 1}, {"1.33.0", 2}, {"1.34.0", 1}, {"1.34.0", 2},
	} {
		catalog.Images = append(catalog.Images, images(r, true)...)
	}
	// These come last and share no image with the above, so that no revision's image or default OS changes.
	for _, r := range []release{{"1.33.0", 1}, {"1.33.0", 2}, {"1.34.0", 1}, {"1.34.0", 2}} {
		catalog.Images = append(catalog.Images, r.image(ubuntu24, "", cuda13Only), r.image(ubuntu24, "cuda13.0", gpu, b200, b200a, cuda13Only))
	}
	for _, r := range []release{{"1.35.0", 1}, {"1.35.0", 2}, {"1.36.0", 1}, {"1.36.0", 2}} {
		catalog.Images = append(catalog.Images, r.image(ubuntu24, "", cpu, gpu, b200, b200a, cuda13Only), r.image(ubuntu24, "cuda13.0", gpu, b200, b200a, cuda13Only))
	}
	return catalog
}

func platforms() []*v1.Platform {
	cpuPresets := func(least, most int32) (presets []*v1.Preset) {
		for _, vcpus := range []int32{2, 4, 8, 16, 32, 48, 64, 80, 96, 128, 160, 192, 224, 256} {
			if least <= vcpus && vcpus <= most {
				presets = append(presets, preset(0, vcpus, 4*vcpus))
			}
		}
		return presets
	}
	hopper := []*v1.Preset{preset(1, 16, 200), preset(8, 128, 1600)}
	blackwell := []*v1.Preset{preset(1, 20, 224), preset(8, 160, 1792)}
	rtx := []*v1.Preset{preset(1, 24, 218), preset(8, 192, 1744)}
	grace := preset(4, 112, 800)
	grace.Architecture = "arm64"
	return []*v1.Platform{
		{Name: "cpu-e1", Presets: cpuPresets(2, 80)},
		{Name: "cpu-e2", Presets: cpuPresets(2, 80)},
		{Name: "cpu-d3", Presets: cpuPresets(2, 256)},
		{Name: "gpu-l40s-a", Presets: []*v1.Preset{preset(1, 8, 32), preset(1, 16, 64), preset(1, 24, 96), preset(1, 32, 128), preset(1, 40, 160)}},
		{Name: "gpu-l40s-d", Presets: []*v1.Preset{
			preset(1, 16, 96), preset(1, 32, 192), preset(1, 48, 288), preset(2, 64, 384), preset(2, 96, 576), preset(4, 128, 768), preset(4, 192, 1152),
		}},
		{Name: "gpu-h100-sxm", Presets: hopper},
		{Name: "gpu-h200-sxm", Presets: hopper},
		{Name: "gpu-b200-sxm", Presets: blackwell},
		{Name: "gpu-b200-sxm-a", Presets: blackwell},
		{Name: "gpu-b300-sxm", Presets: []*v1.Preset{preset(1, 24, 346), preset(8, 192, 2768)}},
		{Name: "gpu-rtx6000", Presets: rtx},
		{Name: "gpu-rtx6000-a", Presets: rtx},
		{Name: "gpu-gb300", Presets: []*v1.Preset{grace}},
	}
}

func preset(gpus, vcpus, gibibytes int32) *v1.Preset {
	return &v1.Preset{Name: PresetName(gpus, vcpus, gibibytes), Gpus: gpus, Vcpus: vcpus, MemoryGibibytes: gibibytes}
}

func images(r release, from131 bool) []*v1.Image {
	image := r.image
	always := []*v1.Image{image(ubuntu22, "", cpu, gpu), image(ubuntu22, "cuda12", gpu), image(ubuntu24, "cuda12", b200)}
	if !from131 {
		return append(always, image(ubuntu24, "", b200))
	}
	return append(always, image(ubuntu24, "", cpu, gpu, b200, b200a), image(ubuntu22, "cuda12.4", gpu), image(ubuntu24, "cuda12.8", gpu, b200, b200a))
}
