package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var patchVersion = check.NewFormat(`^[1-9]\d{0,2}(\.(0|[1-9]\d{0,2})){2}$`, "MAJOR.MINOR.PATCH, such as 1.31.9")

var platformPattern = check.NewFormat(`^[A-Za-z0-9*][A-Za-z0-9*._-]{0,62}$`, "a platform's name, in which * stands for any text")

// catalog checks what the configuration writes. With listed, the provider supplies the other platforms.
func (c *checker) catalog(field string, written *v1.Catalog, listed bool) {
	if len(written.GetPlatforms()) == 0 && !listed {
		c.Add(field+".platforms", "at least one is required; add one, or remove catalog for the built-in one")
	}
	if len(written.GetImages()) == 0 {
		c.Add(field+".images", "at least one is required; add one, or remove catalog for the built-in one")
	}
	var platforms []string
	for i, platform := range written.GetPlatforms() {
		path := check.Item(field+".platforms", i)
		c.platform(path, platform)
		c.Unique(field, path+".name", platform.GetName())
		platforms = append(platforms, platform.GetName())
	}

	images, bootable := map[imageKey]string{}, map[string]bool{}
	referencesValid := len(written.GetImages()) > 0 && !c.Document.HasProblem(field+".images")
	for i, image := range written.GetImages() {
		path := check.Item(field+".images", i)
		c.image(path, image, listed)
		referencesValid = referencesValid && len(image.GetPlatforms()) > 0
		for j, name := range image.GetPlatforms() {
			key := imageKey{name, catalog.Minor(image), image.GetOs(), image.GetDriversPreset(), image.GetInfraVersion()}
			if listed && !slices.Contains(platforms, name) {
				c.Name(check.Item(path+".platforms", j), name, platformPattern)
				referencesValid = referencesValid && !strings.Contains(name, "*")
			}
			if knownAbsent(platforms, name) && !listed {
				c.Add(check.Item(path+".platforms", j), "the catalog has no platform %.80q; add it to platforms, or remove it here", name)
				referencesValid = false
			} else if first := images[key]; first != "" && !c.Document.HasProblem(path) {
				c.Add(check.Item(path+".platforms", j), "%s already gives it an image of this minor version, os, drivers_preset and infra_version; "+
					"raise one's infra_version, or remove one", first)
			}
			images[key], bootable[name] = path, true
		}
	}
	for i, platform := range written.GetPlatforms() {
		if name := platform.GetName(); name != "" && !bootable[name] && referencesValid {
			c.Add(check.Item(field+".platforms", i), "no image lists %.80q, so it could boot nothing; add it to an image's platforms, or remove it", name)
		}
	}
}

// imageKey is all that a template can choose an image by.
type imageKey struct {
	platform, minor, os, drivers string
	infra                        int32
}

func (c *checker) platform(field string, platform *v1.Platform) {
	c.Name(field+".name", platform.GetName(), check.LabelValue)
	if len(platform.GetPresets()) == 0 {
		c.Add(field+".presets", "at least one is required; give each a name, vcpus and memory_gibibytes")
	}
	for i, preset := range platform.GetPresets() {
		path := check.Item(field+".presets", i)
		c.preset(path, preset)
		c.Unique(field, path+".name", preset.GetName())
	}
}

func (c *checker) image(field string, image *v1.Image, listed bool) {
	c.Name(field+".kubernetes_version", image.GetKubernetesVersion(), patchVersion)
	c.atLeast(field+".infra_version", image.GetInfraVersion(), 1)
	c.Name(field+".os", image.GetOs(), check.LabelValue)
	c.OptionalName(field+".drivers_preset", image.GetDriversPreset(), check.LabelValue)
	if len(image.GetPlatforms()) == 0 && !listed {
		c.Add(field+".platforms", "at least one is required; list the platforms that can boot it")
	}
}

func (c *checker) atLeast(field string, value, least int32) {
	if value >= least {
		return
	}
	cause := "it is required"
	if c.Document.Written(field) {
		cause = fmt.Sprintf("%d is out of range", value)
	}
	c.Add(field, "%s; use %d or more", cause, least)
}

func (c *checker) defaultPreset(field string, cluster *configv1.Cluster) {
	name, effective := cluster.GetDefaults().GetPreset(), cluster.GetCatalog()
	if name == "" || c.Document.HasProblem(field+".catalog") || catalog.NeedsListing(effective) {
		return
	}
	if effective == nil {
		effective = catalog.Builtin()
	}
	var example string
	for _, platform := range effective.GetPlatforms() {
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
