package catalog

import (
	"fmt"
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	ubuntu22 = "ubuntu22.04"
	ubuntu24 = "ubuntu24.04"
)

// release is one infrastructure version of one Kubernetes patch.
type release struct {
	kubernetes string
	infra      int32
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
	return []*v1.Platform{
		{Name: "cpu-e1", Presets: cpuPresets(2, 80)},
		{Name: "cpu-e2", Presets: cpuPresets(2, 80)},
		{Name: "cpu-d3", Presets: cpuPresets(4, 256)},
		{Name: "gpu-l40s-a", Presets: []*v1.Preset{preset(1, 8, 32), preset(1, 16, 64)}},
		{Name: "gpu-l40s-d", Presets: []*v1.Preset{preset(1, 16, 96), preset(2, 64, 384)}},
		{Name: "gpu-h100-sxm", Presets: hopper},
		{Name: "gpu-h200-sxm", Presets: hopper},
		{Name: "gpu-b200-sxm", Presets: blackwell},
		{Name: "gpu-b200-sxm-a", Presets: blackwell},
	}
}

func preset(gpus, vcpus, gibibytes int32) *v1.Preset {
	name := fmt.Sprintf("%dvcpu-%dgb", vcpus, gibibytes)
	if gpus > 0 {
		name = fmt.Sprintf("%dgpu-%s", gpus, name)
	}
	return &v1.Preset{Name: name, Gpus: gpus, Vcpus: vcpus, MemoryGibibytes: gibibytes}
}

func images(r release, from131 bool) []*v1.Image {
	image := func(os, drivers string, platforms ...[]string) *v1.Image {
		return &v1.Image{KubernetesVersion: r.kubernetes, InfraVersion: r.infra, Os: os, DriversPreset: drivers, Platforms: slices.Concat(platforms...)}
	}
	cpu := []string{"cpu-e1", "cpu-e2", "cpu-d3"}
	gpu := []string{"gpu-l40s-a", "gpu-l40s-d", "gpu-h100-sxm", "gpu-h200-sxm"}
	b200, b200a := []string{"gpu-b200-sxm"}, []string{"gpu-b200-sxm-a"}
	always := []*v1.Image{image(ubuntu22, "", cpu, gpu), image(ubuntu22, "cuda12", gpu), image(ubuntu24, "cuda12", b200)}
	if !from131 {
		return append(always, image(ubuntu24, "", b200))
	}
	return append(always, image(ubuntu24, "", cpu, gpu, b200, b200a), image(ubuntu22, "cuda12.4", gpu), image(ubuntu24, "cuda12.8", gpu, b200, b200a))
}
