package config

import (
	"fmt"
	"regexp"
	"slices"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var patchVersion = shape{regexp.MustCompile(`^[1-9]\d{0,2}(\.(0|[1-9]\d{0,2})){2}$`), "MAJOR.MINOR.PATCH, such as 1.31.9"}

func (c *checker) catalog(field string, written *v1.Catalog) {
	if len(written.GetPlatforms()) == 0 {
		c.Add(field+".platforms", "at least one is required; add one, or remove catalog for the built-in one")
	}
	if len(written.GetImages()) == 0 {
		c.Add(field+".images", "at least one is required; add one, or remove catalog for the built-in one")
	}
	platforms := map[string]string{}
	for i, platform := range written.GetPlatforms() {
		path := item(field+".platforms", i)
		c.platform(path, platform)
		c.unique(platforms, path+".name", platform.GetName())
	}
	// With a platform's name missing, a reference that finds nothing may well be right.
	namesRead := len(platforms) > 0 && platforms[""] == ""

	images, bootable := map[imageKey]string{}, map[string]bool{}
	referencesRead := len(written.GetImages()) > 0 && !c.document.HasProblem(field+".images")
	for i, image := range written.GetImages() {
		path := item(field+".images", i)
		c.image(path, image)
		referencesRead = referencesRead && len(image.GetPlatforms()) > 0
		for j, name := range image.GetPlatforms() {
			key := imageKey{name, catalog.Minor(image), image.GetOs(), image.GetDriversPreset(), image.GetInfraVersion()}
			if platforms[name] == "" && namesRead {
				c.Add(item(path+".platforms", j), "the catalog has no platform %.80q; add it to platforms, or remove it here", name)
				referencesRead = false
			} else if first := images[key]; first != "" && !c.document.HasProblem(path) {
				c.Add(item(path+".platforms", j), "%s already gives it an image of this minor version, os, drivers_preset and infra_version; "+
					"raise one's infra_version, or remove one", first)
			}
			images[key], bootable[name] = path, true
		}
	}
	for i, platform := range written.GetPlatforms() {
		if name := platform.GetName(); name != "" && !bootable[name] && referencesRead {
			c.Add(item(field+".platforms", i), "no image lists %.80q, so it could boot nothing; add it to an image's platforms, or remove it", name)
		}
	}
}

// imageKey is all that a template can choose an image by.
type imageKey struct {
	platform, minor, os, drivers string
	infra                        int32
}

func (c *checker) platform(field string, platform *v1.Platform) {
	c.name(field+".name", platform.GetName(), labelValue)
	if len(platform.GetPresets()) == 0 {
		c.Add(field+".presets", "at least one is required; give each a name, vcpus and memory_gibibytes")
	}
	seen := map[string]string{}
	for i, preset := range platform.GetPresets() {
		path := item(field+".presets", i)
		c.name(path+".name", preset.GetName(), labelValue)
		c.unique(seen, path+".name", preset.GetName())
		c.atLeast(path+".vcpus", preset.GetVcpus(), 1)
		c.atLeast(path+".memory_gibibytes", preset.GetMemoryGibibytes(), 1)
		c.atLeast(path+".gpus", preset.GetGpus(), 0)
	}
}

func (c *checker) image(field string, image *v1.Image) {
	c.name(field+".kubernetes_version", image.GetKubernetesVersion(), patchVersion)
	c.atLeast(field+".infra_version", image.GetInfraVersion(), 1)
	c.name(field+".os", image.GetOs(), labelValue)
	if image.GetDriversPreset() != "" {
		c.name(field+".drivers_preset", image.GetDriversPreset(), labelValue)
	}
	if len(image.GetPlatforms()) == 0 {
		c.Add(field+".platforms", "at least one is required; list the platforms that can boot it")
	}
}

func (c *checker) atLeast(field string, value, least int32) {
	if value >= least {
		return
	}
	cause := "it is required"
	if c.document.Written(field) {
		cause = fmt.Sprintf("%d is out of range", value)
	}
	c.Add(field, "%s; use %d or more", cause, least)
}

func (c *checker) defaultPreset(field string, cluster *configv1.Cluster) {
	name, inForce := cluster.GetDefaults().GetPreset(), cluster.GetCatalog()
	if name == "" || c.document.HasProblem(field+".catalog") {
		return
	}
	if inForce == nil {
		inForce = catalog.Builtin()
	}
	var example string
	for _, platform := range inForce.GetPlatforms() {
		presets := platform.GetPresets()
		if slices.ContainsFunc(presets, func(preset *v1.Preset) bool { return preset.GetName() == name }) {
			return
		}
		if example == "" && len(presets) > 0 {
			example = presets[0].GetName()
		}
	}
	if example != "" {
		c.Add(field+".defaults.preset", "no platform of the catalog has the preset %.80q; use one of its presets, such as %.80q", name, example)
	}
}
